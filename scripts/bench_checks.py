"""How often the checks flag a suite's own held-out steps, and how many seeded faults they catch.

    python scripts/bench_checks.py KB [--show]

Each step is checked after the true code of the steps before it. Each fault is seeded once into
every step that has a place for it and that passes the checks as it stands.
"""

import argparse
import ast
import random
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from held_out import add_split_arguments, split
from scipy.stats import binomtest

from stepsmith import pycode
from stepsmith.checks import Checker
from stepsmith.codebase.dependencies import closure
from stepsmith.codebase.scope import Scope
from stepsmith.codebase.types import Instance, Named
from stepsmith.english import wording
from stepsmith.generation.planning.outline import tests_of
from stepsmith.records import Pair


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_split_arguments(parser)
    parser.add_argument("--show", action="store_true", help="list the flags and the misses")
    arguments = parser.parse_args()
    training, held_out, hidden = split(arguments)
    checker, chance = Checker(training, hidden), random.Random(0)
    counts: Counter[tuple[str, str]] = Counter()
    for pair, scope in steps_in_scope(held_out):
        needs, near = closure(pair.needs, pair), Path(pair.root, pair.file)
        problems = checker.check(pair.step, pair.code, scope, needs, near=near)
        counts["steps", "all"] += 1
        counts["steps", "flagged"] += bool(problems)
        if problems:
            if arguments.show:
                print(f"flagged: {pair.step}: {problems[0].message}")
            continue
        for fault in FAULTS:
            tree = pycode.parse_source(pair.code)
            flow = checker.flow(scope, needs, near).run("")
            flow.walk(tree)
            seeded = fault(tree, pair, chance)
            if seeded is None:
                continue
            is_known = not isinstance(seeded, ast.expr) or isinstance(
                flow.seen.get(seeded), Named | Instance
            )
            code = ast.unparse(tree)
            caught = bool(checker.check(pair.step, code, scope, needs, near=near))
            counts[fault.__name__, "all"] += 1
            counts[fault.__name__, "known"] += is_known
            counts[fault.__name__, "caught"] += is_known and caught
            if arguments.show and is_known and not caught:
                print(f"missed {fault.__name__}: {pair.step}: {code[:200]!r}")
    print(f"flagged: {share(counts['steps', 'flagged'], counts['steps', 'all'])}")
    for name in (fault.__name__ for fault in FAULTS):
        seeded, known, caught = (counts[name, part] for part in ("all", "known", "caught"))
        print(f"{name}: type known {share(known, seeded)}; of those caught {share(caught, known)}")


def share(part: int, whole: int) -> str:
    if not whole:
        return "none"
    interval = binomtest(part, whole).proportion_ci(method="wilson")
    return f"{part}/{whole} = {part / whole:.1%} ({interval.low:.1%} to {interval.high:.1%})"


def steps_in_scope(pairs: list[Pair]) -> Iterator[tuple[Pair, Scope]]:
    """A step's own names are all there, since the test runs; their types have to be worked out."""
    for test in tests_of(pairs):
        scope = Scope()
        for pair in {pair.position: pair for pair in test}.values():
            supplied = {need.name for need in pair.needs}
            outer = [
                n for n in pycode.names(pair.code).free if n not in scope and n not in supplied
            ]
            scope = scope.after("".join(f"{name} = ...\n" for name in outer))
            yield pair, scope
            scope = scope.after(pair.code, closure(pair.needs, pair))


def pick(tree: ast.AST, fits: Callable[[ast.AST], object], chance: random.Random):
    places = [node for node in ast.walk(tree) if fits(node)]
    return chance.choice(places) if places else None


# Each changes the tree. It returns the expression whose type decides whether the fault can be
# seen, or the tree where no type is needed, or None if the step has no place for the fault.
def invented_method(tree, pair, chance):
    call = pick(
        tree, lambda n: isinstance(n, ast.Call) and isinstance(n.func, ast.Attribute), chance
    )
    if call:
        call.func.attr += "_quickly"
    return call and call.func.value


def wrong_keyword(tree, pair, chance):
    call = pick(
        tree, lambda n: isinstance(n, ast.Call) and n.keywords and n.keywords[0].arg, chance
    )
    if call:
        call.keywords[0].arg += "_wanted"
    return call and call.func


def undefined_name(tree, pair, chance):
    name = pick(tree, lambda n: isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load), chance)
    if name:
        name.id += "_again"
    return name and tree


def dropped_value(tree, pair, chance):
    values = wording.read(pair.step).values
    said = {v.text for v in values if v.kind in ("text", "number")}
    constant = pick(tree, lambda n: isinstance(n, ast.Constant) and str(n.value) in said, chance)
    if constant is None:
        return None
    old = constant.value
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and node.value == old and type(node.value) is type(old):
            node.value = "other" if isinstance(old, str) else old + 7
    return tree


def dropped_assertion(tree, pair, chance):
    """Takes out every assertion, raise and conditional report of a step that verifies."""

    class Dropper(ast.NodeTransformer):
        def visit_Assert(self, node):
            return ast.Pass()

        def visit_Raise(self, node):
            return ast.Pass()

        def visit_If(self, node):
            is_report = all(isinstance(child, ast.Expr | ast.Raise) for child in node.body)
            return ast.Pass() if is_report else self.generic_visit(node)

    before = ast.dump(tree)
    if not wording.read(pair.step).verifies or ast.dump(Dropper().visit(tree)) == before:
        return None
    return tree


FAULTS = (invented_method, wrong_keyword, undefined_name, dropped_value, dropped_assertion)

if __name__ == "__main__":
    main()
