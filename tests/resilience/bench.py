"""Files, processes and a provider's bill, for the tests of faults."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

from tests.llm.servers import prompt_of

GENERATE = ("generate", "case.json", "--out", "tests/test_case.py")
ONE_CALL = ("--without", "audit")
CODE = {
    "Pump 5 litres": "bench.pump(5)",
    'Open the valve "inlet"': 'bench.open("inlet")',
    'Close the valve "inlet"': 'bench.close("inlet")',
    "Drain the tank": "bench.drain()",
}
# No known step answers these, so each takes a model.
CHORES = [f"{verb} the {thing}" for verb in ("Polish", "Paint") for thing in ("rail", "hatch")]


def write_test(path, *steps):
    body = "".join(
        f"    with step({step!r}):\n        {CODE.get(step, f'bench.note({step!r})')}\n"
        for step in steps
    )
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    source = f"from benchkit import step\n\n\ndef test_it(bench):\n{body}"
    Path(path).write_text(source, encoding="utf-8")


def write_procedures(path, *cases, first=1):
    listed = [
        {"id": f"TC-{number}", "title": f"Case {number}", "steps": [{"action": s} for s in steps]}
        for number, steps in enumerate(cases, first)
    ]
    Path(path).write_text(json.dumps({"procedures": listed}))


def edit(path, old, new):
    content = Path(path).read_bytes()
    assert old.encode() in content
    Path(path).write_bytes(content.replace(old.encode(), new.encode()))


def steps(cli):
    exported = cli("kb", "export")
    assert exported.code == 0, exported.err
    return sorted(json.loads(line)["step"] for line in exported.out.splitlines())


def git(*arguments, home=None, check=True):
    settings = ("user.name=test", "user.email=test@example.org", "maintenance.auto=false")
    return subprocess.run(
        ["git", *(part for each in settings for part in ("-c", each)), *arguments],
        cwd=home,
        env={**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"},
        capture_output=True,
        encoding="utf-8",
        check=check,
    )


def committable():
    """What `git add .` would take."""
    names = git("ls-files", "-z", "--cached", "--others", "--exclude-standard").stdout
    paths = map(Path, names.split("\0"))
    return {path.as_posix(): path.read_bytes() for path in paths if path.is_file()}


def leftovers():
    return list(Path().rglob("*.tmp"))


def start(*arguments, environment=None, **options):
    """The command line, in a process of its own."""
    return subprocess.Popen(
        [sys.executable, "-m", "stepsmith", *arguments],
        env=os.environ | (environment or {}),
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
    )


def finish(process):
    """Its exit code, and all that it printed."""
    try:
        said = b"".join(filter(None, process.communicate(timeout=120)))
    finally:
        process.kill()
    assert b"Traceback" not in said and b"Exception ignored" not in said, said
    return process.returncode, said


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def note(body):
    """A scripted answer to a request for a whole test, for its audit, or for one step."""
    prompt = prompt_of(body)
    if "## The test\n" in prompt:
        return "[]"
    if "the markers to use" not in prompt:
        return f"bench.note({prompt.split()[-1]!r})"
    markers = re.findall(
        r"with step\((.*)\):", prompt.split("the markers to use")[1].split("##")[0]
    )
    if only := re.search(r"holding only step (\d)", prompt):
        markers = [markers[int(only[1]) - 1]]
    body = "".join(f"    with step({text}):\n        bench.note({text})\n" for text in markers)
    return f"from benchkit import step\n\n\ndef test_it(bench):\n{body}"


class Meter:
    """As a server's answer: serves `allowance` calls and bills them, then has its `fault`."""

    def __init__(self, answer, allowance=float("inf"), fault=None):
        self.answer, self.allowance, self.fault = answer, allowance, fault
        self.billed = []
        self._lock = threading.Lock()

    def __call__(self, body):
        with self._lock:
            if self.allowance <= 0:
                return self.fault
            self.allowance -= 1
            self.billed.append(json.dumps(body))
        return self.answer(body)

    @property
    def billed_twice(self):
        return len(self.billed) - len(set(self.billed))
