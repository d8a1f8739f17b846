"""What a new test inherits from its donor, and what it never does."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stepsmith import pycode
from stepsmith.codebase.dependencies import closure
from stepsmith.codebase.scope import Scope
from stepsmith.generation.writing.set_up import Statement
from stepsmith.marks import COMMENT_MARKER
from stepsmith.pycode import callee
from stepsmith.records import Need, Pair, Shape

# These say which case a test is, or whether it counts. Inherited, they would misreport it.
_IDENTITY = re.compile(
    r"(?i)skip|x_?fail|expected_?fail|flaky|case|link|issue|ticket|jira|bug|testrail|xray|qase"
    r"|polarion|zephyr|requirement|\breq|record_property|allure\.|(?<![a-z])id\b|parametri"
)
# Marks that a test cannot run without.
_RUNNER_MARK = re.compile(r"(?i)asyncio|anyio|trio|usefixtures|django_db|timeout")
_SKIPS = re.compile(r"(pytest\.)?(skip|xfail)|self\.skipTest")


@dataclass(frozen=True)
class Frame:
    """A donor's shape, cleared of all that is the donor's own."""

    shape: Shape
    donor: Shape
    pairs: tuple[Pair, ...]
    marker: str
    keywords: tuple[str, ...]
    """In a Given/When/Then suite, the markers to choose from."""
    needs: tuple[Need, ...]
    set_up: tuple[Statement, ...] = ()
    """All that runs before the first step, in order."""
    borrowed: tuple[str, ...] = ()
    """What acts without standing in the file: fixtures that no step names, and base classes."""
    left_out: tuple[str, ...] = ()
    """The donor's own actions, which the new test does not take over."""
    donor_steps: tuple[Pair, ...] = ()
    """The steps that ran after those actions."""

    @property
    def start(self) -> Scope:
        """What the first step finds."""
        code = "\n".join(self.shape.preamble)
        module = "\n".join([*self.shape.scaffolding, *self.shape.class_body])
        used = {*pycode.names(code).free, *pycode.names(module).free}
        used |= {parameter_name(parameter) for parameter in self.shape.parameters}
        needs = [need for need in self.needs if need.name in used or need.kind == "mark"]
        needs = closure(needs, replace(self.shape, needs=self.needs))
        # The scaffolding defines these for the steps, as setup_module does with `global`.
        shared = re.findall(r"\w+", " ".join(re.findall(r"(?m)^\s+global (.*)", module)))
        code += binding_by(self.marker)
        return Scope().after(code, [*needs, *(Need("definition", name, "") for name in shared)])


def binding_by(marker: str) -> str:
    """A line that stands for the name that `with steps.start(...) as step:` gives each step."""
    handle = re.fullmatch(r".*\) as (\w+):", marker)
    return f"\n{handle[1]} = _" if handle else ""


def parameter_name(parameter: str) -> str:
    return re.split(r"[:=]", parameter)[0].strip()


def frame_of(
    donor: Shape, pairs: Sequence[Pair], markers: Counter[str], is_custom: Callable[[str], bool]
) -> Frame:
    own = Counter(pair.marker for pair in pairs if pair.marker and pair.marker[0] != "@")
    marker = _pyats_marker(own, markers) or (own.most_common(1)[0][0] if own else COMMENT_MARKER)
    family = re.compile(
        r"(?i)(?:async )?with (?:\w+\.)*(given|when|then|and|by|finally)_?\(\{text\}\):"
    )
    keywords = tuple(filter(family.fullmatch, markers)) if family.fullmatch(marker) else ()
    supplied = {need.name for need in donor.needs if need.kind == "parameter"}
    preamble = _with_inputs(donor.preamble, donor.footer, is_custom)
    footer = [code for code in donor.footer if is_custom(code) and not code.startswith("return")]
    in_steps = {name for pair in pairs for name in pycode.names(pair.code).free}
    available = {need.name for need in donor.needs} - supplied | {"self"}
    available |= set(map(parameter_name, donor.parameters)) - supplied
    available |= set(re.findall(r"\bglobal (\w+)", "\n".join(donor.scaffolding)))
    preamble = _runnable(_cleared(preamble), available)
    footer = _runnable(_cleared(footer), available)
    around = set(pycode.names("\n".join([*preamble, *footer])).free)
    parameters = [
        parameter
        for parameter in donor.parameters
        if (name := parameter_name(parameter)) not in supplied
        and parameter[0] not in "*/"
        # A fixture that no step names is there for its effect; the others come when needed.
        and (name == "self" or name in around or (name not in in_steps and "=" not in parameter))
    ]
    needs = [need for need in closure(donor.needs, donor) if need.kind != "parameter"]
    shape = replace(
        donor,
        parameters=tuple(parameters),
        decorators=tuple(filter(_is_inherited, donor.decorators)),
        class_decorators=tuple(filter(_is_inherited, donor.class_decorators)),
        class_body=_cleared(donor.class_body),
        preamble=tuple(preamble),
        footer=tuple(footer),
        bootstrap=_cleared(donor.bootstrap),
        scaffolding=_cleared(donor.scaffolding),
    )
    needs = [
        replace(need, code=_without_skips(need.code)) if need.kind == "definition" else need
        for need in needs
        if need.kind != "mark" or preamble or footer
    ]
    return Frame(shape, donor, tuple(pairs), marker, keywords, tuple(needs))


