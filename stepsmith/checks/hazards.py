"""Calls that do harm or hide a failure, where no example or step accounts for them."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping

from stepsmith import pycode
from stepsmith.checks.problems import Problem
from stepsmith.english.wording import pieces
from stepsmith.masking import PLACEHOLDER
from stepsmith.pycode import callee

# What is called, and the words by which a step may ask for such a thing.
_HAZARDS = {
    "runs a shell command or other code": (
        r"os\.(system|popen|exec\w+|spawn\w+|kill\w*)|(subprocess|pty|ctypes)\..*"
        r"|eval|exec|__import__|importlib\.import_module",
        "shell command subprocess script terminal",
    ),
    "uses the network": (
        r"(socket|requests|httpx|urllib3?|http\.client|aiohttp|ftplib|smtplib|paramiko)\..*",
        "http https url request socket download upload",
    ),
    "deletes files": (
        r"shutil\.rmtree|os\.(remove|unlink|rmdir|removedirs|truncate)|.*\.(unlink|rmdir|rmtree)",
        "delete remove erase wipe",
    ),
}
# These can do harm far outside a test, so they wait for a person. The others are only doubts.
_FAR_REACHING = re.compile(rf"{_HAZARDS['runs a shell command or other code'][0]}|.*\.rmtree")
_ENDS_THE_TEST = re.compile(
    r"(pytest\.)(skip|xfail|exit|importorskip)|self\.skipTest|sys\.exit|os\._exit|exit|quit"
)


def _calls(code: str, imports: Mapping[str, str]) -> Iterator[str]:
    """What the code calls, under the names that the modules give it."""
    tree = pycode.parse(code)
    origins: dict[str, str] = {}
    statements = (
        pycode.parse(imports[name]) for name in pycode.names(code).free if name in imports
    )
    for source in filter(None, (*statements, tree)):
        for node in ast.walk(source):
            if isinstance(node, ast.Import):
                origins |= {alias.asname: alias.name for alias in node.names if alias.asname}
            elif isinstance(node, ast.ImportFrom):
                origins |= {a.asname or a.name: f"{node.module}.{a.name}" for a in node.names}
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.Call):
            method = f"_.{node.func.attr}" if isinstance(node.func, ast.Attribute) else ""
            first, dot, rest = (callee(node) or method).partition(".")
            yield origins.get(first, first) + dot + rest


def hazards(
    text: str, code: str, imports: Mapping[str, str], examples: Iterable[str]
) -> Iterator[Problem]:
    calls = list(dict.fromkeys(_calls(code, imports)))
    found = [
        (call, what)
        for call in calls
        for what, (pattern, words) in _HAZARDS.items()
        if re.fullmatch(pattern, call) and not pieces(words) & pieces(text)
    ]
    if "skip" not in pieces(text):
        found += [(call, "ends the test") for call in calls if _ENDS_THE_TEST.fullmatch(call)]
    if found:
        shown = {call for example in examples for call in _calls(example, imports)}
        for call, what in found:
            if call not in shown:
                name, ends = call.removeprefix("_."), bool(_ENDS_THE_TEST.fullmatch(call))
                yield Problem(
                    "skip" if ends else "hazard",
                    f"`{name}` {what}, which no example and no step calls for",
                    blocking=ends or bool(_FAR_REACHING.fullmatch(call)),
                    name=name,
                )


def placeholders(text: str, codes: Iterable[str]) -> Iterator[Problem]:
    """A wrong password is refused too, so a test of a refusal would pass with a placeholder."""
    if any(found not in text for code in codes for found in PLACEHOLDER.findall(code)):
        yield Problem(
            "hazard",
            "the code holds a placeholder where a secret should be; use the constant that holds "
            "it, or run `stepsmith kb sync` if its test has changed",
        )
