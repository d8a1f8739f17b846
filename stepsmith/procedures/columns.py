"""Which column of a table holds what: guessed from its header and its values, or chosen."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from stepsmith.errors import InputError
from stepsmith.procedures import markup
from stepsmith.procedures.blocks import Row
from stepsmith.procedures.bookkeeping import (
    gives_an_order,
    is_bookkeeping,
    is_bookkeeping_name,
    is_wordy,
    reads_like_a_step,
    split_name,
    states_a_result,
)
from stepsmith.procedures.features import looks_like_gherkin
from stepsmith.procedures.labels import opens_list, split_case_id, step_number
from stepsmith.procedures.names import (
    COLUMN_ROLES,
    TESTRAIL_STEP,
    VAGUE_RESULTS,
    ZEPHYR_STEP,
    column_roles,
    fold,
    folded,
    hinted_role,
    words_of,
)
from stepsmith.procedures.notes import unread_text
from stepsmith.procedures.packed import as_list, split_script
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
_STEP_CODE = re.compile(r"[A-Z]+(?:[-_.][A-Z]*\d+)+")
_OF_A_CASE = re.compile(r"(?i)priority|severity|module|feature|category|pre-? ?(cond|req)")
_GROUP = re.compile(r"(?i)(sub.?|test )?(module|feature|category|functionality|suite)s?( name)?")
_CASE_CODE = re.compile(r"TC[-_ ]?\w*\d")
_PART_OF_AN_ID = re.compile(r"\d\.\d+$")
_BUG_KEY = re.compile(r"(?i)(bug|defect)[ _-]?(id|no\.?|number|#)")
_SAMPLE = 50
_HINTED_RANK = 100
# Where no name says which column holds the actions: how likely each kind is, before its values.
_ODDS_OF_ACTIONS = {"description": 0.7, "title": 0.5, "data": 0.2, "": 0.1}
_SINGLE = ("number", "id", "title", "type", "phase")
_VERDICT = re.compile(
    r"(?i)(pass(ed)?|fail(ed)?|p|f|ok|nok|blocked|skipped|not (run|tested)|untested|n/?a|\W"
    r"|as expected|work(s|ing)|fine|success(ful)?|done|verified)*"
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
    lenient: bool = False
    """Take for a case what would be passed over in a document that has plainer ones."""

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
    is_guessed: bool = False
    """False where labels give the roles, which the rules then do not question."""

    @cached_property
    def groups(self) -> list[int]:
        """The columns that name a group of cases, such as "Module"."""
        return [n for n, name in enumerate(self.header.cells) if _GROUP.fullmatch(name)]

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
                if (fold(name) in VAGUE_RESULTS or _is_verdict(name)) and _is_verdict(text):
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


def heads_bugs(row: Row) -> bool:
    """A list of bugs has steps and results too."""
    return any(map(_BUG_KEY.fullmatch, row.filled[:1]))


def map_columns(
    header: Row, body: Sequence[Row], choices: Choices, in_case: bool = False
) -> Columns | None:
    """The columns of a table of steps or cases, or None if it is some other table.

    `in_case` says that a title or a form above the table has opened a case.
    """
    if heads_bugs(header) and not (choices.lenient or choices.roles):
        return None
    values = [[row.cell(n) for row in body if row.cell(n)] for n in range(len(header.cells))]
    values = [column[:: len(column) // _SAMPLE + 1] for column in values]
    chosen = {n: role for n, name in enumerate(header.cells) if (role := choices.role(name))}
    places: dict[str, list[int]] = {}
    for place, role in chosen.items():
        role = "detail" if role == "action" and "action" in places else role
        places.setdefault(role, []).append(place)
    free = {n: _roles(name, values[n]) for n, name in enumerate(header.cells) if n not in chosen}
    added = {n for n in chosen if choices.settled.of_name(header.cells[n])}
    taken = {role for n, role in chosen.items() if n not in added or role in _SINGLE} - {"ignore"}
    for role in (role for role in COLUMN_ROLES if role not in taken):
        rivals = sorted((n for n in free if role in free[n]), key=lambda n: free[n][role])
        plain = [n for n in rivals if free[n][role] < _HINTED_RANK]
        plain = [n for n in plain if fold(header.cells[n]) not in VAGUE_RESULTS]
        best = [n for n in rivals if values[n]][:1]
        if rivals := best if role in _SINGLE else plain or best:
            if role == "action" and "action" in places:
                places.setdefault("detail", []).extend(places.pop("action"))
            places[role] = [*rivals, *places.get(role, ())]
            free = {n: roles for n, roles in free.items() if n not in rivals}
    places.pop("ignore", None)
    # To choose a column for a role is to decide against the one that would have been guessed.
    ignored = {n for n, roles in free.items() if taken & roles.keys()}
    unwanted = ignored | {n for n in chosen if chosen[n] == "ignore"}
    columns = Columns(header, places, unwanted, is_guessed=True)
    unnamed = [n for n in free.keys() - ignored if not is_bookkeeping_name(header.cells[n])]
    unnamed = sorted(n for n in unnamed if len(values[n]) > 1 or "action" not in places)
    results = [n for n in unnamed if n and len(values[n]) > 1 and header.cells[n]]
    results = [n for n in results if _share(states_a_result, values[n]) > 0.6]
    results = [n for n in results if _share(gives_an_order, values[n]) < 0.5]
    if "expected" not in places and results:
        places["expected"] = [unnamed.pop(unnamed.index(results[0]))]
    is_named = "action" in taken or any(values[place] for place in places.get("action", ()))
    found = "action" if is_named else _find_action(columns, values, unnamed, choices.lenient)
    if "action" not in places:
        return None
    _tell_cases_from_steps(columns, body, set(chosen.values()), found, in_case)
    return columns


def _share(test: Callable[[str], object], values: Sequence[str]) -> float:
    return sum(bool(test(value)) for value in values) / (len(values) or 1)


def _roles(name: str, values: list[str]) -> dict[str, int]:
    """What a column may be by its name, unless its values show otherwise."""
    roles = dict(column_roles(name))
    values = [value for value in values if not value.endswith(":")]
    lettered = values[:2] == ["a", "b"]
    numbers = _share(lambda v: step_number(v) and (lettered or not v.isalpha()), values)
    codes = _share(_STEP_CODE.fullmatch, values)
    # "Step" heads the numbers in one table and the actions in the next.
    if fold(name) in ("step", "teststep", "") and numbers + codes * bool(name) > 0.5:
        return {"number": 0}
    if fold(name) == "label" and not numbers:
        return {}
    if fold(name) in VAGUE_RESULTS and _share(_is_verdict, values) > 0.8:
        return {}
    if not roles and not is_bookkeeping_name(name) and _share(_is_verdict, values) < 0.5:
        roles = {hint: _HINTED_RANK} if (hint := hinted_role(name)) else {}
    if "title" in roles or not (roles or name):
        ids = _share(lambda value: split_case_id(value) == (value, ""), values)
        return {"id": _HINTED_RANK} if ids + numbers > 0.7 else roles
    return roles


def _is_verdict(value: str) -> bool:
    return len(value) < 20 and _VERDICT.fullmatch(value) is not None


def _is_instruction(value: str) -> bool:
    return gives_an_order(value) and not split_name(value)[0]


def _lists_orders(cell: str) -> bool:
    lead, script = split_script(cell)
    return bool(lead) or (opens_list(as_list(script)) and reads_like_a_step(script))


def _find_action(
    columns: Columns, values: list[list[str]], unnamed: list[int], lenient: bool
) -> str:
    """Give the role to the column whose values say most what to do. Return the role that it had."""
    places = columns.places
    kinds = {n: kind for kind in _ODDS_OF_ACTIONS for n in places.get(kind, ())}
    kinds |= dict.fromkeys(unnamed, "")
    most = max((len(values[place]) for place in kinds), default=0)
    listed = {place: _share(_lists_orders, values[place]) for place in kinds}

    def score(place: int) -> float:
        cells, lists = values[place], listed[place]
        odds = _ODDS_OF_ACTIONS[kinds[place]] + 2 * lists * (lists > 0.5)
        # An input that says what to do is the action, and the title only sums it up.
        odds += kinds[place] == "data" and _share(_is_instruction, cells) > 0.5
        return (odds + _share(gives_an_order, cells) / 2) * len(set(cells)) / most

    if not most:
        return "action"
    place = max(kinds, key=score)
    kind, cells = kinds[place], values[place]
    has_results = any(values[each] for each in places.get("expected", ()))
    orders = _share(reads_like_a_step, cells) > 0.5
    is_plain = kind in ("description", "title") or orders or "action" in places
    is_listed = listed[place] > 0.5 and _share(opens_list, cells) > 0.5
    is_sure = (has_results and is_plain) or is_listed or (_counts_steps(columns) and is_plain)
    has_ids = "id" in places and "action" not in places and kind in ("description", "title")
    if not (is_sure or (lenient and (has_results or orders or has_ids))):
        return "action"
    if kind == "title" and listed[place] < 0.5 and not _counts_steps(columns):
        places["action"] = [place]
        return kind
    _release(places, kind, place)
    kind, places["action"] = "action" if "action" in places else kind, [place]
    return kind


def _release(places: dict[str, list[int]], role: str, place: int) -> None:
    """Take a column's role from it, if it has one. A role with no column left is dropped."""
    if role:
        places[role].remove(place)
        if not places[role]:
            del places[role]


