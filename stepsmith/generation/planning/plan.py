"""From a procedure's steps to drafting tasks, and from their drafts back to one for each step."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from stepsmith import pycode
from stepsmith.codebase.scope import Scope
from stepsmith.english import vocabulary, wording
from stepsmith.english.wording import PARAMETER, identifier
from stepsmith.errors import InputError
from stepsmith.generation.planning.outline import Draft, Outline, Status, Task
from stepsmith.marks import PRECONDITION, is_precondition, step_text
from stepsmith.records import Need, Procedure, Step

_LABEL = r"#?([\w.]*\w)"
_REPEAT = re.compile(
    rf"(?:repeat|redo) (?:the )?steps? {_LABEL}"
    rf"(?: ?(to|through|thru|and|[-–—]) ?(?:step )?{_LABEL})?"
    r"(?:,? (?:for |another )?(once|twice|\w+(?= (?:more )?times?))(?: more)?(?: times?)?| again)?"
    r"\.?",
    re.IGNORECASE,
)
_REFERS_TO_STEPS = re.compile(r"(?i)^(repeat|redo|go (back )?to|return to)\b.*\bsteps?\b")
_WORST_FIRST: tuple[Status, ...] = ("unresolved", "generated", "adapted", "reused")


@dataclass(frozen=True)
class Plan:
    procedure: Procedure
    steps: tuple[Step, ...]
    """The procedure's own, and one for each precondition and each result of the whole case."""
    outline: Outline
    tasks_of: tuple[range, ...]
    """Each step's tasks: its action and its expected result are drafted apart."""
    columns: Mapping[str, str]
    """The Python name of each parameter."""

    def combine(self, drafts: Sequence[Draft | None]) -> list[Draft]:
        combined: list[Draft] = []
        for step, tasks in zip(self.steps, self.tasks_of, strict=True):
            parts = [d for n in tasks if (d := self.outline.tasks[n].known or drafts[n])]
            if step.problem:
                parts = [Draft(code="", status="unresolved", problems=(step.problem,))]
            elif _REFERS_TO_STEPS.match(step.action):
                parts.insert(0, _repetition(step, self.steps, combined))
            combined.append(_together(parts))
        return combined


def steps_to_write(procedure: Procedure) -> tuple[Step, ...]:
    """In the order in which they run: preconditions, steps, results of the whole case, clean-up."""
    preconditions = [
        Step(label=f"P{number}", action=PRECONDITION + text.strip(), phase="setup")
        for number, text in enumerate(procedure.preconditions, 1)
    ]
    steps = [
        replace(step, phase="cleanup") if _closes(procedure.steps[place:]) else step
        for place, step in enumerate(procedure.steps)
    ]
    results = [
        Step(label=f"E{number}", action="", expected=expected)
        for number, expected in enumerate(procedure.expected, 1)
    ]
    results += [
        Step(label=f"U{number}", action=each.text, where=each.where, problem=each.problem)
        for number, each in enumerate(procedure.unread, 1)
    ]
    in_order = sorted([*steps, *results], key=lambda step: step.phase == "cleanup")
    return (*preconditions, *in_order)


def _closes(rest: Sequence[Step]) -> bool:
    """Cleaning up in the middle of a procedure is just another step."""
    return all(step.phase == "cleanup" or wording.is_cleanup(step.action) for step in rest)


def plan(
    procedure: Procedure,
    start: Scope,
    *,
    is_taken: Callable[[str], bool],
    as_a_whole: Callable[[str], bool],
    known: Mapping[int, Draft] | None = None,
    words: Mapping[str, str] | None = None,
) -> Plan:
    """`as_a_whole` says which texts not to split. `known` steps, by place, keep their code.

    `words` maps a step's text to the text that it is drafted as.
    """
    columns = _columns(procedure, is_taken)
    steps = steps_to_write(procedure)
    tasks: list[Task] = []
    tasks_of = []
    for place, step in enumerate(steps):
        first, whole = len(tasks), step_text(step)
        is_code = not step.problem and not _REFERS_TO_STEPS.match(step.action)
        if known and place in known:
            tasks.append(Task(text=whole, wanted=False, known=known[place]))
        elif is_precondition(step):
            tasks.append(_precondition(whole.removeprefix(PRECONDITION), as_a_whole))
        elif words and whole in words:
            tasks.append(Task(text=words[whole], verifies=wording.read(whole).verifies))
        elif is_code and step.action and as_a_whole(whole):
            tasks.append(Task(text=whole, verifies=bool(step.expected)))
        elif is_code and step.action == step.expected:
            tasks.append(Task(text=wording.as_verification(whole), verifies=True))
        elif not step.problem:
            if is_code and (action := step_text(replace(step, expected=""))):
                tasks.append(Task(text=action))
            if step.expected.strip():
                tasks.append(Task(text=wording.as_verification(step.expected), verifies=True))
        tasks_of.append(range(first, len(tasks)))
    named = [replace(task, text=_with_names(task.text, columns)) for task in tasks]
    outline = Outline(
        title=procedure.title,
        tasks=tuple(named),
        background=procedure.description,
        start=start.after("", [Need("parameter", name, "") for name in columns.values()]),
    )
    return Plan(procedure, steps, outline, tuple(tasks_of), columns)