def _pyats_marker(own: Counter[str], markers: Counter[str]) -> str:
    """In pyATS a step starts on `steps`, and its code fails it by the name after `as`."""
    if not any(".start(" in marker for marker in own):
        return ""
    named = (m for m, _ in markers.most_common() if m.startswith("with steps.start({text}) as "))
    return next(named, "with steps.start({text}):")


def plain_frame(path: Path, pairs: Sequence[Pair], markers: Counter[str]) -> Frame:
    """For a test at `path` that has no donor. It takes its step marker from `pairs`."""
    shape = Shape(root=str(path.parent), file=path.name)
    return replace(frame_of(Shape(), pairs, markers, lambda code: True), shape=shape, pairs=())


def _with_inputs(
    preamble: Sequence[str], footer: Sequence[str], is_custom: Callable[[str], bool]
) -> list[str]:
    """The customary statements, and the ones that bind what those read."""
    wanted = {name for code in footer if is_custom(code) for name in pycode.names(code).free}
    kept: list[str] = []
    for code in reversed(preamble):
        if is_custom(code) or wanted & set(pycode.names(code).bound):
            kept.insert(0, code)
            wanted |= set(pycode.names(code).free)
    return kept


def _runnable(statements: Iterable[str], available: set[str]) -> list[str]:
    """The statements that do not rest on the donor's steps or parameters. Adds what they bind."""
    kept = []
    for code in statements:
        if available.issuperset(pycode.names(code).free):
            kept.append(code)
            available.update(pycode.names(code).bound)
    return kept


def is_title(decorator: str) -> bool:
    return bool(re.fullmatch(r"""(?is)(\w+\.)*(name|title)\(\s*["'].*["']\s*\)""", decorator))


def _is_inherited(decorator: str) -> bool:
    name, _, arguments = decorator.partition("(")
    if is_title(decorator) or name.rpartition(".")[2].startswith("Test"):
        return is_title(decorator) or not arguments
    if _IDENTITY.search(name):
        return False
    return bool(_RUNNER_MARK.search(name)) or (not arguments and "mark." not in name)


def _cleared(statements: Iterable[str]) -> tuple[str, ...]:
    return tuple(filter(None, map(_without_skips, statements)))


def _without_skips(code: str) -> str:
    """A statement that can no longer skip the test, nor report it under another's id."""
    match tree := pycode.parse(code):
        case ast.Module(body=[ast.Assign(targets=[ast.Name("pytestmark")], value=value)]):
            marks = value.elts if isinstance(value, ast.List | ast.Tuple) else [value]
            # Marks that come by name from elsewhere could be anything.
            kept = [m for m in marks if "mark." in callee(m) and not _IDENTITY.search(callee(m))]
            return f"pytestmark = [{', '.join(map(ast.unparse, kept))}]" if kept else ""
        case ast.Module(body=[ast.Expr(ast.Call() as call)]) if _IDENTITY.search(callee(call)):
            if _SKIPS.fullmatch(callee(call)) or re.search(r"allure|record_|marker", callee(call)):
                return ""
        case ast.Module(body=[ast.Assign(targets=[ast.Name(name)])]):
            if re.fullmatch(r"(?i)_*(test_?)?(case_?id|id|requirements?|test__)", name):
                return ""
    if tree and re.match(r"(request\.(node\.add_|apply)marker|raise (\w+\.)?SkipTest)\b", code):
        return ""
    # A skip under a condition guards against a broken rig. That is worth a failure.
    code = re.sub(r"\bpytest\.(skip|xfail)\(", "pytest.fail(", code)
    code = re.sub(r",\s*allow_module_level=True", "", code)
    code = re.sub(r"\bself\.skipTest\(", "self.fail(", code)
    code = re.sub(r"\braise (\w+\.)?SkipTest\b", "raise AssertionError", code)
    code = re.sub(
        r"\bpytest\.importorskip\(([^,()]+)[^()]*\)", r"importlib.import_module(\1)", code
    )
    return re.sub(r"(?m)^(\s+)(skip|xfail)\(", r"\1fail(", code)
