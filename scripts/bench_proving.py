"""Measures `stepsmith prove` on a suite's own passing tests, and on spoiled copies of them.

    python scripts/bench_proving.py CHECKOUT tests/cli --program housekeeper --python VENV --out DIR

It takes --tests tests with two steps or more, in an order that their names fix. Each is run once
with plain pytest, proved alone with --program, and then proved again with --withhold. Each spoiler
of scripts/spoilers.py then gives one version of it that still passes, if it can. A spoiled test is
flagged if a step of it has a worse verdict than in the team's own test.

Results are kept in DIR for each test, so the same command resumes. Times are CPU seconds.
"""

import argparse
import ast
import hashlib
import json
import os
from collections import Counter
from dataclasses import asdict, replace
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path

from spoilers import SPOILERS, Victim

from stepsmith import pycode
from stepsmith.kb.mining import steps_of
from stepsmith.kb.mining.outline import functions_of
from stepsmith.kb.symbols import python_files
from stepsmith.kb.symbols.module import parse_module
from stepsmith.proving import ProofOptions, prove, prove_source
from stepsmith.runner import RunOptions, copy_project, run_pytest

MOST_VERSIONS = 4
RANK = {"proven": 0, "unproven": 1, "vacuous": 2}
# Mutants could clear this kind of suspicion. They change nothing for the others, and take time.
NEEDS_THE_PROGRAM = "on a stale value"


def cpu_seconds():
    return sum(os.times()[:4])


def candidates(arguments):
    found = []
    for path in (
        file for tests in arguments.paths for file in python_files(arguments.root / tests)
    ):
        file = path.relative_to(arguments.root).as_posix()
        if not any(fnmatch(file, pattern) for pattern in arguments.leave_out):
            counts = Counter(step.test for step in steps_of(path.read_text()))
            found += [(file, test) for test, steps in counts.items() if 2 <= steps <= 10]
    tests = [(file, test) for file, test in found if test.rpartition(".")[2].startswith("test")]
    return sorted(tests, key=lambda pair: hashlib.sha256("::".join(pair).encode()).hexdigest())


def function_in(source, test):
    return next(o.node for o in functions_of(parse_module(source, Path(), "")) if o.name == test)


def with_versions(source, test, versions):
    """The file with each version of a test beside it, so that one process can run them all."""
    lines, own = source.split("\n"), function_in(source, test)
    for suffix, version in versions.items():
        node = function_in(version, test)
        text = "\n".join(version.split("\n")[pycode.first_line(node) - 1 : node.end_lineno])
        renamed = text.replace(f"def {node.name}(", f"def {node.name}{suffix}(", 1)
        lines.insert(own.end_lineno, f"\n{renamed}")
    return "\n".join(lines)


def compiles(source):
    try:
        return bool(ast.parse(source))
    except SyntaxError:
        return False


def passing_versions(copy, file, test, run):
    """For each spoiler, the first of its versions that pytest does not catch."""
    source = (copy.root / file).read_text()
    waiting = {
        kind: list(islice(spoil(Victim(source, test, test + kind)), MOST_VERSIONS))
        for kind, spoil in SPOILERS.items()
    }
    suffixes = {
        (kind, place): f"_x{number}x{place}"
        for number, kind in enumerate(SPOILERS)
        for place, spoiled in enumerate(waiting[kind])
        if compiles(spoiled.source)
    }
    chosen = {}
    # The first version nearly always passes, so the others are run only where it does not.
    for places in ([0], range(1, MOST_VERSIONS)):
        asked = {k: s for k, s in suffixes.items() if k[1] in places and k[0] not in chosen}
        if not asked:
            continue
        versions = {suffix: waiting[kind][place].source for (kind, place), suffix in asked.items()}
        with copy.changed(file, with_versions(source, test, versions).encode()):
            ids = [f"{file}::{test.replace('.', '::')}{suffix}" for suffix in asked.values()]
            cases = run_pytest(copy, ids, run).tests
        for (kind, place), suffix in asked.items():
            outcomes = {case.outcome for case in cases if suffix in case.id}
            if outcomes == {"passed"}:
                chosen.setdefault(kind, (suffix, waiting[kind][place]))
    return chosen


