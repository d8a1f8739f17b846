"""Which column of a table holds what: guessed from its header and its values, or chosen."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from stepsmith.errors import InputError
from stepsmith.procedures import markup
from stepsmith.procedures.blocks import Row
from stepsmith.procedures.bookkeeping import (
    are_steps,
    gives_an_order,
    is_bookkeeping,
    is_bookkeeping_name,
    is_wordy,
)
from stepsmith.procedures.features import looks_like_gherkin
from stepsmith.procedures.labels import opens_list, split_case_id, step_number
from stepsmith.procedures.names import (
    COLUMN_ROLES,
    TESTRAIL_STEP,
    VAGUE_ACTIONS,
    VAGUE_RESULTS,
    ZEPHYR_STEP,
    column_roles,
    fold,
    folded,
    is_vague_action,
)
from stepsmith.procedures.notes import unread_text
from stepsmith.procedures.packed import as_list
from stepsmith.procedures.settled import Settled
from stepsmith.records import Unread

_ALIASES = {
    "step": "action",
    "label": "number",
    "case": "id",
    "name": "title",
    "result": "expected",
    "precondition": "preconditions",
}
# Each row under one of these is a case, however short.
_SCENARIOS = folded("scenario, test scenario, test case description")
_STEP_CODE = re.compile(r"[A-Z]+(?:[-_.][A-Z]*\d+)+")
_SAMPLE = 50
# More descriptions than this, with no numbers and few orders among them, are a list of cases.
_MOST_UNNUMBERED = 10
_SINGLE = ("number", "id", "title", "type", "phase")
_VERDICT = re.compile(
    r"(?i)(pass(ed)?|fail(ed)?|p|f|ok|nok|blocked|skipped|not (run|tested)|untested|n/?a|\W)*"
)
# A tool is known by any one of these headers.
_DIALECTS = (
    (folded(f"{TESTRAIL_STEP}, section hierarchy, section depth"), markup.TESTRAIL),
    (folded("steps_actions"), markup.MARKDOWN),
    (folded(f"{ZEPHYR_STEP}, test script (plain text)"), markup.ZEPHYR),
    (folded("work item type"), markup.AZURE),
    (folded("test step expected result"), markup.QTEST),
    (folded("issue key, issue id, issue type, test summary, __xray_step_action"), markup.JIRA),
)


@dataclass
class Choices:
    """The user's `--columns`, which beat every guess."""

    roles: dict[str, str] = field(default_factory=dict)
    """By header, as it was typed."""
    found: set[str] = field(default_factory=set)
    settled: Settled = field(default_factory=Settled)
    """These add to the guesses, where `roles` replace them."""

    @classmethod
    def parse(cls, values: Sequence[str], settled: Settled) -> "Choices":
        known = {fold(role): role for role in COLUMN_ROLES} | _ALIASES
        roles = {}
        for value in values:
            # A header may hold a comma itself.
            for pair in re.split(r",(?=\s*\w+\s*=)", value):
                name, _, header = (part.strip() for part in pair.partition("="))
                if fold(name) not in known or not header:
                    raise InputError(
                        f'--columns cannot use "{pair}". Write ROLE=HEADER, as in "action=What to '
                        f'do", with one of these roles: {", ".join(COLUMN_ROLES)}.'
                    )
                roles[header] = known[fold(name)]
        return cls(roles, settled=settled)

    def role(self, name: str) -> str:
        for header, role in self.roles.items():
            if name and (fold(header) or header) == (fold(name) or name):
                self.found.add(header)
                return role
        role = self.settled.of_name(name)
        # A waived column is left unread, and its texts are waived in the last pass.
        return "" if role == "waived" else _ALIASES.get(role, role)

    def missing(self) -> list[str]:
        return [header for header in self.roles if header not in self.found]

    def candidates(self, name: str) -> list[str]:
        return [role] if (role := self.role(name)) else list(column_roles(name))


