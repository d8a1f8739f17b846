"""Putting a brief together: the rules, the quoted code, the procedure and the task."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

from stepsmith.codebase.definitions import Definition
from stepsmith.codebase.library import Library
from stepsmith.codebase.quotation import Quotation, docstring_in, fenced, tokens_in
from stepsmith.generation.brief.examples import named_tests
from stepsmith.generation.brief.instructions import RULES
from stepsmith.generation.brief.known_steps import KnownSteps
from stepsmith.generation.brief.selection import Selector
from stepsmith.generation.planning.plan import Plan
from stepsmith.generation.project import Project
from stepsmith.generation.writing.body import comment, marked, marker_for
from stepsmith.generation.writing.frame import Frame, plain_frame
from stepsmith.marks import step_text
from stepsmith.records import Pair, Shape

# Known steps get this share of the budget, and whatever the other sections leave.
_KNOWN_STEPS_SHARE = 0.1
# However long the procedure is, this share of the budget is kept for code.
_LEAST_FOR_CODE = 0.4
_MOST_FIXTURE_NAMES = 80
_RULES_TOKENS = 800


@dataclass(frozen=True, kw_only=True)
class Brief:
    shared: str
    """The rules and a small API. It is the same in every brief, so providers can cache it."""
    own: str
    """The code that was chosen for this procedure, and then the procedure."""
    frame: Frame
    """It holds the markers that the steps are to stand under."""
    quotations: Sequence[Quotation]
    example: Definition | None
    pairs: Mapping[int, Sequence[Pair]]
    """The known code that is shown, by the place of the step that it suits, the best first."""

    @property
    def paths(self) -> list[Path]:
        """The files that it quotes."""
        quoted = [path for quotation in self.quotations for path in quotation.paths]
        quoted += [Path(p.root, p.file) for p in chain(*self.pairs.values()) if p.root and p.file]
        return list(dict.fromkeys(quoted))


class Briefer:
    def __init__(self, project: Project, like: str = "") -> None:
        self.project = project
        self.like = like
        self.known_steps = KnownSteps(project.kb.pairs)

    @property
    def library(self) -> Library:
        return self.project.library

    @cached_property
    def _liked(self) -> list[Definition]:
        return named_tests(self.library, self.like) if self.like else []

    @cached_property
    def _selector(self) -> Selector:
        options = self.project.options
        return Selector(
            self.library,
            self.project.checker.tree,
            options.prompt_tokens,
            examples=options.context,
            api=options.signatures,
        )

    @cached_property
    def _shared(self) -> str:
        api = self._selector.shared.render()
        return f"{RULES}\n\n## The framework\n{api}" if api else RULES

    @cached_property
    def _markers(self) -> Counter[str]:
        return Counter(pair.marker for pair in self.project.kb.pairs)

    @cached_property
    def _pairs_of(self) -> dict[Path, list[Pair]]:
        found: dict[tuple[str, str], list[Pair]] = {}
        for pair in self.project.kb.pairs:
            found.setdefault((pair.root, pair.file), []).append(pair)
        return {Path(*place): pairs for place, pairs in found.items()}

    def brief(self, plan: Plan, path: Path, *, marker: str = "", reserved: int = 0) -> Brief:
        """`marker` is that of a test that exists. `reserved` tokens are left for the task."""
        procedure, budget = plan.procedure, self.project.options.prompt_tokens
        liked = self._liked
        texts = [step_text(step) for step in plan.steps]
        spent = _RULES_TOKENS + reserved + tokens_in(" ".join([procedure.description, *texts]))
        room = max(budget - spent, budget * _LEAST_FOR_CODE)
        about = f"{procedure.title} {procedure.description}"
        chosen = self._selector.select(
            about, texts, path, round(room * (1 - _KNOWN_STEPS_SHARE)), liked
        )
        quotations = [self._selector.shared, *chosen.sections.values()]
        left = room - sum(quotation.tokens for quotation in quotations)
        pairs = self.known_steps.choose(texts, max(left, room * _KNOWN_STEPS_SHARE))
        known = _known_steps(list(dict.fromkeys(chain(*pairs.values()))))
        example = next(iter(chosen.examples), None)
        frame = self.frame(path, example, marker)
        sections = {heading: each.render() for heading, each in chosen.sections.items()}
        sections["Other fixtures"] = ", ".join(chosen.other_fixtures[:_MOST_FIXTURE_NAMES])
        sections["The team's code for steps like these"] = known
        sections["The procedure"] = _procedure(plan, frame)
        own = "\n\n".join(f"## {heading}\n{text}" for heading, text in sections.items() if text)
        return Brief(
            shared=self._shared,
            own=own,
            frame=frame,
            quotations=quotations,
            example=example,
            pairs=pairs,
        )

    def frame(self, path: Path, example: Definition | None = None, marker: str = "") -> Frame:
        """The marker is that of the file itself, else of the best example, else the usual one."""
        near = self._pairs_of.get(path) or self._pairs_of.get(
            example.file.path if example else path
        )
        frame = plain_frame(path, near or self.project.kb.pairs, self._markers)
        frame = replace(frame, donor=Shape(docstring=docstring_in(example.text) if example else ""))
        if marker and marker not in frame.keywords:
            return replace(frame, marker=marker, keywords=())
        return frame


def _known_steps(pairs: Sequence[Pair]) -> str:
    shown = [
        comment(" ".join(pair.step.split()) + _ACCEPTED * (pair.origin == "learned"))
        + f"\n{pair.code}"
        for pair in pairs
    ]
    return fenced("\n\n".join(shown)) if shown else ""


_ACCEPTED = "  (a person has reviewed this code: follow it for the same step)"


def _procedure(plan: Plan, frame: Frame) -> str:
    procedure = plan.procedure
    lines = [f"Title: {procedure.title}"]
    lines += [f"Description: {procedure.description}"] * bool(procedure.description)
    lines += [f"Taken for granted: {text}" for text in procedure.waived]
    if plan.columns:
        names = ", ".join(f"${{{column}}} is `{name}`" for column, name in plan.columns.items())
        lines.append(
            f"The test runs once for each row of a table that you are not shown: {names}. Each is "
            "a variable that holds a string."
        )
    lines.append("Its steps, as the markers to use:")
    markers = []
    for number, step in enumerate(plan.steps, 1):
        template, text = marker_for(frame, step), step_text(step)
        markers.append(marked(template, number, text, "").rstrip())
        if "{text}" not in template:
            markers[-1] += f"  {comment(' '.join(text.split()))}"
    lines.append(fenced("\n".join(markers)))
    numbered = list(enumerate(plan.steps, 1))
    if "{text}" not in frame.marker:
        lines.append("Put the steps' words into a table, as the team's tests do.")
    if cleanup := [str(number) for number, step in numbered if step.phase == "cleanup"]:
        lines.append(f"Clean-up, which belongs in a `finally` block: step {', '.join(cleanup)}.")
    if any(step.label != str(n) and _MENTIONS_STEP.search(step.action) for n, step in numbered):
        labels = ", ".join(step.label for step in plan.steps)
        lines.append(f"Where a step refers to others, the document numbers them {labels}.")
    return "\n".join(lines)


_MENTIONS_STEP = re.compile(r"(?i)\bsteps? #?\w")