def measure(arguments, copy, file, test):
    root, run = arguments.root, RunOptions(python=arguments.python, timeout=600)
    target = f"{file}::{test.replace('.', '::')}"
    started = cpu_seconds()
    if not run_pytest(copy, [target], run).passed:
        return {"test": target, "passes": False}
    plain = cpu_seconds() - started
    options = ProofOptions(run=run, program=[root / p for p in arguments.program], budget=3600)
    started = cpu_seconds()
    (own,) = prove([root / target], replace(options, fresh=True), root=root)
    seconds = cpu_seconds() - started
    (withheld,) = prove([root / target], replace(options, withhold=True), root=root)
    result = {"test": target, "passes": True, "plain": plain, "seconds": seconds}
    result |= {"own": own.to_json(), "withheld": withheld.to_json(), "spoiled": {}}
    source = result["source"] = (root / file).read_text()
    chosen = passing_versions(copy, file, test, run)
    together = with_versions(source, test, {s: spoiled.source for s, spoiled in chosen.values()})
    results = result["spoiled"] = {kind: asdict(spoiled) for kind, (_, spoiled) in chosen.items()}

    def try_on(kinds, field, **changes):
        names = {f"{test}{chosen[kind][0]}": kind for kind in kinds}
        chosen_options = replace(options, **changes)
        proofs = names and prove_source(
            root / file, together, chosen_options, root=root, tests=names
        )
        for proof in proofs:
            results[names[proof.name]][field] = proof.to_json()

    try_on(chosen, "proof", program=())
    stale = [kind for kind in chosen if kind == NEEDS_THE_PROGRAM]
    try_on([kind for kind in stale if worse(results[kind]["proof"], result["own"])], "proof")
    missed = [kind for kind in chosen if not worse(results[kind]["proof"], result["own"])]
    try_on([k for k in missed if k in (*stale, "an action dropped")], "withheld", withhold=True)
    return result


def worse(spoiled, own):
    """The worst verdict that spoiling brought about, or nothing."""
    before = {step["text"]: step for step in own["steps"]}
    twins = Counter((step["text"], step["verdict"]) for step in own["steps"])
    found = []
    for step in spoiled["steps"] if spoiled["status"] == "green" else ():
        twins[step["text"], step["verdict"]] -= 1
        old = before.get(step["text"], {"has_vacuous_check": False})
        is_new = twins[step["text"], step["verdict"]] < 0
        if is_new or step["has_vacuous_check"] > old["has_vacuous_check"]:
            found.append(step["verdict"])
    return max((verdict for verdict in found if verdict != "proven"), key=RANK.get, default="")


def report(results):
    print(f"{len(results)} tests: {dict(Counter(r['own']['status'] for r in results))}")
    for field, flags in (("own", "--program"), ("withheld", "--program --withhold")):
        steps = [step for result in results for step in result[field]["steps"]]
        verdicts = Counter(step["verdict"] for step in steps)
        shares = ", ".join(f"{verdicts[v]} {v} ({verdicts[v] / len(steps):.1%})" for v in RANK)
        kinds = Counter(k for s in steps for k in {e["kind"] for e in s["evidence"]} - {"ran"})
        print(f"The team's {len(steps)} verifications, with {flags}: {shares}; {dict(kinds)}")
    ratios = sorted(r["seconds"] / r["plain"] / len(r["own"]["steps"]) for r in results)
    whole = sum(r["seconds"] for r in results) / sum(
        r["plain"] * len(r["own"]["steps"]) for r in results
    )
    print(f"Plain runs a verification: {whole:.2f} in all, {ratios[-1]:.2f} for the slowest test")
    columns = ("tests", "vacuous", "unproven", "--withhold", "audit", "missed")
    print(f"{'':22}", *(f"{column:>10}" for column in columns))
    total = Counter()
    for kind in SPOILERS:
        counts = Counter()
        for result in (result for result in results if kind in result["spoiled"]):
            counts.update(["tests", flagged_by(result["spoiled"][kind], result)])
        total += counts
        print(f"{kind:22}", *(f"{counts[column]:>10}" for column in columns))
    print(f"{'all':22}", *(f"{total[column]:>10}" for column in columns))
    for result in results:
        for step in (s for s in result["own"]["steps"] if s["verdict"] != "proven"):
            print(f"{step['verdict']}: {result['test']}:{step['line']}: {step['reason']}")


def flagged_by(spoiled, result):
    if verdict := worse(spoiled["proof"], result["own"]):
        return verdict
    if "withheld" in spoiled and worse(spoiled["withheld"], result["withheld"]):
        return "--withhold"
    return "missed"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("root", type=lambda text: Path(text).resolve())
    parser.add_argument("paths", nargs="+", help="test files and folders, from the root")
    parser.add_argument("--program", nargs="+", default=[], help="from the root")
    parser.add_argument("--python", default="")
    parser.add_argument("--leave-out", nargs="+", default=[], help="patterns of files")
    parser.add_argument("--tests", type=int, default=60)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    os.environ["STEPSMITH_PROOFS"] = str(arguments.out / "proofs")
    results = []
    with copy_project(arguments.root) as copy:
        for file, test in candidates(arguments):
            kept = arguments.out / f"{Path(file).stem}.{test}.json"
            if not kept.exists():
                kept.write_text(json.dumps(measure(arguments, copy, file, test)))
            if (result := json.loads(kept.read_text()))["passes"]:
                results.append(result)
            if len(results) == arguments.tests:
                break
    report(results)


if __name__ == "__main__":
    main()
