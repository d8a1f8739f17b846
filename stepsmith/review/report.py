"""The review page: one file that needs no network, with the doubtful steps first."""

import base64
import hashlib
import keyword
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from importlib import resources
from pathlib import Path
from typing import get_args
from urllib.parse import quote

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup, escape

from stepsmith.english import wording
from stepsmith.generation.results import GeneratedStep, GeneratedTest, Generation, Trouble
from stepsmith.kb import KnowledgeBase
from stepsmith.kb.sources import shown
from stepsmith.marks import met_by, step_text
from stepsmith.records import Pair
from stepsmith.review.origins import Origin, Origins

# In the order of review.
_TROUBLES: tuple[str, ...] = get_args(Trouble)
STATES = (*_TROUBLES, "generated", "adapted", "reused", "edited", "accepted")
_TIERS = ("These need you", "Read these closely", "The other drafts", "Edited or learned")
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
    places: list[Place] = field(default_factory=list)
    examples: list[int] = field(default_factory=list)
    """By their place among the page's examples."""

    @property
    def state(self) -> str:
        return self.step.state

    @property
    def is_reviewed(self) -> bool:
        return self.state in ("edited", "accepted")

    @property
    def can_be_taught(self) -> bool:
        """Whether `generate` redrafts it once one of its twins is learned."""
        is_draft = self.state in ("unresolved", "generated", "adapted", "reused")
        return is_draft and self.is_doubtful and not self.step.edited

    @property
    def has_doubts(self) -> bool:
        has_gap = any(not claim.assertion for claim in self.step.claims)
        return bool(self.step.problems) or (has_gap and self.state != "accepted")

    @property
    def is_doubtful(self) -> bool:
        is_unsure = self.step.confidence < _DOUBTFUL_BELOW and not self.is_reviewed
        is_flagged = self.step.needs_a_person or self.has_doubts
        return is_flagged or is_unsure or self.state == "generated"

    @property
    def urgency(self) -> int:
        """Its place among the kinds of card, from the most urgent on."""
        kinds = [self.state == trouble for trouble in _TROUBLES]
        kinds += [self.has_doubts, self.is_doubtful, not self.is_reviewed]
        return [*kinds, True].index(True)


@dataclass
class Group:
    """Doubtful steps that differ only in their values, so that one lesson answers them all."""

    cards: list[Card]

    @property
    def tier(self) -> str:
        """The heading that it stands under."""
        card = self.cards[0]
        kinds = [card.step.needs_a_person, card.is_doubtful, not card.is_reviewed, True]
        return _TIERS[kinds.index(True)]

    @property
    def steps(self) -> int:
        return sum(len(card.places) for card in self.cards)

    @property
    def tests(self) -> int:
        return len({place.test for card in self.cards for place in card.places})


def _cards(tests: Sequence[GeneratedTest]) -> list[Card]:
    cards: dict[object, Card] = {}
    for number, test in enumerate(tests):
        for position, step in enumerate((*test.steps, *test.leftovers)):
            proof = step.proof
            verdict = proof and (proof.verdict, proof.reason, proof.evidence)
            said = (step_text(step.step), step.code, step.state, step.problems, step.claims)
            conflict = (step.proposal, step.proposal_problems, step.written_for)
            card = cards.setdefault((said, verdict, conflict, step.has_own_code), Card(step))
            card.places.append(Place(number, position, step.step.label, step.line))
            card.step = min(card.step, step, key=lambda each: each.confidence)
    return sorted(cards.values(), key=lambda card: (card.urgency, card.step.confidence))


def _examples(cards: Sequence[Card], kb: KnowledgeBase) -> list[tuple[Pair, Origin]]:
    """The pairs that the page shows. Each card is given the numbers of its own."""
    # The ledger does not say where a kept step came from; the nearest pairs are the next best.
    kept = [card for card in cards if card.step.kept and not card.step.examples]
    texts = [step_text(card.step.step) or " " for card in kept]
    found = kb.search_many(texts, k=_MOST_EXAMPLES) if kept and len(kb) else []
    nearest = {id(c): [m.pair for m in matches] for c, matches in zip(kept, found, strict=False)}
    origins = Origins(kb)
    numbers: dict[int, int] = {}
    examples: list[tuple[Pair, Origin]] = []
    for card in cards:
        for pair in nearest.get(id(card), card.step.examples[:_MOST_EXAMPLES]):
            if id(pair) not in numbers:
                numbers[id(pair)] = len(examples)
                examples.append((pair, origins.of(pair)))
            card.examples.append(numbers[id(pair)])
    return examples


def _groups(cards: Sequence[Card]) -> list[Group]:
    groups: dict[object, Group] = {}
    for card in cards:
        words = wording.read(step_text(card.step.step)).keys if card.can_be_taught else ()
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


def _with_code(sentence: str) -> Markup:
    """What stands between backticks is set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(sentence))))


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("page", name).read_text("utf-8")


def render_report(result: Generation, kb: KnowledgeBase, page: Path) -> str:
    """`page` is where it will be saved, since it links to the files around it."""
    cards = _cards(result.tests)
    examples = _examples(cards, kb)
    # All is masked in one go, so that what one text shows to be a secret is hidden in every other.
    result, groups, examples = kb.masker.mask_data((result, _groups(cards), examples))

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
    environment.filters |= {
        "highlighted": _highlighted,
        "with_code": _with_code,
        "link": link,
        "shown": shown,
        "met_by": met_by,
        "for_shell": shlex.quote,
    }
    tallies = [Counter(s.state for s in (*test.steps, *test.leftovers)) for test in result.tests]
    verdicts = (s.proof.verdict for test in result.tests for s in test.steps if s.proof)
    set_up = dict.fromkeys(each.code for test in result.tests for each in test.setup)
    return environment.from_string(_asset("page.html")).render(
        result=result,
        written=datetime.now().astimezone().replace(microsecond=0),
        verdicts=Counter(verdicts),
        set_up={code: number for number, code in enumerate(set_up)},
        tiers=[(name, [g for g in groups if g.tier == name]) for name in _TIERS],
        states=STATES,
        tallies=tallies,
        tally=sum(tallies, Counter[str]()),
        doubtful=sum(len(card.places) for card in cards if card.is_doubtful),
        examples=examples,
        style=Markup(_asset("page.css")),
        script=Markup(script),
        script_digest=digest,
    )