def _counts_steps(columns: Columns) -> bool:
    return any("step" in columns.name(n).casefold() for n in columns.places.get("number", ()))


def _tell_cases_from_steps(
    columns: Columns, body: Sequence[Row], chosen: set[str], found: str, in_case: bool
) -> None:
    """An id, a number, a name or a description may belong to a case or to a step.

    Each goes to the one or the other by whether a row is a case or a step. `found` is the role
    that the column of actions has by its name.
    """
    places = columns.places
    rows = [row for row in body if columns.value(row, "action")]
    if found == "action" and not (columns.has_cases or "action" in chosen):
        _find_key(columns, rows)
    packed = holds_scripts(columns, rows * (2 if "description" in places else 1))
    # The roles in which each row has a value of its own.
    own = {
        role
        for role in {"id", "number", "title", "description"} & places.keys() - chosen
        if _nearly_distinct([columns.value(row, role) for row in rows])
        and (len(rows) > 1 or role in ("id", "number"))
    }
    # A column that was only taken for the actions may say what each case is about.
    orders = _share(gives_an_order, [columns.value(row, "action") for row in rows[:_SAMPLE]])
    is_summed_up = found != "action" and (
        found == "data" or _is_of_cases(columns, "action") or not (in_case or orders > 0.5)
    )
    if not packed and (role := _role_of_steps(columns, rows, own, in_case, is_summed_up)):
        own.remove(role)
        places.setdefault("detail" if role == "title" else "number", []).extend(places.pop(role))
    elif "number" in places.keys() - chosen and not _counts_steps(columns):
        _drop_serial_numbers(columns, rows)
    own -= set() if _is_of_cases(columns, "description") else {"description"}
    is_filed = not (columns.has_cases or "action" in chosen) and _is_filed(columns, rows)
    are_cases = packed or is_summed_up or is_filed or own & {"title", "description"}
    if are_cases and not _counts_steps(columns) and _name_rows(columns, body, own, packed):
        return
    is_of_steps = "description" not in chosen and not lists_cases(columns, rows)
    for place in list(places.get("description", ())) if is_of_steps else ():
        is_general = fold(columns.name(place)) in ("description", "stepname")
        if is_general and _varies(columns, body, place):
            places["description"].remove(place)
            places.setdefault("detail", []).append(place)


