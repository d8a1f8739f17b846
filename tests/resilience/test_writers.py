"""Two writers at once: commands, people and git."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from stepsmith.files import write_atomic
from tests.llm.servers import OpenAIServer
from tests.resilience.bench import (
    CHORES,
    GENERATE,
    ONE_CALL,
    edit,
    finish,
    leftovers,
    note,
    start,
    steps,
    write_procedures,
    write_test,
)

TEST = Path("tests/test_case.py")


def test_guarded_writes_lose_no_update(tmp_path):
    path = tmp_path / "list"
    path.write_text("")

    def append(letter):
        def guard():
            if path.read_text() != seen:
                raise InterruptedByRival

        while True:
            with suppress(InterruptedByRival, PermissionError):
                seen = path.read_text()
                return write_atomic(path, seen + letter, guard=guard)

    class InterruptedByRival(Exception):
        pass

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, "abcdefgh" * 5))
    assert sorted(path.read_text()) == sorted("abcdefgh" * 5) and not leftovers()


def test_two_runs_with_one_output_and_a_third_that_changes_the_pairs(bench, cli, monkeypatch):
    write_procedures("case.json", ["Drain the tank"], ["Drain the tank"])
    cli(*GENERATE)
    edit(TEST, "import step", "import step  # mine")
    write_test("more/test_more.py", "Wait a while")
    both = threading.Barrier(2, timeout=120)
    with OpenAIServer(lambda body: [both.wait(), note(body)][1]) as server:
        server.use(monkeypatch)
        commands = []
        for number in (1, 2):
            write_procedures(f"{number}.json", ["Drain the tank", CHORES[number]], first=number)
            flags = ("--out", TEST, "--model", "openai:any", *ONE_CALL)
            commands.append(("generate", f"{number}.json", *flags))
        processes = [start(*command) for command in commands]
        assert cli("kb", "remove", "--step", 'Close the valve "inlet"').code == 0
        outcomes = [finish(process) for process in processes]
        assert sorted(code for code, _ in outcomes) == [0, 2]
        for command, (code, said) in zip(commands, outcomes, strict=True):
            if code:
                assert b"changed while" in said and cli(*command).code == 0
    assert all(text in TEST.read_text() for text in ("# mine", CHORES[1], CHORES[2]))
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("command", "path", "old", "new"),
    [
        (GENERATE, TEST, "drain()", "drain()  # mine"),
        ((*GENERATE, "--force"), TEST, "drain()", "drain()  # mine"),
        (("kb", "learn", TEST), TEST, "drain()", "drain()  # mine"),
        (("kb", "add", "more"), ".stepsmith/pairs.jsonl", "pump(5)", "pump(5)  # mine"),
        (("kb", "sync"), ".stepsmith/kb.json", '"markers": []', '"markers": [], "mine": 1'),
    ],
)
def test_an_edit_that_is_saved_at_the_last_moment(bench, cli, monkeypatch, command, path, old, new):
    cli(*GENERATE)
    write_procedures("case.json", ["Pump 8 litres", "Drain the tank"])
    write_test("more/test_more.py", "Wait a while")
    write_test("tests/test_new.py", "Rest")
    edits = [(path, old, new)]
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: edits and edit(*edits.pop()))
        stopped = cli(*command)
    assert stopped.code in (2, 3) and "changed while" in stopped.err
    assert new in Path(path).read_text()
    assert cli(*command).code == 0 and "Drain the tank" in steps(cli)
    assert "mine" in Path(path).read_text() or "--force" in command


@pytest.mark.skipif(sys.platform == "win32", reason="it has no named pipes among its files")
def test_a_pipe_is_written_to_and_not_replaced(bench, cli):
    os.mkfifo("pipe")
    reading = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert cli("check", "tests", "--junit", "pipe").code == 0
    assert os.read(reading, 5) == b"<?xml" and Path("pipe").is_fifo()
    os.close(reading)


def test_a_write_waits_for_a_reader_that_windows_lets_block_it(tmp_path, monkeypatch):
    path, refusals, replace = tmp_path / "file", [PermissionError(13, "in use")] * 2, Path.replace

    def replace_once_free(partial, target):
        if refusals:
            raise refusals.pop()
        return replace(partial, target)

    path.write_text("old")
    if sys.platform == "win32":
        threading.Timer(0.05, path.open("rb").close).start()
    else:
        monkeypatch.setattr(sys, "platform", "win32")
        monkeypatch.setattr(Path, "replace", replace_once_free)
    write_atomic(path, "new")
    assert path.read_text() == "new"
