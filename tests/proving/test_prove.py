"""`stepsmith prove`: mutants, withheld actions, tests that misbehave, and what is stored."""

from pathlib import Path

import pytest

from stepsmith.proving import StoredProofs, prove_source
from tests.proving.kiln_project import IMPORTS, heating, make_project

SOUND = heating("heat", "assert kiln.read() == 500")


def verdicts(result):
    return {t["test"]: [step["verdict"] for step in t["steps"]] for t in result.json["tests"]}


def evidence(step):
    return {each["kind"]: each["detail"] for each in step["evidence"]}


def contents(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def test_it_prints_each_verdict_and_exits_1_for_a_vacuous_step(cli, tmp_path):
    make_project(tmp_path, SOUND + heating("idle", "assert answer == answer"))
    result = cli("prove", "tests")
    assert result.code == 1
    assert result.out.splitlines() == [
        "tests/test_kiln.py::test_heat",
        "  proven    2. Verify that the kiln is at 500 degrees",
        "            With `500` changed to `501`, the test fails here.",
        "tests/test_kiln.py::test_idle",
        "  vacuous   2. Verify that the kiln is at 500 degrees",
        "            `assert answer == answer` compares a value with itself.",
        "2 verifying steps in 2 tests: 1 proven, 0 unproven, 1 vacuous.",
    ]
    assert cli("prove", "tests/test_kiln.py::test_heat").code == 0


def test_a_mutant_of_the_action_is_named_and_a_stale_value_notices_none(cli, tmp_path):
    stale = heating("stale", "assert early == 20", before="early = kiln.read()")
    make_project(tmp_path, SOUND + stale)
    result = cli("prove", "tests", "--program", "kiln", "--json")
    assert verdicts(result) == {"test_heat": ["proven"], "test_stale": ["unproven"]}
    assert evidence(result.json["tests"][0]["steps"][0])["mutant"] == (
        "With `self.degrees = degrees` removed (kiln/__init__.py, line 14), the test fails here."
    )


def test_actions_are_withheld_only_on_request(cli, tmp_path):
    unchanged = heating("unchanged", "assert kiln.listener is None", "Verify that no one listens")
    by_result = heating("result", "assert answer == 'ok'")
    make_project(tmp_path, SOUND + unchanged + by_result)
    assert "withheld" not in cli("prove", "tests", "--json").out
    result = cli("prove", "tests", "--withhold", "--json")
    heat, same, crashed = (test["steps"][0] for test in result.json["tests"])
    assert evidence(heat)["withheld"] == "Without step 1, the test fails here."
    assert same["verdict"] == "unproven" and "passes without step 1" in same["reason"]
    # Without the action there is no `answer`, and a NameError is no evidence.
    assert crashed["verdict"] == "proven" and "withheld" not in evidence(crashed)
    assert result.code == 0


def test_no_action_follows_a_failed_check(cli, tmp_path, tmp_path_factory):
    log = tmp_path_factory.mktemp("rig") / "log"
    make_project(
        tmp_path,
        f"""
        def test_door(kiln):
            # Heat the kiln
            kiln.heat(500)
            # Verify that the door is locked
            assert kiln.locked
            # Light the burner
            open({str(log)!r}, "a").write(f"{{kiln.locked}} ")
            # Verify that it is hot
            assert kiln.is_hot()
        """,
    )
    cli("prove", "tests", "--withhold", "--program", "kiln")
    assert set(log.read_text().split()) == {"True"}


def test_every_kind_of_marker_and_of_test(cli, tmp_path):
    path = make_project(
        tmp_path,
        """
        class TestKiln(unittest.TestCase):
            def test_comments(self):
                # GIVEN a kiln
                kiln = Kiln()
                # WHEN it is heated
                kiln.heat(200)
                # THEN it is locked
                self.assertTrue(kiln.locked)
                # THEN it is logged
                with self.subTest("log"):
                    self.assertEqual(kiln.log, ["heated to 200"])

        class TestHeir(TestKiln):
            pass

        @pytest.mark.parametrize("degrees", [50, 500])
        def test_rows(kiln, degrees):
            # Heat the kiln
            kiln.heat(degrees)
            # Verify that a hot kiln is locked
            if degrees > 100:
                assert kiln.locked

        @pytest.mark.parametrize("degrees, wanted", [(50, 50)])
        def test_its_own_table(kiln, degrees, wanted):
            kiln.heat(degrees)
            assert degrees == wanted

        def test_without_steps(kiln):
            '''A kiln starts cold.'''
            assert kiln.read() == 20

        def test_through_a_coroutine(kiln):
            import asyncio

            async def fire():
                assert kiln.heat(500) == "ok"

            asyncio.run(fire())

        def test_without_checks(kiln):
            print(kiln)

        def test_read_before_the_wait(kiln):
            # Heat the kiln
            answer = kiln.heat(500)
            # Verify that it is hot
            seen = kiln.read()
            assert seen == 500
            # Wait for it to cool
            time.sleep(0)
            # Verify that it is still hot
            assert seen == 500
            # Verify that the heating was accepted
            assert answer == "ok"

        def test_with_an_action_lost(kiln):
            # Cool the kiln
            pass
            # Verify that it is cold
            assert kiln.read() == 20
        """,
    )
    calls = 'def test_calls(kiln):\n    step("Heat. Expected: it is hot")\n    kiln.heat(300)\n'
    lost = '    step("Cool it")\n    step("Verify that it is locked")\n    assert kiln.locked\n'
    calls += f"    assert kiln.is_hot()\n{lost}"
    path.with_name("test_calls.py").write_text(f"{IMPORTS}\n{calls}")
    result = cli("prove", "tests", "--json")
    assert verdicts(result) == {
        "test_calls": ["proven", "unproven"],
        "TestKiln.test_comments": ["proven", "proven"],
        "test_rows": ["proven"],
        "test_its_own_table": ["vacuous"],
        "test_without_steps": ["proven"],
        "test_through_a_coroutine": ["proven"],
        "test_without_checks": ["vacuous"],
        "test_read_before_the_wait": ["proven", "unproven", "proven"],
        "test_with_an_action_lost": ["unproven"],
    }
    assert result.json["tests"][4]["steps"][0]["text"] == "A kiln starts cold."
    assert verdicts(cli("prove", f"{path}::test_rows[50]", "--json")) == {"test_rows": ["vacuous"]}


def test_tests_that_misbehave_end_clearly_and_leave_the_project_alone(
    cli, tmp_path, tmp_path_factory
):
    count = tmp_path_factory.mktemp("outside") / "count"
    flaky = f"f = open({str(count)!r}, 'a')\nf.write('x')\nf.flush()\nassert f.tell() % 2"
    tests = {
        "red": "assert kiln.read() == 1",
        "flaky": flaky,
        "hangs": "time.sleep(600)\nassert kiln.locked",
        "exits": "os._exit(7)",
        "escapes": f"open({str(tmp_path / 'kit.py')!r}, 'a').write('#')",
        "skipped": "pytest.skip('no rig')",
        "writes": "os.remove('kit.py')\nopen('new.txt', 'x')\nassert kiln.locked",
    }
    make_project(tmp_path, "".join(heating(name, code) for name, code in tests.items()))
    before = contents(tmp_path)
    hang = cli("prove", "tests/test_kiln.py::test_hangs", "--budget", "0.5", "--json")
    assert (hang.code, hang.json["tests"][0]["status"]) == (1, "timeout")
    del tests["hangs"]
    result = cli("prove", *(f"tests/test_kiln.py::test_{name}" for name in tests), "--json")
    red, _, exits, escapes, *_ = result.json["tests"]
    statuses = [test["status"] for test in result.json["tests"]]
    assert statuses == ["red", "flaky", "red", "red", "skipped", "green"]
    assert "tests/test_kiln.py, line 18: AssertionError" in red["reason"]
    assert "status 7" in exits["reason"]
    assert "kit.py in the project itself" in escapes["reason"]
    assert list(verdicts(result).values()) == [["unproven"]] * 5 + [["proven"]]
    assert (result.code, contents(tmp_path)) == (1, before)


def test_runs_are_repeated_only_when_the_test_or_the_program_changed(cli, tmp_path):
    path = make_project(tmp_path, heating("heat", "assert kiln.read() == int(open('hot').read())"))
    Path("hot").write_text("500")

    def runs():
        return cli("prove", "tests/test_kiln.py::test_heat", "--json").json["tests"][0]["runs"]

    assert runs() > 0
    path.write_text(path.read_text().replace("def test_heat", "def test_a(): pass\ndef test_heat"))
    Path("report.csv").write_text("It is not read.")
    assert runs() == 0
    (step,) = StoredProofs().of(path)["test_heat"].steps
    assert "Verify that" in path.read_text().split("\n")[step.line - 1]
    for file, old, new in (("kiln/__init__.py", "900", "950"), ("hot", "500", "0500")):
        Path(file).write_text(Path(file).read_text().replace(old, new))
        assert StoredProofs().of(path) == {}
        assert runs() > 0
    path.write_text(path.read_text().replace("==", ">="))
    assert StoredProofs().of(path) == {}


def test_a_spent_budget_resumes(cli, tmp_path, monkeypatch):
    make_project(tmp_path, SOUND)
    clock = iter(range(0, 10**6, 100))
    with monkeypatch.context() as patch:
        # Each run seems to take 100 seconds.
        patch.setattr("stepsmith.proving.trials.monotonic", lambda: next(clock))
        first = cli("prove", "tests", "--budget", "200", "--json")
    assert (first.code, verdicts(first)) == (3, {"test_heat": ["unproven"]})
    assert "budget" in first.json["tests"][0]["steps"][0]["reason"]
    second = cli("prove", "tests", "--json")
    assert (second.code, verdicts(second)) == (0, {"test_heat": ["proven"]})
    assert [result.json["tests"][0]["runs"] for result in (first, second)] == [2, 2]


def test_text_that_is_not_yet_written(tmp_path):
    path = make_project(tmp_path).with_name("test_new.py")
    source = f"{IMPORTS}\n{SOUND}"
    (proof,) = prove_source(path, source)
    assert [step.verdict for step in proof.steps] == ["proven"]
    assert not path.exists()
    path.write_text(source)
    assert StoredProofs().of(path)["test_heat"].steps == proof.steps


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tests/none.py"], "does not exist"),
        (["pytest.ini"], "not a Python file"),
        (["kiln"], "holds no test files"),
        (["kit.py"], "finds no test"),
        (["tests/test_kiln.py::test_cool"], "has no test test_cool. It has: test_heat"),
        (["tests", "--budget", "0"], "must be above 0"),
        (["tests", "--program", "none"], "does not exist"),
        (["tests", "--python", "none"], "not a Python interpreter"),
    ],
)
def test_bad_input_is_named(cli, tmp_path, arguments, message):
    make_project(tmp_path, SOUND)
    result = cli("prove", *arguments)
    assert result.code == 2 and message in result.err