def _first_name(columns: Columns, role: str) -> str:
    return next(map(columns.name, columns.places.get(role, ())), "")


def _is_of_cases(columns: Columns, role: str) -> bool:
    return bool({"test", "case", "testcase", "scenario"} & {*words_of(_first_name(columns, role))})


def _is_filed(columns: Columns, rows: Sequence[Row]) -> bool:
    """A priority or a module on every row belongs to a case, and never to a step."""
    places = (n for n, name in enumerate(columns.header.cells) if _OF_A_CASE.search(name))
    values = ({row.cell(n) for row in rows} for n in places)
    return any(len(each) > 1 and "" not in each for each in values)


def _drop_serial_numbers(columns: Columns, rows: Sequence[Row]) -> None:
    """A number that never repeats counts the cases if it stands only where one begins."""
    places = columns.places
    counted = [row for row in rows if columns.value(row, "number")]
    if len(counted) < 2 or not _nearly_distinct([columns.value(r, "number") for r in counted]):
        return
    ids = [columns.value(row, "id") for row in counted]
    # The steps then have their own numbers, in their text.
    is_sparse = len(counted) < len(rows)
    is_sparse &= _share(opens_list, [columns.value(row, "action") for row in counted]) > 0.7
    has_codes = _nearly_distinct(ids) and _share(lambda key: re.search(r"\d", key), ids) > 0.5
    if is_sparse and not has_codes and not {"id", "title"} <= places.keys():
        places |= {"title": places["id"]} if "id" in places else {}
        places["id"] = places.pop("number")
    elif _nearly_distinct(ids) and sum(bool(columns.value(r, "id")) for r in rows) < len(ids) / 0.7:
        del places["number"]


