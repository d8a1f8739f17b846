"""The start of a test, which steers a small model better than any instruction."""

import ast
import copy
import re

from stepsmith import pycode
from stepsmith.pycode import last_name
from stepsmith.strengthen.assertions import assertions_in
from stepsmith.strengthen.candidates import Candidate
from stepsmith.strengthen.gaps import Gap
from stepsmith.strengthen.slices import Routine

PATTERN = """\
def pad(text, width=4):
    if width < 0:
        raise ValueError("negative width")
    if len(text) >= width:
        return text
    return text + "." * (width - len(text))

def test_pad():
    # Set-up
    text = "ab"
    # Execution
    result = pad(text)
    # Verification
    assert result == "ab.."

def test_pad_edge_case():
    # Set-up, so that len(text) >= width
    text = "hello"
    # Execution
    result = pad(text, width=2)
    # Verification
    assert result == "hello"

def test_pad_fails_with_value_error():
    # Invalid input, so that width < 0
    with pytest.raises(ValueError):
        pad("a", width=-1)

"""
ENDS = ("\n\ndef ", "\n\n\n", "\n\n#", "\n\n@", "\n\nclass ", "\n```", "\n    # Set-up")

_FAILS_WITH, _EDGE_CASE = "_fails_with_", "_edge_case"


def opening(entry: Routine, gap: Gap | None, example: Candidate | None, sample: int) -> str:
    """`example` is a kept test that gets as far as the gap."""
    name = f"test_{_snake(entry.name)}"
    if gap is None:
        return _joined([f"def {name}():", "# Set-up", _first_words(entry)])
    aim = gap.when or (gap.kind == "line" and f"`{gap.code}` runs")
    so_that = f", so that {aim}" if aim else ""
    value = gap.given[1] if gap.given and gap.given[1][-1].isdigit() else ""
    option = _option(entry, gap, sample)
    set_up, call = _varied(entry, example, option) if example and option else ([], "")
    if gap.raises and sample % 2 and (call or not _needs_instance(entry)):
        return _joined(
            [
                f"def {name}{_FAILS_WITH}{_snake(gap.raises)}():",
                f"# Invalid input{so_that}",
                *set_up,
                f"with pytest.raises({gap.raises}):",
                f"    {call or entry.called_as + '('}",
            ]
        )
    lines = [f"def {name}{_EDGE_CASE}():"]
    if gap.diff:
        lines += ["# Must fail after this change:"]
        lines += [f"# {line[0]} {line[1:].strip()}" for line in gap.diff.splitlines()[3:7]]
    lines.append(f"# Set-up{so_that}")
    bounded = gap.given[0] if gap.given and value else None
    if call:
        lines += [*set_up, "# Execution", f"result = {call}{f'{value})' * (bounded == option)}"]
    elif bounded in entry.parameters:
        is_alone = entry.parameters[0] == bounded and not _needs_instance(entry)
        lines += [f"{bounded} = {value}", "" if is_alone else _first_words(entry)]
    else:
        lines.append(_first_words(entry))
    return _joined(lines)


def without_hint(header: str) -> str:
    """The name steered the model, and the test may have turned out otherwise."""
    return re.sub(rf"({_FAILS_WITH}\w+|{_EDGE_CASE})\(", "(", header)


def one_check_each(code: str, entry: Routine) -> str:
    """A small model often runs on into further cases. Each becomes a test with its own set-up."""
    tree = pycode.parse(code)
    if entry.owner or not tree or not tree.body or not isinstance(tree.body[0], ast.FunctionDef):
        return code  # Checks of an object may each change it, so they stay together.
    test = copy.copy(tree.body[0])
    steps, tests = test.body, []
    for place, check in enumerate(steps):
        if _is_check(check):
            test.body = [check]
            for earlier in (step for step in steps[:place][::-1] if not _is_check(step)):
                wanted = pycode.names_in(test.body).free
                is_idle = isinstance(earlier, ast.Assign) and all(
                    isinstance(name, ast.Name) and name.id not in wanted for name in earlier.targets
                )
                test.body[:0] = [] if is_idle else [earlier]
            tests.append(ast.unparse(test))
    return "\n".join(tests) or code


def _is_check(step: ast.stmt) -> bool:
    return any(assertions_in(step))


def _joined(lines: list[str]) -> str:
    # A token usually begins with its space.
    return "\n    ".join(lines).removesuffix(" ")


def _needs_instance(entry: Routine) -> bool:
    return entry.owner is not None and entry.called_as != entry.owner.name


def _first_words(entry: Routine) -> str:
    if entry.owner and _needs_instance(entry):
        instance = _snake(entry.owner.name)
        return f"{'instance' if instance == entry.owner.name else instance} = {entry.owner.name}("
    return f"{entry.parameters[0]} =" if entry.parameters else ""


def _option(entry: Routine, gap: Gap, sample: int) -> str:
    """An optional parameter that the gap depends on. Left alone, a small model passes none."""
    given = entry.node.args
    optional = [*given.args[max(0, len(given.args) - len(given.defaults)) :], *given.kwonlyargs]
    words = set(re.findall(r"\w+", gap.when or gap.diff or gap.code))
    names = [parameter.arg for parameter in optional if parameter.arg in words]
    return names[sample % len(names)] if names else ""


def _varied(entry: Routine, example: Candidate, option: str) -> tuple[list[str], str]:
    """The example's set-up, and its call up to where the option's value goes."""
    set_up: list[str] = []
    for statement in example.test.body:
        for call in ast.walk(statement):
            if isinstance(call, ast.Call) and last_name(call) == entry.called_as:
                before = call.args[: entry.parameters.index(option)]
                others = [keyword for keyword in call.keywords if keyword.arg != option]
                listed = "".join(f"{ast.unparse(part)}, " for part in (*before, *others))
                return set_up, f"{ast.unparse(call.func)}({listed}{option}="
        set_up += ast.unparse(statement).split("\n")
    return [], ""


def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[._]+", "_", name).lower().strip("_")
