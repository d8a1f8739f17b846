"""What a batch has learned from its failures, kept in its folder from one round to the next."""

import json
import re
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from stepsmith.files import FORMAT, check_format, write_atomic
from stepsmith.llm.answers import Answer
from stepsmith.llm.rejections import (
    TOO_LONG_CURE,
    ReplyLimit,
    blamed_fields,
    is_about_room,
    names_a_field,
)

MEMORY = "stepsmith-rounds.json"

_MOST_FAULTS = 3
_UNSUPPORTED = re.compile(
    r"support|deprecated|not (allowed|permitted|enabled)|unknown|unrecogni|extraneous|alternate",
    re.IGNORECASE,
)


@dataclass
class Pending:
    """A request that has been written out, and has no whole reply yet."""

    id: str
    """Its key at first. Later its limit is added, so that an old failure is not counted again."""
    limit: ReplyLimit
    fewest_tokens: int
    faults: list[str] = field(default_factory=list)
    """The versions of the responses' file in which its reply was empty or broken."""
    cut_text: str | None = None
    """Its last reply that was cut off."""
    given_up: str = ""
    """Why it is not asked for again."""

    def set_limit(self, limit: ReplyLimit) -> None:
        self.id, self.limit = f"{key_of(self.id)}-{limit.tokens}", limit


def key_of(record_id: str) -> str:
    return record_id.partition("-")[0]


@dataclass
class BatchMemory:
    model: str
    """The format and the model. What was learned about one does not hold for another."""
    reply_tokens: int
    limit: ReplyLimit
    rejected: list[str] = field(default_factory=list)
    complaints: list[str] = field(default_factory=list)
    """The errors from which the rejected fields were learned."""
    pending: dict[str, Pending] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path, model: str, reply_tokens: int) -> "BatchMemory":
        """If the file is missing or damaged, a round is spent on learning it again."""
        fresh = cls(model, reply_tokens, ReplyLimit(reply_tokens))
        try:
            stored = json.loads(path.read_bytes())
            check_format(stored, path)
            del stored["format"]
            pending = {
                key: Pending(**each | {"limit": ReplyLimit(**each["limit"])})
                for key, each in stored["pending"].items()
            }
            memory = cls(**stored | {"limit": ReplyLimit(**stored["limit"]), "pending": pending})
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return fresh
        if memory.model != model:
            return fresh
        if memory.reply_tokens != reply_tokens:
            memory.reply_tokens, memory.limit = reply_tokens, fresh.limit
            for each in memory.pending.values():
                each.set_limit(fresh.limit)
                each.given_up, each.cut_text = "", None
        return memory

    def save(self, path: Path) -> None:
        write_atomic(path, json.dumps({"format": FORMAT, **asdict(self)}) + "\n")

    @property
    def omitted(self) -> set[str]:
        """All of OpenAI's models know the limit's newer name, so a batch tries that first."""
        omitted = set(self.rejected)
        if self.model.startswith("openai") and "max_completion_tokens" not in omitted:
            omitted.add("max_tokens")
        return omitted

    def learn_fields(self, error: str) -> None:
        """A round takes hours, so every field that the error names is given up at once."""
        is_about_a_field = names_a_field(error) or _UNSUPPORTED.search(error)
        if error in self.complaints or is_about_room(error) or not is_about_a_field:
            return
        if fields := blamed_fields(error, self.omitted):
            self.rejected += fields
            self.complaints.append(error)

    def learn_from_error(self, pending: Pending, error: str) -> None:
        if not is_about_room(error):
            return
        if lower := pending.limit.after_rejection(error):
            self.limit = lower.for_others(self.limit)
            pending.set_limit(lower)
        else:
            pending.given_up = f"{error}. {TOO_LONG_CURE}"

    def learn_from_answer(self, pending: Pending, answer: Answer, version: str) -> None:
        """`version` tells this state of the responses' file from the earlier ones."""
        if cut := answer.cut_prompt(pending.fewest_tokens):
            pending.given_up, pending.cut_text = cut, None
        elif answer.fault:
            pending.faults = list(dict.fromkeys([*pending.faults, version]))
            if len(pending.faults) >= _MOST_FAULTS:
                pending.given_up = f"{answer.fault}. To ask again, delete {MEMORY}."
        elif answer.reply.finish == "refused":
            pending.given_up, pending.cut_text = "the model or a content filter declined.", None
        elif answer.reply.finish == "length":
            pending.cut_text = answer.reply.text
            most = min(pending.limit.most, self.limit.most)
            if higher := replace(pending.limit, most=most).after_cut():
                self.limit = higher.for_others(self.limit)
                pending.set_limit(higher)
            else:
                pending.given_up = "its reply was cut off."
