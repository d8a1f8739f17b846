"""One reply while it is being written: its sampling, its end, and guesses at what comes next."""

from collections.abc import Collection
from typing import Any, Literal

import torch

from stepsmith.files import digest
from stepsmith.llm.protocol import TOP_LOGPROBS, Reply, Request, Token

_SAMPLE_AMONG = 50
_LOOP_TOKENS = 96
_LOOP_TURNS = 6
_LONGEST_MATCH = 12


class Draft:
    def __init__(
        self,
        key: str,
        request: Request,
        prompt: list[int],
        *,
        room: int,
        tokenizer: Any,
        end_ids: Collection[int],
    ) -> None:
        self.key = key
        self.ids = list(prompt)
        self.prompt_length = len(prompt)
        self.limit = len(prompt) + min(request.max_tokens, room)
        self.finish: Literal["stop", "length"] | None = None
        self._request = request
        self._tokenizer = tokenizer
        self._end_ids = end_ids
        self._tokens: list[Token] = []
        self._text = ""
        # Its own stream, with one draw a token, keeps a reply apart from its batch mates.
        self._random = torch.Generator().manual_seed(int(digest(prompt, request.seed)[:15], 16))
        self._places: dict[int, list[int]] = {}
        self._indexed = 0

    def advance(self, logits: torch.Tensor) -> int:
        """Choose the next token from its scores."""
        token = self._choose(logits)
        if token in self._end_ids:
            self.finish = "stop"
            return token
        self.ids.append(token)
        before, self._text = self._text, self._decode()
        if self._request.logprobs:
            scores = logits.float().log_softmax(-1)
            top = tuple(scores.topk(TOP_LOGPROBS).values.tolist())
            self._tokens.append(Token(self._text[len(before) :], scores[token].item(), top))
        if any(stop and stop in self._text for stop in self._request.stop):
            self.finish = "stop"
        elif len(self.ids) >= self.limit or is_looping(self.ids[self.prompt_length :]):
            self.finish = "length"
        return token

    def _choose(self, logits: torch.Tensor) -> int:
        if self._request.temperature < 1e-4:
            return int(logits.argmax())
        scores, tokens = logits.topk(min(_SAMPLE_AMONG, len(logits)))
        # Gumbel noise by token, not by rank: rounding that reorders the scores changes little.
        noise = -(-torch.rand(len(logits), generator=self._random)[tokens].log()).log()
        return int(tokens[(scores.float() / self._request.temperature + noise).argmax()])

    def _decode(self) -> str:
        # Some tokenizers drop a text's first space, so decode from within the prompt.
        start = max(0, self.prompt_length - 4) if self._request.prefix else self.prompt_length
        lead, text = (
            self._tokenizer.decode(
                ids, skip_special_tokens=True, clean_up_tokenization_spaces=False
            )
            for ids in (self.ids[start : self.prompt_length], self.ids[start:])
        )
        # A character that spans tokens is unreadable until its last one.
        return str(text[len(lead) :]).rstrip("\ufffd")

    def guess(self, most: int) -> list[int]:
        """What followed the last tokens where they stood before; more, the longer the match."""
        ids, last = self.ids, len(self.ids) - 1
        for place in range(self._indexed, last):
            self._places.setdefault(ids[place], []).append(place)
        self._indexed = last
        best, source = 0, 0
        for place in reversed(self._places.get(ids[last], [])):
            length = 1
            while length < min(_LONGEST_MATCH, place) and ids[place - length] == ids[last - length]:
                length += 1
            if length > best:
                best, source = length, place + 1
        count = min(most, 2 * best + 2, self.limit - len(ids) - 1) if best else 0
        return ids[source : source + count]

    def reply(self) -> Reply:
        return Reply(
            text=self._text,
            finish=self.finish or "length",
            input_tokens=self.prompt_length,
            output_tokens=len(self.ids) - self.prompt_length,
            tokens=tuple(self._tokens),
        )


def is_looping(ids: list[int]) -> bool:
    """Whether the text ends in one passage, repeated more often than code would repeat it."""
    if len(ids) < _LOOP_TOKENS:
        return False
    for period in range(1, len(ids) // _LOOP_TURNS + 1):
        span = max(_LOOP_TOKENS, period * _LOOP_TURNS)
        if ids[-1] == ids[-1 - period] and ids[-span:-period] == ids[period - span :]:
            return True
    return False
