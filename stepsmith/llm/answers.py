"""Whether a server's answer can be trusted: did it end normally, and was the whole prompt read?"""

import re
from dataclasses import dataclass

from stepsmith.llm.protocol import Reply, Request
from stepsmith.llm.text import strip_thinking

# No tokenizer in common use joins two of these pieces, so a text has at least as many tokens.
_PIECES = re.compile(r"[^\w\s]?[^\W\d_]+|\d+|[^\w\s]+")
_MARGIN = 0.9
_PLAIN_TEXT = 1.1
"""The tokens that even plain prose takes for each of those pieces."""
_KEPT_BY_A_SERVER = 4
_SMALLEST_WINDOW = 32
_SMALLEST_USUAL_WINDOW = 2000


@dataclass(frozen=True)
class Answer:
    """What came back for one call."""

    reply: Reply
    broke_off: str = ""
    """The server's reason, if it stopped writing for a fault of its own."""
    counts_exactly: bool = False
    """The server is known to count just the tokens that its model read."""

    @property
    def fault(self) -> str:
        """Why the same request is worth sending again, if it is."""
        if self.broke_off:
            return f"its reply broke off ({self.broke_off})"
        is_empty = self.reply.finish == "stop" and not is_whole(self.reply)
        return "its reply was empty" if is_empty else ""

    def cut_prompt(self, fewest: int) -> str:
        """What to tell the user, if the server read less than a prompt of `fewest` tokens.

        Some gateways leave cached tokens out of their count, or make one up. So a low count is
        believed only if it could be the size of a context window.
        """
        read = self.reply.input_tokens
        is_believed = self.counts_exactly or read > _SMALLEST_USUAL_WINDOW or _is_a_window(read)
        is_too_few = is_believed and 0 < read < _MARGIN * fewest
        # A prompt has more tokens than `fewest`, so one that was cut a little shows only this way.
        is_full = _fills_a_window(read) and (self.counts_exactly or read < _PLAIN_TEXT * fewest)
        if not (is_too_few or is_full):
            return ""
        why = f"of at least {fewest:,}" if is_too_few else "which is all that its context holds"
        return (
            f"the server cut the prompt: it read {read:,} tokens, {why}. Give the model a longer "
            "context (for Ollama, set OLLAMA_CONTEXT_LENGTH), or lower the prompt_tokens setting."
        )


def _is_a_window(tokens: int) -> bool:
    """A power of two, give or take the few tokens that a server keeps for itself."""
    sizes = (2 ** tokens.bit_length(), 2 ** tokens.bit_length() // 2)
    return any(size >= _SMALLEST_WINDOW and abs(tokens - size) <= size // 128 for size in sizes)


def _fills_a_window(tokens: int) -> bool:
    return any(abs(tokens - 2**power) <= _KEPT_BY_A_SERVER for power in range(11, 21))


def is_whole(reply: Reply) -> bool:
    """It ended normally, and says something besides its reasoning."""
    return reply.finish == "stop" and bool(strip_thinking(reply.text).strip())


def fewest_tokens(request: Request) -> int:
    texts = (request.prefix, *(message.content for message in request.messages))
    return sum(len(_PIECES.findall(text)) for text in texts)


def judged(reply: Reply, reason: object, known: bool, *, counts_exactly: bool = False) -> Answer:
    """`reason` is why the server stopped writing, and `known` that it is no fault of the server."""
    if known or reply.finish == "refused":
        broke_off = ""
    elif reason:
        broke_off = str(reason)
    else:
        # Some servers never give a reason. Then an open block of code is the only sign.
        fences = re.findall(r"(?m)^\s*```", strip_thinking(reply.text))
        is_open = len(fences) % 2 and not reply.text.rstrip().endswith("```")
        broke_off = "in the middle of its code" if is_open else ""
    return Answer(reply, broke_off, counts_exactly)
