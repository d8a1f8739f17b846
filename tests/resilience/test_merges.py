"""Two branches' knowledge bases, merged by git itself."""

from pathlib import Path

import pytest

from tests.resilience.bench import CODE, GENERATE, committable, edit, git, steps, write_test


@pytest.fixture
def merge(bench, cli):
    """Runs each function on a branch of its own, and merges. Returns the files in conflict."""

    def run(ours, theirs):
        git("add", ".")
        git("commit", "--allow-empty", "-m", "Base")
        for name, change in (("theirs", theirs), ("ours", ours)):
            git("switch", "-c", name, "main")
            assert change().code == 0
            git("add", ".")
            git("commit", "-m", name)
        git("merge", "theirs", "--no-edit", check=False)
        return git("diff", "--name-only", "--diff-filter=U").stdout.split()

    return run


def settled(cli):
    assert cli("kb", "sync").code == cli("kb", "sync", "--check").code == 0
    return steps(cli)


def adding(cli, name):
    def change():
        write_test(f"{name}/test_it.py", f"Mine {name}")
        Path(f"{name}.csv").write_text(f"step,code\nImport {name},{name}()\n")
        return cli("kb", "add", name, f"{name}.csv", "--marker", name)

    return change


def test_both_add(merge, cli):
    assert merge(adding(cli, "ua"), adding(cli, "ub")) == [".stepsmith/kb.json"]
    assert "kb sync" in cli(*GENERATE).err
    assert settled(cli) == sorted([*CODE, "Import ua", "Import ub", "Mine ua", "Mine ub"])
    assert all(f'"{name}"' in Path(".stepsmith/kb.json").read_text() for name in ("ua", "ub"))


@pytest.mark.parametrize("then", [["status"], ["add", "."], ["commit", "-am", "With the conflict"]])
def test_one_removes_a_source_beside_the_one_that_the_other_adds(merge, cli, then):
    adding(cli, "ua")()
    assert merge(lambda: cli("kb", "remove", "ua"), adding(cli, "ub"))
    git(*then)
    assert settled(cli) == sorted([*CODE, "Import ua", "Import ub", "Mine ub"])


@pytest.mark.parametrize("removal", [["ua.csv"], ["--step", "Import ua"]])
def test_a_removed_pair_stays_removed_until_it_is_added_again(merge, cli, removal):
    def beside():
        Path("ub.csv").write_text("step,code\nImport ub,ub()\n")
        return cli("kb", "add", "ub.csv")

    adding(cli, "ua")()
    cli("kb", "remove", "ua")
    assert not merge(lambda: cli("kb", "remove", *removal), beside)
    assert "Import ua" in Path(".stepsmith/pairs.jsonl").read_text()
    assert "Import ua" not in steps(cli) and cli("kb", "sync", "--check").code == 1
    assert settled(cli) == sorted([*CODE, "Import ub"])
    assert "Import ua" not in Path(".stepsmith/pairs.jsonl").read_text()
    cli("kb", "add", "ua.csv")
    assert settled(cli) == sorted([*CODE, "Import ua", "Import ub"])


def test_a_removed_lesson_stays_removed(merge, cli):
    def learning(name):
        write_test(f"elsewhere/test_{name}.py", f"Learn {name}")
        return cli("kb", "learn", f"elsewhere/test_{name}.py")

    learning("a")
    merge(lambda: cli("kb", "remove", "elsewhere/test_a.py"), lambda: learning("b"))
    assert "Learn a" in Path(".stepsmith/pairs.jsonl").read_text()
    assert settled(cli) == sorted([*CODE, "Learn b"])


def test_one_removes_a_file_that_the_other_changes(merge, cli):
    def change():
        write_test("tests/test_empty.py", "Drain the tank", "Rest")
        return cli("kb", "sync")

    merge(lambda: cli("kb", "remove", "tests/test_empty.py"), change)
    assert settled(cli) == ['Open the valve "inlet"', "Pump 5 litres"]


def test_one_brings_a_file_back_as_the_other_removes_a_second(merge, cli):
    cli("kb", "remove", "tests/test_empty.py")
    assert merge(
        lambda: cli("kb", "add", "tests/test_empty.py"),
        lambda: cli("kb", "remove", "tests/test_fill.py"),
    )
    assert settled(cli) == ['Close the valve "inlet"', "Drain the tank"]


def test_both_change_one_mined_test(merge, cli):
    def changing(old, new):
        return lambda: edit("tests/test_fill.py", old, new) or cli("kb", "sync")

    assert not merge(changing("pump(5)", "pump(litres=5)"), changing('("inlet")', '(name="inlet")'))
    settled(cli)
    merged = committable()
    cli("kb", "build", "tests", "--framework", "benchkit.py", "--force")
    assert committable() == merged


def test_both_learn_one_test(merge, cli):
    def learning(code):
        return lambda: edit(test, "pump(7)", code) or cli("kb", "learn", test)

    test = "tests/test_case.py"
    cli(*GENERATE)
    assert merge(learning("pump(7.0)"), learning("pump(litres=7)")) == [test]
    git("restore", "--theirs", test)
    assert "kb learn" in cli("kb", "sync").err
    assert steps(cli).count("Pump 7 litres") == 2
    cli("kb", "learn", test)
    assert steps(cli).count("Pump 7 litres") == 1 and "litres=7" in cli("kb", "export").out


def test_a_checkout_with_windows_line_ends(bench, cli, monkeypatch):
    cli(*GENERATE)
    cli("kb", "learn", "tests/test_case.py")
    git("add", ".")
    git("commit", "-m", "Learn")
    git("clone", "--config", "core.autocrlf=true", ".", "../clone")
    monkeypatch.chdir("../clone")
    before = committable()
    assert b"\r\n" in before["tests/test_case.py"]
    for command in (("kb", "sync", "--check"), ("check", "tests"), GENERATE, ("kb", "sync")):
        assert cli(*command).code == 0
    assert committable() == before