def _role_of_steps(
    columns: Columns, rows: Sequence[Row], own: set[str], in_case: bool, is_summed_up: bool
) -> str:
    """The role, "id" or "title", whose column only numbers or names the steps, if any."""
    keys = {"id", "title"} & columns.places.keys()
    if keys == {"title"} and {"title", "number"} <= own and not _is_of_cases(columns, "title"):
        names_steps = _counts_steps(columns) or fold(_first_name(columns, "title")) == "name"
        return "title" if names_steps else ""
    # Under the form of a case, TC-1.1 and TC-1.2 are its steps.
    are_parts = in_case and all(_PART_OF_AN_ID.search(columns.value(row, "id")) for row in rows)
    is_bare = fold(_first_name(columns, "id")) == "id" and "number" not in columns.places
    counts = all(step_number(row.cell(0).lstrip("Ss-")) for row in rows)
    are_steps = are_parts or (is_bare and counts and not is_summed_up)
    return "id" if keys == {"id"} and "id" in own and are_steps else ""


def _name_rows(columns: Columns, body: Sequence[Row], own: set[str], packed: bool) -> bool:
    """Give an id or a title to rows that are cases. Return whether a title had to be made up."""
    places = columns.places
    # Their numbers count the cases, unless they start again within one.
    counts_cases = own & {"number", "title"} or "title" not in places
    if "number" in places and counts_cases and ("id" not in places or "id" in own):
        places.setdefault("id", places.pop("number"))
    if "id" in places or "title" in own:
        return False
    if "description" in own:
        places["title"], places["description"] = places["description"], places.get("title", [])
    elif "title" not in places:
        used = columns.ignored.union(*(places[r] for r in places.keys() - {"description"}))
        before = [n for n in range(places["action"][0]) if n not in used]
        named = [n for n in before if not is_bookkeeping_name(columns.name(n))] * packed
        named += [n for n in before if _nearly_distinct([row.cell(n) for row in body])]
        places["title"] = named[:1] if named or packed else list(places["action"])
        return True
    return False


def _find_key(columns: Columns, rows: Sequence[Row]) -> None:
    """A column before the actions names the cases if only the first row of each has a value."""
    places = columns.places
    roles = {place: role for role, each in places.items() for place in each}
    for place in range(places["action"][0]):
        role, values = roles.get(place, ""), [row.cell(place) for row in rows if row.cell(place)]
        is_sparse = 1 < len(values) <= 0.7 * len(rows) and rows[0].cell(place) != ""
        is_sparse &= _nearly_distinct(values) and place not in columns.ignored
        is_free = role in ("", "description") or (role == "number" and not _counts_steps(columns))
        if is_free and (is_sparse or _share(_CASE_CODE.match, values) > 0.7):
            _release(places, role, place)
            places["title" if _share(str.isalpha, values) or " " in values[0] else "id"] = [place]
            return


def _nearly_distinct(cells: Sequence[str]) -> bool:
    """People copy a row, and forget to change its id or its title."""
    return all(cells) and len(set(cells)) > 0.7 * len(cells)


def lists_cases(columns: Columns, rows: Sequence[Row]) -> bool:
    """Whether nearly every row has an id of its own, so that one without may only lack it."""
    keys = [columns.value(row, "id") for row in rows if columns.value(row, "action")]
    return "number" not in columns.places and len(set(keys) - {""}) > 0.7 * len(keys) > 2


def holds_scripts(columns: Columns, rows: Sequence[Row]) -> bool:
    """Whether most rows list several steps, and so are cases."""
    cells = [split_script(columns.value(row, "action"))[1] for row in rows[:_SAMPLE]]
    if cells and all(map(looks_like_gherkin, cells)):
        return True
    lists = [text for text in map(as_list, cells) if opens_list(text)]
    return 3 * len(lists) >= 2 * len(cells) > 2 and 3 * sum("\n" in t for t in lists) >= len(cells)


def _varies(columns: Columns, body: Sequence[Row], place: int) -> bool:
    """Whether a column's value changes from step to step within one case."""
    key = "id" if "id" in columns.places else "title"
    return not columns.has_cases or any(
        row.cell(place) not in ("", above.cell(place))
        and columns.value(row, key) in ("", columns.value(above, key))
        and columns.value(row, "title") in ("", columns.value(above, "title"))
        for above, row in pairwise(body)
    )
