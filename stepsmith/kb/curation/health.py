"""What a knowledge base holds, and where it contradicts itself."""

import ast
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from stepsmith import pycode
from stepsmith.records import Pair


def counts(pairs: Sequence[Pair]) -> dict[str, Any]:
    return {
        "pairs": len(pairs),
        "distinct_pairs": len({(pair.step, pycode.normalise(pair.code)) for pair in pairs}),
        "distinct_steps": len({_folded(pair.step) for pair in pairs}),
        "files": len({(pair.root, pair.file) for pair in pairs if pair.file}),
        "tests": len({(pair.root, pair.file, pair.test) for pair in pairs if pair.test}),
        "origins": dict(Counter(pair.origin for pair in pairs).most_common()),
    }


def conflicts(pairs: Iterable[Pair]) -> list[dict[str, Any]]:
    """The steps whose pairs differ in more than the names of variables, the most torn first."""
    by_step: dict[str, list[Pair]] = defaultdict(list)
    for pair in pairs:
        if pair.innermost and pair.origin != "framework":
            by_step[_folded(pair.step)].append(pair)
    found = []
    for same_step in by_step.values():
        versions: dict[str, list[Pair]] = defaultdict(list)
        for pair in same_step if len({pair.code for pair in same_step}) > 1 else ():
            versions[_outline(pair)].append(pair)
        if len(versions) > 1:
            found.append(sorted(versions.values(), key=len, reverse=True))
    found.sort(key=lambda ranked: -sum(map(len, ranked[1:])))
    return [
        {
            "step": ranked[0][0].step,
            "pairs": sum(map(len, ranked)),
            "versions": [
                {"code": first.code, "pairs": 1 + len(rest), "file": first.file, "test": first.test}
                for first, *rest in ranked
            ],
        }
        for ranked in found
    ]


def _folded(step: str) -> str:
    return " ".join(step.casefold().split()).rstrip(".")


def _outline(pair: Pair) -> str:
    """The code with its variables numbered in the order of their appearance."""
    try:
        tree = pycode.parse_source(pair.code)
    except SyntaxError:
        return pair.code
    kept = {need.name for need in pair.needs if need.kind == "import"} | pycode.ALWAYS_DEFINED
    numbers: dict[str, int] = {}
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    for node in ast.walk(tree):
        if not isinstance(node, ast.Name) or node in called:
            continue
        if node.id.islower() and node.id not in kept:
            node.id = str(numbers.setdefault(node.id, len(numbers)))
    try:
        return ast.dump(tree)
    except RecursionError:
        return pair.code
