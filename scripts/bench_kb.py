"""Times the knowledge base: python scripts/bench_kb.py CHECKOUT [--pairs 100000]

Each figure is a whole command in a new process, except the two that say "loaded".
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from stepsmith.kb import KnowledgeBase


def run(label: str, *arguments: object, repeats: int = 1) -> None:
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        command = [sys.executable, "-m", "stepsmith", "kb", *map(str, arguments)]
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"{label} failed")
        runs.append((time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss))
    wall, cpu, memory = sorted(runs)[repeats // 2]
    print(f"{label}: {wall:.2f} s ({cpu:.2f} s of CPU), {memory / 1024:.0f} MiB", flush=True)


def time_loaded(kb: KnowledgeBase) -> None:
    queries = [f"{pair.step} once more {n}" for n, pair in enumerate(islice(cycle(kb.pairs), 1100))]
    kb.search("warm up")
    singles = []
    for query in queries[:100]:
        start = time.perf_counter()
        kb.search(query)
        singles.append(time.perf_counter() - start)
    print(f"one search, loaded: {statistics.median(singles) * 1000:.1f} ms")
    start = time.perf_counter()
    kb.search_many(queries[100:])
    print(f"1,000 searches in a batch, loaded: {time.perf_counter() - start:.2f} s", flush=True)


def grow(kb: KnowledgeBase, size: int) -> None:
    """Repeat the suite under other file names, so its share of distinct steps stays the same."""
    originals = kb.pairs
    with kb.edit() as contents:
        contents.add(
            replace(pair, step=f"{pair.step} {copy}", file=f"copy{copy}/{pair.file}")
            for number, pair in enumerate(islice(cycle(originals), max(0, size - len(kb))))
            for copy in [number // len(originals)]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--pairs", type=int, help="grow the knowledge base to this size")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, ten = Path(scratch, "kb"), Path(scratch, "ten.jsonl")
        run("build", "build", options.checkout, "--kb", folder)
        if options.pairs:
            # In a process of its own: a child's peak memory starts at its parent's.
            if (child := os.fork()) == 0:
                grow(KnowledgeBase.open(folder), options.pairs)
                os._exit(0)
            os.waitpid(child, 0)
        run("cold search", "search", "Start the service and check it", "--kb", folder, repeats=5)
        pairs = ({"step": f"Open valve {n}", "code": f"valve({n}).open()"} for n in range(10))
        ten.write_text("\n".join(map(json.dumps, pairs)))
        run("add 10 pairs", "add", ten, "--kb", folder)
        kb = KnowledgeBase.open(folder)
        print(f"{len(kb):,} pairs, {len({pair.step for pair in kb.pairs}):,} distinct steps")
        time_loaded(kb)


if __name__ == "__main__":
    main()
