"""The review page: one file that needs no network, with the doubtful steps first."""

import base64
import hashlib
import keyword
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import resources
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup, escape

from stepsmith.english import wording
from stepsmith.generation.results import GeneratedStep, GeneratedTest, Generation
from stepsmith.kb import KnowledgeBase
from stepsmith.kb.sources import shown
from stepsmith.marks import step_text
from stepsmith.records import Pair
from stepsmith.review.origins import Origins

# In the order of review.
STATES = ("conflict", "unresolved", "generated", "adapted", "reused", "edited", "accepted")
_DOUBTFUL_BELOW = 0.5
_MOST_EXAMPLES = 3
_TOKEN = re.compile(
    r"""(?P<s>(?s:\"\"\".*?\"\"\"|'''.*?''')|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')"""
    rf"|(?P<c>#.*)|\b(?P<k>{'|'.join(keyword.kwlist)})\b|\b(?P<n>\d[\w.]*)"
)


@dataclass(frozen=True)
class Place:
    """One step of one test."""

    test: int
    position: int
    label: str
    line: int | None


@dataclass
class Card:
    """All the steps that say the same and got the same code. The least sure one stands for them."""

    step: GeneratedStep
    state: str
    places: list[Place] = field(default_factory=list)
    examples: Sequence[Pair] = ()

    @property
    def is_reviewed(self) -> bool:
        return self.state in ("edited", "accepted")

    @property
    def is_doubtful(self) -> bool:
        is_unsure = self.step.confidence < _DOUBTFUL_BELOW and not self.is_reviewed
        return self.state in STATES[:3] or bool(self.step.problems) or is_unsure

    @property
    def urgency(self) -> int:
        if self.state in STATES[:2]:
            return STATES.index(self.state)
        return 2 if self.step.problems else 3 if self.is_doubtful else 4 + self.is_reviewed


@dataclass
class Group:
    """Doubtful steps that differ only in their values, so that one lesson answers them all."""

    cards: list[Card]

    @property
    def steps(self) -> int:
        return sum(len(card.places) for card in self.cards)

    @property
    def tests(self) -> int:
        return len({place.test for card in self.cards for place in card.places})


def state_of(step: GeneratedStep) -> str:
    if step.conflict or step.status == "unresolved":
        return "conflict" if step.conflict else "unresolved"
    return "accepted" if step.accepted else "edited" if step.edited else step.status


def _cards(tests: Sequence[GeneratedTest]) -> list[Card]:
    cards: dict[object, Card] = {}
    for number, test in enumerate(tests):
        for position, step in enumerate(test.steps):
            state = state_of(step)
            key = (step_text(step.step), step.code, state, step.problems, step.proposal)
            card = cards.setdefault(key, Card(step, state))
            card.places.append(Place(number, position, step.step.label, step.line))
            card.step = min(card.step, step, key=lambda each: each.confidence)
            card.examples = card.examples or step.examples[:_MOST_EXAMPLES]
    return sorted(cards.values(), key=lambda card: (card.urgency, card.step.confidence))


def _groups(cards: Sequence[Card]) -> list[Group]:
    groups: dict[object, Group] = {}
    for card in cards:
        can_be_taught = card.is_doubtful and card.state != "conflict" and not card.is_reviewed
        words = wording.read(step_text(card.step.step)).keys if can_be_taught else ()
        groups.setdefault(words or id(card), Group([])).cards.append(card)

    def order(group: Group) -> tuple[int, int]:
        first = group.cards[0]
        # Among the steps that have to be written, the one that serves the most comes first.
        return first.urgency, -group.steps if first.state == "unresolved" else 0

    return sorted(groups.values(), key=order)


def _highlighted(code: str) -> Markup:
    def parts() -> Iterator[str]:
        end = 0
        for token in _TOKEN.finditer(code):
            yield escape(code[end : token.start()])
            yield Markup('<span class="{}">{}</span>').format(token.lastgroup, token.group())
            end = token.end()
        yield escape(code[end:])

    return Markup("").join(parts())


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("page", name).read_text("utf-8")


def render_report(result: Generation, kb: KnowledgeBase, page: Path) -> str:
    """`page` is where it will be saved, since it links to the files around it."""
    cards = _cards(result.tests)
    # The ledger does not say where a kept step came from; the nearest pairs are the next best.
    kept = [card for card in cards if card.step.kept and not card.examples]
    texts = [step_text(card.step.step) or " " for card in kept]
    nearest = kb.search_many(texts, k=_MOST_EXAMPLES) if kept and len(kb) else []
    for card, matches in zip(kept, nearest, strict=False):
        card.examples = [match.pair for match in matches]
    pairs = {id(pair): pair for card in cards for pair in card.examples}
    origins = Origins(kb)

    @cache
    def link(path: Path) -> str:
        try:
            return quote(Path(os.path.relpath(path, page.parent)).as_posix(), errors="replace")
        except ValueError:  # On another drive.
            return path.absolute().as_uri()

    script = _asset("page.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"highlighted": _highlighted, "link": link, "shown": shown, "id": id}
    tallies = [Counter(map(state_of, test.steps)) for test in result.tests]
    return environment.from_string(_asset("page.html")).render(
        result=result,
        groups=_groups(cards),
        states=STATES,
        tallies=tallies,
        tally=sum(tallies, Counter[str]()),
        doubtful=sum(len(card.places) for card in cards if card.is_doubtful),
        examples={
            key: (number, pair, origins.of(pair))
            for number, (key, pair) in enumerate(pairs.items())
        },
        style=Markup(_asset("page.css")),
        script=Markup(script),
        script_digest=digest,
    )
