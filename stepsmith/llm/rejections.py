"""Reading a server's complaint about a request: which field, or how many tokens, it objects to."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

TOO_LONG_CURE = "Lower -k or the prompt_tokens setting, or give the model a longer context."

_GROWTH = 4
_LARGEST_LIMIT = 32768
_SMALLEST_LIMIT = 256
_MODEST_LIMIT = 2048

# In the order in which they are given up, where one message names several.
_OPTIONAL_FIELDS = {
    "cachePoint": r"cache_?point|prompt caching|cache_control",
    "top_logprobs": r"top_logprobs",
    "logprobs": r"log_?probs|log probabilit",
    "temperature": r"temperature",
    "max_tokens": r"max_?tokens|maximum tokens",
    "max_completion_tokens": r"max_completion_tokens",
    "stop": r"\bstop(_?sequences)?\b",
    "seed": r"\bseed\b",
    "system": r"\bsystem\b|roles must alternate",
}
_UNMISTAKABLE = re.compile(r"log_?probs|temperature|prompt caching|system role", re.IGNORECASE)
_WINDOW = re.compile(
    r"context[ _](length|size|window|limit)|maximum (model|prompt) length|max_model_len"
    r"|request too large|inputs?\W+tokens \+",
    re.IGNORECASE,
)
_LONG_PROMPT = re.compile(r"(prompt|input)\b.{0,30}too (long|large)|too many (input )?tokens", re.I)
_THROTTLED = re.compile(r"please wait|throttl|try again (later|in)", re.IGNORECASE)
_LIMIT = re.compile(
    r"max(imum)?[_ ]?((completion|output|new)[_ ]?)?tokens|max_gen_len"
    r"|(completion|output) tokens|in the (completion|output)",
    re.IGNORECASE,
)
_EXCESS = re.compile(
    r"too (large|high|big)|exceed|at most|(less|lower|greater) (than|or)|range|between|[<>]", re.I
)
_PROMPT_SIZE = re.compile(
    r"(\d+)\W*(?:input|prompt tokens|in (?:the messages|your prompt)|of text input|\+)"
    r"|(?:resulted in |request \()(\d+)",
    re.IGNORECASE,
)


def is_too_long(message: str) -> bool:
    """The prompt does not fit, or not beside the reply that was asked for."""
    is_about_size = _WINDOW.search(message) or _LONG_PROMPT.search(message)
    return bool(is_about_size) and not _THROTTLED.search(message)


def is_about_room(message: str) -> bool:
    return is_too_long(message) or bool(_LIMIT.search(message) and _EXCESS.search(message))


def names_a_field(message: str) -> bool:
    """Some servers refuse a field with a status that otherwise means no access, or a failure."""
    return bool(_UNMISTAKABLE.search(message))


def blamed_fields(message: str, omitted: Collection[str]) -> list[str]:
    """Those that the message names and that were sent. The limit is sent under one name."""
    unsent = {*omitted, *(() if "max_tokens" in omitted else ["max_completion_tokens"])}
    return [
        field
        for field, pattern in _OPTIONAL_FIELDS.items()
        if field not in unsent and re.search(pattern, message, re.IGNORECASE)
    ]


@dataclass(frozen=True)
class ReplyLimit:
    """The number of tokens to allow a reply, as one request's calls have shown it so far.

    Each step either raises `too_few` or lowers `most`, so the calls come to an end.
    """

    tokens: int
    most: int = _LARGEST_LIMIT
    too_few: int = 0
    """A reply was cut off at this limit."""
    fits_prompt: bool = False
    """It was lowered to fit beside one prompt, so it says nothing about other requests."""

    def after_cut(self) -> "ReplyLimit | None":
        """None if there is no more room to give."""
        tokens = min(_GROWTH * self.tokens, self.most)
        return replace(self, tokens=tokens, too_few=self.tokens) if tokens > self.tokens else None

    def after_rejection(self, message: str) -> "ReplyLimit | None":
        """None if no smaller limit is worth trying."""
        message = re.sub(r"(?<=\d),(?=\d{3}\b)", "", message)
        fits_prompt = is_too_long(message)
        tokens = self._beside_prompt(message) if fits_prompt else self._within_cap(message)
        if tokens < _SMALLEST_LIMIT or not self.too_few < tokens < self.tokens:
            return None
        return ReplyLimit(tokens, tokens, self.too_few, self.fits_prompt or fits_prompt)

    def for_others(self, before: "ReplyLimit") -> "ReplyLimit":
        """What later requests start with, in place of `before`, now that this limit has served."""
        return before if self.fits_prompt else ReplyLimit(self.tokens, self.most)

    def _within_cap(self, message: str) -> int:
        caps = [n for n in _numbers(message) if _SMALLEST_LIMIT <= n < self.tokens]
        return max(caps, default=self.tokens // 2)

    def _beside_prompt(self, message: str) -> int:
        if stated := _PROMPT_SIZE.search(message):
            prompt = int(stated[1] or stated[2])
            others = _numbers(message) - {prompt, self.tokens, prompt + self.tokens}
            room = max(others, default=self.tokens) - prompt
            # "At least so many input tokens" only repeats that the sum is too large.
            if room < self.tokens and "at least" not in message:
                return room
        if _LIMIT.search(message):
            return self.tokens // 2
        # A window may count the reply without saying so. That is worth one more call.
        return _MODEST_LIMIT if _WINDOW.search(message) else 0


def _numbers(message: str) -> set[int]:
    """Those that could count tokens, and are no part of a name or an id."""
    found = map(int, re.findall(r"(?<![\w.-])\d{3,8}(?![\w-])", message))
    return {number for number in found if number >= _SMALLEST_LIMIT}