def _precondition(text: str, is_known: Callable[[str], bool]) -> Task:
    """In words that the team has code for: best as an action, and else as a verification."""
    if is_known(text):
        return Task(text=text, precondition=text)
    if action := next(filter(is_known, wording.commands_for(text)), ""):
        return Task(text=action, precondition=text)
    if is_known(verification := wording.as_verification(text)):
        return Task(text=verification, precondition=text, verifies=True)
    return Task(text=text, precondition=text)


def _columns(procedure: Procedure, is_taken: Callable[[str], bool]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for column in dict.fromkeys(column for row in procedure.parameters for column in row):
        name = identifier(column)
        if is_taken(name) or name in pycode.ALWAYS_DEFINED or name == "self":
            name = f"{name}_value"
        if name in columns.values():
            raise InputError(f"two parameters would both be called `{name}`. Rename {column!r}.")
        columns[column] = name
    return columns


def _with_names(text: str, columns: Mapping[str, str]) -> str:
    names = {identifier(column): name for column, name in columns.items()}
    return PARAMETER.sub(lambda m: f"${{{names.get(identifier(m[1]), m[1])}}}", text)


def _repetition(step: Step, steps: Sequence[Step], drafts: Sequence[Draft]) -> Draft:
    def unresolved(why: str) -> Draft:
        return Draft(code="", status="unresolved", problems=(why,))

    match = _REPEAT.fullmatch(" ".join(step.action.split()))
    times = _number(match[4] or "once") if match and not step.data else ""
    if not match or not times.isdecimal() or int(times) < 1:
        return unresolved("it refers to other steps, in a way that is more than a plain repetition")
    labels = [earlier.label.lower() for earlier in steps[: len(drafts)]]
    ends = [_number(label) for label in (match[1], match[3] or match[1])]
    if any(labels.count(end) != 1 for end in ends) or labels.index(ends[0]) > labels.index(ends[1]):
        return unresolved("the steps to repeat are not among the earlier ones, once each")
    first, last = map(labels.index, ends)
    places = (first, last) if (match[2] or "").lower() == "and" else range(first, last + 1)
    body = _together([drafts[place] for place in places])
    # One who fixes the repeated step has to fix its copy too, so the copy fails as well.
    is_open = body.status == "unresolved"
    return replace(
        body,
        code=pycode.enclosed(body.code, [f"for _ in range({int(times)}):"]) if body.code else "",
        status="unresolved" if is_open else "adapted",
        problems=("it repeats a step that is unresolved",) if is_open else (),
    )


def _number(word: str) -> str:
    numbers = {**vocabulary.NUMBER_WORDS, "once": 1, "twice": 2}
    return str(numbers.get(word.lower(), word.lower()))


def _together(parts: Sequence[Draft]) -> Draft:
    if not parts:
        return Draft(code="", status="unresolved", problems=("the step is empty",))
    return Draft(
        code="\n".join(pycode.enclosed(part.code, part.enclosing) for part in parts if part.code),
        status=min((part.status for part in parts), key=_WORST_FIRST.index),
        confidence=round(math.prod(part.confidence for part in parts), 4),
        problems=tuple(dict.fromkeys(problem for part in parts for problem in part.problems)),
        needs=tuple(dict.fromkeys(need for part in parts for need in part.needs)),
        examples=tuple(dict.fromkeys(pair for part in parts for pair in part.examples)),
    )
