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
from stepsmith.llm.local import kernels, packed
from stepsmith.llm.local.draft import Draft
from stepsmith.llm.local.loader import Loaded, quiet
from stepsmith.llm.local.packed import Feed, Memory
from stepsmith.llm.protocol import Request
from stepsmith.llm.remote import RESUME, conversation

_MOST_ROWS = 32
_MEMORY_BYTES = 2**30
_PROMPT_TOKENS_A_PASS = 256  # More no longer fits the processor's cache.
_GUESSES_A_PASS = 48
_MOST_GUESSES = 16
_KEPT_MEMORIES = 4
_WORTH_WAITING = 32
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
            # Other architectures may read a layer's weights without calling it.
            if self.is_packed and config.model_type in kernels.ARCHITECTURES:
                kernels.prepack(self._model)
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
            feeds = self._next_pass(rows, waiting)
            scores = packed.forward(self._model, feeds)
            for row, feed, logits in zip(rows, feeds, scores, strict=True):
                if len(row.memory.ids) >= row.draft.prompt_length:
                    _accept(row, feed, logits)
                if row.draft.finish:
                    inbox.deliver(row.draft.key, row.draft.reply())
                    self._remember(row.memory)
            rows = [row for row in rows if not row.draft.finish]

    def _next_pass(self, rows: list[_Row], waiting: deque[Draft]) -> list[Feed]:
        """A feed a row: its last token and guesses, or more of its prompt. Starts rows that fit."""
        most = min(_MOST_GUESSES, max(2, _GUESSES_A_PASS // max(1, len(rows))))
        budget = _PROMPT_TOKENS_A_PASS
        feeds: list[Feed] = []
        while len(feeds) < len(rows) or (budget and self._start(rows, waiting)):
            row = rows[len(feeds)]
            read = len(row.memory.ids)
            if read < row.draft.prompt_length:
                feeds.append(Feed(row.memory, row.draft.ids[read : read + budget], 1))
                budget -= len(feeds[-1].ids)
            else:
                guess = row.draft.guess(most)
                feeds.append(Feed(row.memory, [row.draft.ids[-1], *guess], 1 + len(guess)))
        return feeds

    def _start(self, rows: list[_Row], waiting: deque[Draft]) -> bool:
        """Add a row for the next draft, with what is known of its prompt, unless it must wait."""
        if not waiting or len(rows) >= _MOST_ROWS:
            return False
        draft = waiting[0]
        held = draft.limit + sum(row.draft.limit for row in rows)
        if rows and held * self._token_bytes > _MEMORY_BYTES:
            return False
        prompt = draft.ids[:-1]
        known = [*self._recent, *(row.memory for row in rows)]
        source = max(known, key=lambda memory: _shared(memory.ids, prompt), default=Memory())
        length = _shared(source.ids, prompt)
        if rows and _shared(rows[-1].draft.ids, prompt) > length + _WORTH_WAITING:
            return False  # One pass later, its neighbour has read that much for it.
        rows.append(_Row(waiting.popleft(), source.copy(length, room=len(draft.ids))))
        return True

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
