"""What people and tools call the parts of a procedure. To teach a new name, add it here."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from functools import lru_cache

_EXPECTED = (
    "expected, expect, expectation, expected result, expected outcome, expected behavior, "
    "expected behaviour, expected output, expected response, expected test result, "
    "system response, step expected"
)
_CRITERIA = "verification, pass criteria, pass fail criteria, success criteria, acceptance criteria"
_DATA = "data, test data, input, test input, input data, test input data"
_ID = (
    "case id, test case id, test id, tc id, test case no, test case number, test case #, test no, "
    "test number, test #, tc #, tc no, procedure id, key, id, identifier"
)
_TITLE = (
    "title, test case title, test case name, test title, test name, case title, case name, name, "
    "name summary, test case"
)
_DESCRIPTION = (
    "description, test description, test case description, purpose, objective, test objective, "
    "goal, summary"
)
_PRECONDITIONS = (
    "precondition, test precondition, prerequisite, prerequisite condition, initial condition, "
    "assumption"
)
_REQUIREMENTS = (
    "requirement id, requirement tested, requirement addressed, requirement verified, req id, req, "
    "requirements addressed, requirements tested, requirements verified, requirements covered, "
    "related requirement, covers, traces to, requirement"
)
_CLEANUP = "cleanup, test cleanup, cleanup step, teardown, test teardown, teardown step"
_RECORD = (
    "note, remark, comment, actual, actual result, test result, status, pass fail, priority, "
    "severity, author, owner, tester, date, tag, initial, signature, created by, executed by"
)

_SECTIONS = {
    "id": _ID,
    "title": _TITLE,
    "description": f"{_DESCRIPTION}, overview, scope, introduction",
    "preconditions": f"{_PRECONDITIONS}, environment, test environment, background, "
    "before you begin, assumptions and constraints, test preparation, hardware preparation, "
    "software preparation, other pre-test preparation, equipment, required equipment",
    "requirements": _REQUIREMENTS,
    "setup": "setup, test setup, setup step, preparation",
    "steps": "step, test step, procedure, test procedure, procedure step, action, test action, "
    "instruction, steps to reproduce, repro step, reproduction step, steps to execute, "
    "steps to test, how to test, test script, execution, execution step, operator action, "
    "test operator action",
    "expected": f"{_EXPECTED}, result, outcome, {_CRITERIA}, postcondition, evaluation criteria, "
    "criteria for evaluating results",
    "data": f"{_DATA}, parameter, test parameter",
    "cleanup": _CLEANUP,
    "remark": f"{_RECORD}, reference, referenced document, possible problem, known issue, "
    "troubleshooting, revision history, contents, table of contents, traceability, "
    "requirements traceability, approval, conclusion",
}

ZEPHYR_STEP = "test script (step-by-step) - step"
TESTRAIL_STEP = "steps (step)"

# Each role's names in order of preference. A name under several roles takes the first still free.
_COLUMNS = {
    "number": "step #, step no, step number, step num, step id, step position, test step #, "
    "test step no, test step number, step index, label, #, no, nr, number, s no, sn, sr no, "
    "serial no, serial number, sl no, seq, s #, sr #",
    "action": f"{TESTRAIL_STEP}, {ZEPHYR_STEP}, steps_actions, __xray_step_action, action, "
    "step action, test action, test step action, user action, operator action, instruction, "
    "step description, test step description, step detail, step text, step, test step, procedure, "
    "test procedure, procedure step, steps to reproduce, steps to execute, execution step, "
    "test script, test script (plain text), test script (bdd), xray_gherkin_def, "
    "gherkin definition, unstructured definition, microsoft.vsts.tcm.steps, "
    "description, test description, test case description, scenario, test scenario, activity",
    "expected": "steps (expected result), test script (step-by-step) - expected result, "
    f"steps_result, __xray_step_result, {_EXPECTED}, test step expected result, "
    f"step expected result, {_CRITERIA}, result, test result, step result, outcome",
    "data": f"{_DATA}, test script (step-by-step) - test data, steps_data, __xray_step_data, "
    "step data, test file location, steps (additional info)",
    "id": f"{_ID}, v2.id, issue key, issue id, test key, test case key, test case identifier, "
    "__xray_testid, external id",
    "title": f"{_TITLE}, test summary, test case summary, summary, scenario, test scenario, test",
    "description": f"{_DESCRIPTION}, scenario, test scenario, step name, mission",
    "preconditions": _PRECONDITIONS,
    "postconditions": "postcondition",
    "requirements": f"{_REQUIREMENTS}, coverage (issues), reference, steps (references)",
    "parameters": "parameter",
    "setup": "setup, test setup",
    "cleanup": _CLEANUP,
    "phase": "phase",
    "type": "work item type, issue type",
    "shared": "steps (shared step id), call test",
    "ignore": _RECORD,
}
COLUMN_ROLES = tuple(_COLUMNS)

# The names that people build from the same few words, in more ways than a list could hold.
_OF_A_TEST = r"(?:(?:test|testing|testcase|case|tc|manual|detailed|the) )*"
_SHAPES = {
    role: re.compile(f"{_OF_A_TEST}(?:{shape})")
    for role, shape in {
        "steps": r"(?:(?:verif\w+|validation|execution|reproduc\w+|scenario|user) )?"
        r"(?:steps|procedures?|actions|instructions)"
        r"(?: (?:to|for) (?:be )?(?:follow|perform|execut|reproduc|test|verif|validat|run)\w*"
        r"| performed| taken| description| details?)?|(?<=test )execution",
        "expected": r"(?:expect(?:ed|ing)?|exp) (?:test |system |final )?"
        r"(?:results?|outcomes?|outputs?|o p"
        r"|behaviou?rs?|responses?|status(?: code)?|state|values?)|what (?:to expect|should happen)"
        r"|(?:validation|verification|eval|evaluation) (?:criteria|points?)|criteria",
        "preconditions": r"pre ?(?:conditions?|requisites?|reqs?)|(?:starting|initial) state"
        r"|environment (?:requirements?|details)",
        "setup": r"(?:environment|initial|system) (?:set ?up|preparation)"
        r"|(?:initial|preliminary|preparation) steps",
        "remark": r"(?<=\w )status|actual (?:results?|outputs?|outcomes?|behaviou?rs?)",
        "data": r"(?:input|test) (?:values?|parameters?)|data (?:required|used)|required data"
        r"|configuration data",
        "id": r"(?<=\w )(?:id|no|number|#)",
        "title": r"(?<=\w )(?:name|title)",
        "description": r"(?:short |brief )?(?:description|objectives?|purpose|goals?)",
    }.items()
}
_SHAPED_RANK = 15
_OFTEN_MISSPELT = {
    **dict.fromkeys(("expectedresult", "expectedoutcome", "expectedoutput"), "expected"),
    **dict.fromkeys(("precondition", "prerequisite"), "preconditions"),
    "description": "description",
}
_POINTER = re.compile(r"(?i)\(?(?:see|as|refer to|listed)\b[^.\n]{0,40}\bbelow\b[\W\d]*")
_FILLER = {"", "none", "na", "nil", "notapplicable", "notrequired", "noexpectedresult"}
_LONGEST_NAME = 80
_MOST_WORDS = 7
_CUSTOM_FIELD = re.compile(r"(?i)custom field \((.*)\)")
_QUALIFIER = re.compile(r"[(\[/]")
_NO_RESULT = re.compile(r"(?i)no expected results?( (for|in|at) this [\w ]+)?\.?")
_PUNCTUATION = re.compile(r"[\s./–—-]")


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """Make "Pre-Conditions", "precondition(s)" and "PRECONDITION" the same."""
    return re.sub(r"[^\w#]|_", "", name.casefold().replace("№", "#")).removesuffix("s")


def folded(names: str) -> frozenset[str]:
    return frozenset(map(fold, names.split(", ")))


def index(table: Mapping[str, str]) -> dict[str, dict[str, int]]:
    """For each name, the roles that it may play and its rank among their names (0 is best)."""
    found: dict[str, dict[str, int]] = {}
    for role, names in table.items():
        for rank, name in enumerate(names.split(", ")):
            found.setdefault(fold(name), {}).setdefault(role, rank)
    return found


_SECTION_INDEX = index(_SECTIONS)
_COLUMN_INDEX = index(_COLUMNS)

VAGUE_ACTIONS = folded(
    "description, test description, test case description, scenario, test scenario, activity"
)
"""These head the actions only where no other column does."""
VAGUE_RESULTS = folded("result, test result, step result, outcome")
"""These head the expectation in one table, and the verdict of a run in the next."""


def _is_too_long(name: str) -> bool:
    return len(name) > _LONGEST_NAME or len(name.partition("(")[0].split()) > _MOST_WORDS


@lru_cache(maxsize=4096)
def section_role(name: str) -> str:
    """The part that a section of this name plays, or "" for an unknown name."""
    if _is_too_long(name):
        return ""
    if fold(name) == "testcase" and name.rstrip(": ").casefold().endswith("s"):
        return ""  # The plural heads a group of cases; only the singular labels a title.
    name = re.sub(r"(?<=\w) \([\w /]{1,20}\)(?=:?$)", "", name)
    return next(iter(_SECTION_INDEX.get(fold(name), ())), "") or _role_by_shape(name)


@lru_cache(maxsize=4096)
def _role_by_shape(name: str) -> str:
    words = " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()
    role = next((role for role, shape in _SHAPES.items() if shape.fullmatch(words)), "")
    # A name may have lost its first letter. With another beginning it is another word: "rejected".
    if role or not (known := [n for n in _OFTEN_MISSPELT if fold(name)[:2] in (n[:2], n[1:3])]):
        return role
    close = get_close_matches(fold(name), known, 1, 0.88)
    return _OFTEN_MISSPELT[close[0]] if close and abs(len(close[0]) - len(fold(name))) < 2 else ""


@lru_cache(maxsize=4096)
def column_roles(name: str) -> Mapping[str, int]:
    """The parts that a column may play, each with its rank among rivals (0 is best)."""
    if len(name) > _LONGEST_NAME or _is_too_long(name.partition("/")[0]):
        return {}
    name = wrapped[1] if (wrapped := _CUSTOM_FIELD.fullmatch(name)) else name
    # "Action (what to do)" is known by how it begins, and "Input / Action" by its action.
    actions = (part for part in name.split("/") if fold(part) in ("action", "step", "teststep"))
    for candidate in (name, *actions, _QUALIFIER.split(name)[0]):
        if roles := _COLUMN_INDEX.get(fold(candidate)):
            return roles
    if re.match(r"(?i)actual\s+\w", name):
        return _COLUMN_INDEX["actual"]
    if re.match(
        r"(?i)expected\s+(result|outcome|behavio|output|response|value|system)[^:]*$", name
    ):
        return _COLUMN_INDEX["expected"]
    role = _role_by_shape(_QUALIFIER.split(name)[0]) or _role_by_shape(name)
    # It beats a vague name such as "Scenario", and yields to the plainest ones.
    return {role.replace("steps", "action"): _SHAPED_RANK} if role else {}


def is_vague_action(name: str) -> bool:
    return fold(_QUALIFIER.split(name)[0]) in VAGUE_ACTIONS and "action" not in fold(name)


def points_below(text: str) -> bool:
    """Whether a cell only says where its content is: "See below"."""
    return _POINTER.fullmatch(text) is not None


@lru_cache(maxsize=4096)
def is_filler(text: str) -> bool:
    """Whether the text only says that there is nothing to say: "N/A", "None", a dash."""
    if len(text) > _LONGEST_NAME:
        return False
    return bool(_NO_RESULT.fullmatch(text)) or _PUNCTUATION.sub("", text.casefold()) in _FILLER