@dataclass(frozen=True)
class Columns:
    header: Row
    places: dict[str, list[int]]
    """For each role its columns, best first. "detail" ones add to the action."""
    ignored: set[int] = field(default_factory=set)
    """Those that a person has said to ignore."""

    @cached_property
    def unused(self) -> list[int]:
        used = self.ignored.union(*self.places.values())
        return [place for place in range(len(self.header.cells)) if place not in used]

    def unread(self, row: Row) -> Iterator[Unread]:
        """The cells that have no role, and are not known to be bookkeeping."""
        for place in (*self.unused, *range(len(self.header.cells), len(row.cells))):
            if text := row.cell(place):
                name = self.name(place)
                if "number" in column_roles(name) and step_number(text):
                    continue
                is_tools_own = self.dialect is not markup.PLAIN and not is_wordy(text)
                if not is_tools_own and not is_bookkeeping(text, name):
                    # "column 7" would name another column in the next document.
                    header = name if self.header.cell(place) else ""
                    kind = f'the column "{name}"' if header else f"the text in {name}"
                    yield unread_text(row.where, kind, text, header)

    @property
    def has_cases(self) -> bool:
        return "id" in self.places or "title" in self.places

    @cached_property
    def dialect(self) -> markup.Dialect:
        names = set(map(fold, self.header.cells))
        return next((dialect for signs, dialect in _DIALECTS if signs & names), markup.PLAIN)

    def values(self, row: Row, role: str) -> list[str]:
        cells = (row.cell(place) for place in self.places.get(role, ()))
        return list(dict.fromkeys(filter(None, cells)))

    def value(self, row: Row, role: str) -> str:
        return next(filter(None, map(row.cell, self.places.get(role, ()))), "")

    def mapping(self) -> dict[str, list[str]]:
        shown: dict[str, list[str]] = {}
        for role in (*COLUMN_ROLES, "detail"):
            for place in self.places.get(role, ()):
                shown.setdefault(role.replace("detail", "action"), []).append(self.name(place))
        return shown

    def name(self, place: int) -> str:
        return " ".join(self.header.cell(place).split()) or f"column {place + 1}"


def header_score(cells: Sequence[str], choices: Choices) -> int:
    """How many of the cells are names of columns."""
    return sum(bool(choices.candidates(cell.strip())) for cell in cells if cell)


def map_columns(header: Row, body: Sequence[Row], choices: Choices) -> Columns | None:
    """The columns of a table of steps, or None if it is some other table."""
    values = [[row.cell(n) for row in body] for n in range(len(header.cells))]
    chosen = {n: role for n, name in enumerate(header.cells) if (role := choices.role(name))}
    places: dict[str, list[int]] = {}
    for place, role in chosen.items():
        role = "detail" if role == "action" and "action" in places else role
        places.setdefault(role, []).append(place)
    free = {
        place: roles
        for place, name in enumerate(header.cells)
        if place not in chosen and (roles := _roles(name, list(filter(None, values[place]))))
    }
    added = {n for n in chosen if choices.settled.of_name(header.cells[n])}
    taken = {role for n, role in chosen.items() if n not in added or role in _SINGLE} - {"ignore"}
    for role in (role for role in COLUMN_ROLES if role not in taken):
        rivals = sorted((n for n in free if role in free[n]), key=lambda n: free[n][role])
        if role in ("action", "expected"):
            vague = VAGUE_ACTIONS | VAGUE_RESULTS
            filled = [n for n in rivals if any(values[n])] or rivals
            rivals = [n for n in rivals if fold(header.cells[n]) not in vague] or filled[:1]
        elif role in _SINGLE:
            rivals = [n for n in rivals if any(values[n])][:1]
        if rivals:
            if role == "action" and "action" in places:
                places.setdefault("detail", []).extend(places.pop("action"))
            places[role] = [*rivals, *places.get(role, ())]
            free = {n: roles for n, roles in free.items() if n not in rivals}
    places.pop("ignore", None)
    if "action" not in taken:
        _find_action(header, values, places)
    # To choose a column for a role is to decide against the one that would have been guessed.
    ignored = {n for n, roles in free.items() if taken & roles.keys()}
    columns = Columns(header, places, ignored | {n for n in chosen if chosen[n] == "ignore"})
    if "action" not in places and {"title", "expected"} <= places.keys():
        places["action"] = list(places["title"])
    if "action" not in places or ("action" not in chosen.values() and _is_vague(columns, values)):
        return None
    _tell_cases_from_steps(columns, body, set(chosen.values()))
    return columns


def _find_action(header: Row, values: list[list[str]], places: dict[str, list[int]]) -> None:
    """Where no name says plainly which column holds the actions, its values may."""
    named = places.get("action", [])
    is_filled = any(any(values[place]) for place in named)
    if "expected" not in places or (is_filled and not is_vague_action(header.cell(named[0]))):
        return
    if named and not is_filled and "data" in places:
        places["action"] = places.pop("data")
        return
    used = {place for role in places.keys() - {"data"} for place in places[role]}
    has_rival = is_filled or "title" in places
    for place, name in enumerate(header.cells):
        sample = list(filter(None, values[place]))[:_SAMPLE]
        if place in used or not sample or is_bookkeeping_name(name):
            continue
        signs = [gives_an_order(v) and (opens_list(v) or not has_rival) for v in sample]
        is_numbered = not has_rival and all(re.match(r"\d+[.)]", v) for v in sample)
        if 2 * sum(signs) > len(signs) or (is_numbered and any(signs)):
            if is_filled:
                places.setdefault("description", []).extend(named)
            places["action"] = [place]
            places["data"] = [each for each in places.get("data", ()) if each != place]
            return


