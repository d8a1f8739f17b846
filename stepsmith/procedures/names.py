"""What people call the sections and columns of a procedure. To teach a new name, add it here."""

import re
from collections.abc import Mapping

_EXPECTED = (
    "expected, expect, expectation, expected result, expected outcome, expected behavior, "
    "expected behaviour, expected output, expected response, expected test result, result, "
    "outcome, system response, step expected"
)
_DATA = "data, test data, input, test input, input data"
_ID = "id, key, test id, case id, test case id, tc id, identifier"
_TITLE = "title, name, test name, test title, case name, test case, test case name, test case title"
_PRECONDITIONS = (
    "precondition, test precondition, prerequisite, prerequisite condition, environment, "
    "test environment, assumption, initial condition, background, before you begin"
)
_REQUIREMENTS = "requirement id, requirement tested, requirement addressed, covers, traces to"

_SECTIONS = {
    "id": _ID,
    "title": _TITLE,
    "description": "description, test description, purpose, objective, test objective, goal, "
    "summary, overview, scope, introduction",
    "preconditions": _PRECONDITIONS,
    "requirements": f"{_REQUIREMENTS}, requirement",
    "setup": "setup, test setup, setup step, preparation",
    "steps": "step, test step, procedure, test procedure, procedure step, action, test action, "
    "instruction, steps to reproduce, repro step, reproduction step, steps to execute, "
    "steps to test, how to test, test script, execution, execution step",
    "expected": f"{_EXPECTED}, verification, pass criteria, success criteria, "
    "acceptance criteria, postcondition",
    "data": _DATA,
    "cleanup": "cleanup, test cleanup, cleanup step, teardown, test teardown, teardown step",
    "remark": "note, remark, comment, reference, possible problem, known issue, troubleshooting, "
    "actual, actual result, test result, status, pass fail, priority, severity, author, owner, "
    "tester, date, tag, revision history, contents, table of contents",
}

_COLUMNS = {
    "number": "#, no, nr, number, step #, step no, step number, step id, step position, "
    "test step #, s no",
    # In order of preference, for a table that has several of them.
    "action": "action, step action, test action, user action, operator action, instruction, "
    "step description, test step description, step, test step, procedure, test procedure, "
    "description, scenario",
    "expected": f"{_EXPECTED}, test step expected result, verification, pass criteria",
    "data": _DATA,
    "id": _ID,
    "title": _TITLE,
    "preconditions": _PRECONDITIONS,
    "requirements": f"{_REQUIREMENTS}, requirement",
}

_FILLER = {"", "none", "na", "nil", "notapplicable", "notrequired", "noexpectedresult"}


def _fold(name: str) -> str:
    """Make "Pre-Conditions", "precondition(s)" and "PRECONDITION" the same."""
    return re.sub(r"[^\w#]|_", "", name.casefold()).removesuffix("s")


def _index(table: Mapping[str, str]) -> dict[str, tuple[str, int]]:
    return {
        _fold(name): (role, rank)
        for role, names in table.items()
        for rank, name in enumerate(names.split(", "))
    }


_SECTION_INDEX = _index(_SECTIONS)
_COLUMN_INDEX = _index(_COLUMNS)


def section_role(name: str) -> str:
    """The part that a section of this name plays, or "" for an unknown name."""
    if _fold(name) == "testcase" and name.rstrip(": ").casefold().endswith("s"):
        return ""  # The plural heads a group of cases; only the singular labels a title.
    return _SECTION_INDEX.get(_fold(name), ("", 0))[0]


def column_role(name: str) -> tuple[str, int]:
    """The part that a column plays, and its rank among rivals for that part (0 is best)."""
    return _COLUMN_INDEX.get(_fold(name), ("", 0))


def is_filler(text: str) -> bool:
    """Whether the text only says that there is nothing to say: "N/A", "None", a dash."""
    return re.sub(r"[\s./–—-]", "", text.casefold()) in _FILLER
