"""Answers many requests at once with a loaded model."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from jinja2 import TemplateError

from stepsmith.errors import UnfinishedError
from stepsmith.llm.cache import Inbox
from stepsmith.llm.local import packed
from stepsmith.llm.local.draft import Draft
from stepsmith.llm.local.loader import Loaded, quiet
from stepsmith.llm.local.packed import Feed, Memory
from stepsmith.llm.protocol import Request
from stepsmith.llm.remote import RESUME, conversation

_MOST_ROWS = 32
_MEMORY_BYTES = 2**30
_PROMPT_TOKENS_A_PASS = 512
_GUESSES_A_PASS = 48
_MOST_GUESSES = 12
_KEPT_MEMORIES = 4
_WORTH_SHARING = 16
_SAMPLE = "one, two, three, four, five, six, seven, eight"


@dataclass
class _Row:
    draft: Draft
    memory: Memory


class Engine:
    def __init__(self, loaded: Loaded) -> None:
        self._tokenizer, self._model = loaded.tokenizer, loaded.model
        config = self._model.config.get_text_config()
        self._context: int = getattr(config, "max_position_embeddings", None) or 2**31
        ends = self._model.generation_config.eos_token_id
        self._end_ids = {
            self._tokenizer.eos_token_id,
            *(ends if isinstance(ends, list) else [ends]),
        }
        with quiet(), torch.inference_mode():
            self._token_bytes = packed.enable(self._model, self._tokenizer.encode(_SAMPLE))
        # A procedure's next prompt often begins like its last one.
        self._recent: deque[Memory] = deque(maxlen=_KEPT_MEMORIES)

    @property
    def is_packed(self) -> bool:
        return self._token_bytes > 0

    def answer(self, requests: Mapping[str, Request], inbox: Inbox) -> None:
        with quiet(), torch.inference_mode():
            drafts = [d for item in requests.items() if (d := self._draft(*item, inbox))]
            try:
                if self.is_packed:
                    self._run_packed(drafts, inbox)
                else:
                    for draft in drafts:
                        self._run_plain(draft)
                        inbox.deliver(draft.key, draft.reply())
            except (torch.OutOfMemoryError, MemoryError):
                raise UnfinishedError(
                    f"the model ran out of memory. Free some, or choose a smaller one. {RESUME}"
                ) from None

    def _draft(self, key: str, request: Request, inbox: Inbox) -> Draft | None:
        prompt = self.encode(request)
        room = self._context - len(prompt)
        if room < 1:
            inbox.refuse(
                key,
                f"its prompt has {len(prompt):,} tokens, and the model's context holds "
                f"{self._context:,}. Lower -k, or choose a model with a longer context.",
            )
            return None
        return Draft(
            key, request, prompt, room=room, tokenizer=self._tokenizer, end_ids=self._end_ids
        )

    def encode(self, request: Request) -> list[int]:
        if request.prefix:
            text, templated = request.prefix, False
        elif templated := bool(self._tokenizer.chat_template):
            try:
                text = self._chat_text(request, system=True)
            except TemplateError:
                text = self._chat_text(request, system=False)
        else:
            text = "".join(f"{message.content}\n\n" for message in request.messages)
        readable = text.encode(errors="replace").decode()
        return list(self._tokenizer.encode(readable, add_special_tokens=not templated))

    def _chat_text(self, request: Request, *, system: bool) -> str:
        turns = [
            {"role": m.role, "content": m.content} for m in conversation(request, system=system)
        ]
        return str(
            self._tokenizer.apply_chat_template(
                turns, tokenize=False, add_generation_prompt=True, enable_thinking=False
            )
        )

    def _run_packed(self, drafts: list[Draft], inbox: Inbox) -> None:
        # In this order, prompts that begin alike are neighbours.
        waiting = deque(sorted(drafts, key=lambda draft: draft.ids))
        rows: list[_Row] = []
        while waiting or rows:
            most = min(_MOST_GUESSES, max(2, _GUESSES_A_PASS // max(1, len(rows))))
            feeds = []
            for row in rows:
                guess = row.draft.guess(most)
                feeds.append(Feed(row.memory, [row.draft.ids[-1], *guess], 1 + len(guess)))
            for row in self._admit(waiting, rows):
                rows.append(row)
                feeds.append(Feed(row.memory, row.draft.ids[len(row.memory.ids) :], 1))
            for row, feed, scores in zip(
                rows, feeds, packed.forward(self._model, feeds), strict=True
            ):
                _accept(row, feed, scores)
                if row.draft.finish:
                    inbox.deliver(row.draft.key, row.draft.reply())
                    self._remember(row.memory)
            rows = [row for row in rows if not row.draft.finish]

    def _admit(self, waiting: deque[Draft], rows: list[_Row]) -> list[_Row]:
        """The drafts that start in this pass, each with what is known of its prompt."""
        admitted: list[_Row] = []
        known = [*self._recent, *(row.memory for row in rows)]
        held = sum(row.draft.limit for row in rows)
        unread = 0
        while waiting and len(rows) + len(admitted) < _MOST_ROWS and unread < _PROMPT_TOKENS_A_PASS:
            draft = waiting[0]
            held += draft.limit
            if (rows or admitted) and held * self._token_bytes > _MEMORY_BYTES:
                break
            prompt = draft.ids[:-1]
            source = max(known, key=lambda memory: _shared(memory.ids, prompt), default=Memory())
            length = _shared(source.ids, prompt)
            if admitted and _shared(admitted[-1].draft.ids, prompt) > length + 4 * _WORTH_SHARING:
                break  # One pass later, its neighbour has read most of it.
            worthwhile = length >= max(_WORTH_SHARING, len(prompt) // 8)
            memory = source.copy(length, room=len(draft.ids)) if worthwhile else Memory()
            unread += len(draft.ids) - len(memory.ids)
            admitted.append(_Row(waiting.popleft(), memory))
        return admitted

    def _remember(self, memory: Memory) -> None:
        self._recent.append(memory)
        while sum(len(kept.ids) for kept in self._recent) * self._token_bytes > _MEMORY_BYTES / 2:
            self._recent.popleft()

    def _run_plain(self, draft: Draft) -> None:
        """Any architecture, one request at a time. The draft still chooses each token."""
        end = next(iter(self._end_ids - {None}), 0)

        def choose(_: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            forced = torch.full_like(scores, -torch.inf)
            forced[0, end if draft.finish else draft.advance(scores[0].cpu())] = 0
            return forced

        def finished(ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            return torch.tensor([draft.finish is not None], device=ids.device)

        prompt = torch.tensor([draft.ids], device=self._model.device)
        # The model's own settings, such as a repetition penalty, would alter the scores.
        self._model.generation_config = transformers.GenerationConfig(pad_token_id=end)
        self._model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            max_new_tokens=draft.limit - draft.prompt_length,
            logits_processor=[choose],
            stopping_criteria=[finished],
        )


def _accept(row: _Row, feed: Feed, scores: torch.Tensor) -> None:
    """Advance for as long as the model chooses what was guessed, and forget the other guesses."""
    guesses = feed.ids[len(feed.ids) - feed.scored + 1 :]
    for logits, guess in zip(scores, [*guesses, None], strict=True):
        if row.draft.advance(logits) != guess or row.draft.finish:
            break
    del row.memory.ids[len(row.draft.ids) - 1 :]


def _shared(first: list[int], second: list[int]) -> int:
    """The length of the common beginning."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(first), len(second)))