def _roles(name: str, values: list[str]) -> dict[str, int]:
    roles = dict(column_roles(name))
    lettered = values[:2] == ["a", "b"]
    numbers = sum(bool(step_number(v)) and (lettered or not v.isalpha()) for v in values[:200])
    numbers += sum(_STEP_CODE.fullmatch(value) is not None for value in values[:200])
    # "Step" heads the numbers in one table and the actions in the next.
    if fold(name) in ("step", "teststep", "") and numbers > len(values[:200]) / 2:
        return {"number": 0}
    if fold(name) == "label" and not numbers:
        return {}
    if fold(name) in VAGUE_RESULTS and values and sum(map(_is_verdict, values)) > 0.8 * len(values):
        return {}
    if "title" in roles and values and all(split_case_id(v) == (v, "") for v in values):
        return {"id": 100, **roles}
    return roles


def _is_verdict(value: str) -> bool:
    return len(value) < 20 and _VERDICT.fullmatch(value) is not None


def _counts_steps(columns: Columns) -> bool:
    return any("step" in columns.name(n).casefold() for n in columns.places.get("number", ()))


def _is_vague(columns: Columns, values: list[list[str]]) -> bool:
    """A "Description" alone may as well describe a revision or a setting."""
    named = fold(columns.name(columns.places["action"][0])) not in VAGUE_ACTIONS
    has_results = any(any(values[place]) for place in columns.places.get("expected", ()))
    return not (named or _counts_steps(columns) or has_results)


def _tell_cases_from_steps(columns: Columns, body: Sequence[Row], chosen: set[str]) -> None:
    """An id, a number, a name or a description may belong to a case or to a step."""
    places = columns.places
    rows = [row for row in body if columns.value(row, "action")]

    def each_its_own(role: str) -> bool:
        cells = [columns.value(row, role) for row in rows]
        return role not in chosen and all(cells) and len(set(cells)) == len(cells)

    packed = any(opens_list(columns.value(row, "action")) for row in rows)
    packed = packed or (bool(rows) and holds_scripts(columns, rows))
    if "number" in places and each_its_own("number"):
        titled = "title" in places and each_its_own("title") and (packed or len(rows) > 1)
        all_packed = packed and all(
            opens_list(as_list(columns.value(row, "action"))) for row in rows
        )
        header = fold(columns.name(places["title"][0])) if titled else ""
        names_steps = header == "name" or (header == "title" and _counts_steps(columns))
        if names_steps and not packed and "id" not in places:
            places.setdefault("detail", []).extend(places.pop("title"))
        elif (titled or all_packed) and not _counts_steps(columns):
            places.setdefault("id", places.pop("number"))
    elif "id" in places and not {"title", "number"} & places.keys() and not packed:
        counts = all(step_number(columns.value(row, "id").lstrip("Ss-")) for row in rows)
        if counts and fold(columns.name(places["id"][0])) == "id" and each_its_own("id"):
            places["number"] = places.pop("id")
    name = columns.name(places["action"][0])
    is_scenario = fold(name) in _SCENARIOS or (
        is_vague_action(name)
        and "number" not in places
        and len(rows) > _MOST_UNNUMBERED
        and not are_steps([columns.value(row, "action") for row in rows])
    )
    if is_scenario and not (columns.has_cases or _counts_steps(columns) or "action" in chosen):
        places["title"] = list(places["action"])
    if not (columns.has_cases or _counts_steps(columns)) and holds_scripts(columns, rows):
        used = columns.ignored.union(*(places[role] for role in places.keys() - {"description"}))
        before = (n for n in range(places["action"][0]) if n not in used)
        places["title"] = [n for n in before if not is_bookkeeping_name(columns.name(n))][:1]
        return
    if "description" in chosen:
        return
    for place in list(places.get("description", ())):
        if fold(columns.name(place)) in ("description", "stepname") and _varies(
            columns, body, place
        ):
            places["description"].remove(place)
            places.setdefault("detail", []).append(place)


def holds_scripts(columns: Columns, rows: Sequence[Row]) -> bool:
    """Whether most rows list several steps, and so are cases."""
    texts = [as_list(columns.value(row, "action")) for row in rows[:_SAMPLE]]
    if texts and all(looks_like_gherkin(columns.value(row, "action")) for row in rows):
        return True
    return 3 * sum(opens_list(text) and "\n" in text for text in texts) >= 2 * len(texts) > 2


def _varies(columns: Columns, body: Sequence[Row], place: int) -> bool:
    """Whether a column's value changes from step to step within one case."""
    key = "id" if "id" in columns.places else "title"
    return not columns.has_cases or any(
        row.cell(place) not in ("", above.cell(place))
        and columns.value(row, key) in ("", columns.value(above, key))
        and columns.value(row, "title") in ("", columns.value(above, "title"))
        for above, row in pairwise(body)
    )
