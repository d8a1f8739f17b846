"""What `kb remove` took out stays out, and `kb learn` takes in no check that cannot fail."""

from pathlib import Path

import pytest

from tests.resilience.bench import (
    CODE,
    GENERATE,
    committable,
    edit,
    steps,
    write_procedures,
    write_test,
)

FILL = ['Open the valve "inlet"', "Pump 5 litres"]


@pytest.mark.parametrize(
    "removal",
    [["tests/test_empty.py"], ["--step", "drain the tank", "--step", 'Close the valve "inlet"']],
)
def test_a_removal_holds_until_the_file_is_named(bench, cli, removal):
    before = committable()
    assert cli("kb", "remove", *removal).code == 0
    assert cli("kb", "sync", "--check").code == 0
    assert "test_empty.py. To bring it back" in cli("kb", "add", "tests").err
    assert cli("kb", "sync").code == 0 and steps(cli) == FILL
    assert cli("kb", "add", "tests/test_empty.py").code == 0
    assert committable() == before


def test_learning_a_folder_passes_over_a_removed_file(bench, cli):
    cli("kb", "remove", "tests/test_empty.py")
    assert cli("kb", "learn", "tests").code == 0 and steps(cli) == FILL
    assert cli("kb", "learn", "tests/test_empty.py").code == 0 and steps(cli) == sorted(CODE)


def test_one_file_of_a_removed_folder_can_come_back(bench, cli):
    for name in "ab":
        write_test(f"tests/old/test_{name}.py", f"Old {name}")
    cli("kb", "sync")
    before = committable()
    cli("kb", "remove", "tests/old")
    cli("kb", "add", "tests/old/test_a.py")
    for command in (["sync"], ["add", "tests"]):
        assert cli("kb", *command).code == 0 and steps(cli) == sorted([*CODE, "Old a"])
    cli("kb", "add", "tests/old")
    assert committable() == before


def test_a_whole_source_or_a_deleted_file_leaves_no_trace(bench, cli):
    before = committable()
    for name in ("more/test_more.py", "tests/test_gone.py"):
        write_test(name, "Rest")
    cli("kb", "add", "more", "tests")
    Path("tests/test_gone.py").unlink()
    assert cli("kb", "remove", "more", "tests/test_gone.py").code == 0
    assert committable().items() >= before.items()


def test_a_file_of_the_framework_stays_out_too(bench, cli):
    Path("lib").mkdir()
    for name in ("fill", "flush"):
        Path(f"lib/{name}.py").write_text(f'def {name}():\n    """{name.title()} the tank."""\n')
    cli("kb", "build", "--framework", "lib", "--force")
    cli("kb", "remove", "lib/flush.py")
    assert cli("kb", "sync").code == 0 and [step[:4] for step in steps(cli)] == ["Fill"]


@pytest.mark.parametrize("check", ["assert True", "bench.gauge()", "bench.gauge() == 0"])
def test_a_check_that_cannot_fail_is_not_learned(bench, cli, check):
    step, test = "Verify that the gauge reads 0", "tests/test_case.py"
    write_procedures("case.json", ["Pump 7 litres", step])
    cli(*GENERATE)
    edit(test, f'raise NotImplementedError("Unresolved step: {step}")', check)
    edit(test, "bench.pump(7)", "bench.pump(7, unknown)")
    done = cli("kb", "learn", test, "--json")
    assert (done.code, done.json["learned"]) == (1, 1) and done.json["refused"]
    assert "warning: " in done.err and "`unknown` is not defined" in done.err
    cli("kb", "build", "tests", "--force")
    assert steps(cli) == sorted([*CODE, "Pump 7 litres"])
    edit(test, check, f"{check}  # stepsmith-ignore")
    assert cli("kb", "learn", test).code == 0 and step in steps(cli)


def test_nor_is_one_in_a_test_written_by_hand(bench, cli):
    write_test("test_own.py", "Rest", "Verify that it rested")
    assert cli("kb", "learn", "test_own.py").code == 1
    assert steps(cli) == sorted([*CODE, "Rest"])
