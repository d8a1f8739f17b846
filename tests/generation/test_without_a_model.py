"""The main job on the example, against real git."""

import ast
import json
from pathlib import Path

import pytest


def test_the_release_procedure_passes_and_notices_a_faulty_git(git, monkeypatch):
    steps = git.generate(Path("procedures/release.md").read_text())
    assert git.outcome.code == 0
    assert {step["status"] for step in steps} == {"reused", "adapted"}
    assert git.pytest().returncode == 0
    faulty = git.write("faulty", '#!/bin/sh\n[ "$1" = tag ] && exit 0\nexec git "$@"\n')
    faulty.chmod(0o755)
    monkeypatch.setenv("GITKIT_GIT", str(faulty.resolve()))
    assert "1 failed" in git.pytest().stdout


@pytest.mark.parametrize(
    "step",
    [
        "Verify that the stash is not empty",
        "Drop the oldest stash",
        "Water the plants",
        'Make sure "Sample" does not appear in "README.md"',
    ],
)
def test_a_look_alike_is_unresolved_and_fails_with_its_text(git, step):
    (result,) = git.generate([step])
    assert (git.outcome.code, result["status"]) == (1, "unresolved")
    assert result["problems"]
    assert f"NotImplementedError: Unresolved step: {step}" in git.pytest().stdout


def test_clean_up_runs_after_an_unresolved_step_and_after_failed_clean_up(git):
    git.generate(
        """
        # Tidy
        ## Steps
        1. Water the plants
        ## Clean-up
        2. Delete the branch "absent"
        3. Write "tidied" to "proof.txt"
        """
    )
    assert git.pytest("test_new.py", "--basetemp=ran").returncode == 1
    assert Path("ran/test_tidy0/project/proof.txt").read_text().strip() == "tidied"


def test_a_step_needs_the_variable_that_it_reads(git):
    (step,) = git.generate(["Verify that HEAD is the noted commit"])
    assert step["problems"] == ["`noted` is not defined"]


def test_expected_results_become_assertions(git):
    steps = git.generate(Path("procedures/conflict.md").read_text())
    assert steps[1]["code"].splitlines() == [
        'repo.switch("proxy", create=True)',
        'assert repo.current_branch() == "proxy"',
    ]
    assert git.pytest().returncode == 0


def test_a_gherkin_then_is_one_verification(git):
    git.write(
        "a.feature",
        "Feature: F\nScenario: S\nWhen I make 2 commits\nThen the history has 3 commits",
    )
    outcome = git.cli("generate", "a.feature", "--model", "none", "--json")
    codes = [step["code"] for step in outcome.json["procedures"][0]["steps"]]
    assert codes == ["make_commits(repo, 2)", "assert repo.commit_count() == 3"]


def test_repeated_steps_become_a_loop(git):
    steps = git.generate(
        [
            'Append the line "x" to "README.md"',
            'Stage everything and commit it as "More"',
            "Repeat steps 1 to 2 three times",
            "Verify that the history has 5 commits",
        ]
    )
    assert steps[2]["code"].startswith("for _ in range(3):")
    assert git.pytest().returncode == 0


@pytest.mark.parametrize("step", ["Repeat step 1 with another name", "Repeat steps 1 to 9"])
def test_other_references_to_steps_are_unresolved(git, step):
    assert git.generate(["Stash the changes", step])[1]["status"] == "unresolved"


def test_parameter_rows_become_a_parametrized_test(git):
    steps = [
        "Make ${Count} commits",
        'Create a branch "${repo}"',
        'Verify that the branch "${repo}" exists',
    ]
    procedure = {
        "id": "P-1",
        "title": "Rows",
        "steps": [{"label": str(n), "action": text} for n, text in enumerate(steps, 1)],
        "parameters": [{"Count": "1", "repo": "a"}, {"Count": "2", "repo": "b"}],
    }
    git.write("rows.json", json.dumps({"procedures": [procedure]}))
    assert git.cli("generate", "rows.json", "--model", "none", "--out", "test_new.py").code == 0
    assert "2 passed" in git.pytest().stdout


def test_text_that_looks_like_code_stays_text(git):
    hostile = '"""); import os; os.system("x") # {text} \\ \x0c \u2028 end'
    procedure = {
        "id": "",
        "title": hostile,
        "preconditions": [hostile],
        "steps": [{"label": "1", "action": f"{hostile}\nmore"}],
    }
    git.write("odd.json", json.dumps({"procedures": [procedure]}))
    assert git.cli("generate", "odd.json", "--model", "none", "--out", "test_new.py").code == 1
    tree = ast.parse(Path("test_new.py").read_text(encoding="utf-8"))
    called = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    assert called == {"step", "NotImplementedError"}


def test_a_file_outside_the_project_still_finds_its_framework_and_fixtures(git, tmp_path_factory):
    out = tmp_path_factory.mktemp("else where") / "test_far.py"
    git.generate(['Push "main" to origin', "Verify that origin has 1 commit"], out=out)
    assert "borrows fixtures" in git.test["notes"][0]
    assert "1 passed" in git.pytest(str(out), f"--rootdir={out.parent}").stdout


def test_nearest_copies_and_says_so(git):
    (step,) = git.generate(["Make 7 commits"], "--recipe", "nearest")
    assert step["code"] == "make_commits(repo, 3)"
    assert "different step" in step["problems"][0]


def test_a_threshold_can_leave_a_step_with_nothing(git):
    (step,) = git.generate(["Water the plants"], "--threshold", "0.9")
    assert (step["status"], step["code"]) == ("unresolved", "")


def test_confidence_is_a_gate_only_on_request(git):
    assert git.generate(["Make 7 commits"])[0]["status"] == "adapted"
    assert "not calibrated" in git.outcome.err
    assert git.generate(["Make 7 commits"], "--min-confidence", "1")[0]["status"] == "unresolved"


def test_without_adapting_new_values_are_not_passed_off_as_done(git):
    assert git.generate(["Make 7 commits"], "--without", "adapting")[0]["status"] == "unresolved"


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["absent.md"], "does not exist"),
        (["conftest.py"], "conftest.py"),
        (["--kb", "nowhere"], "nowhere"),
        (["--model", "gpt"], "does not name a model"),
        (["--recipe", "best"], "nearest, paper or full"),
        (["--recipe", "paper", "--model", "none"], "needs a model"),
        (["--without", "luck"], "no part"),
        (["-k", "0"], "1 or more"),
        (["--like", "test_absent"], "no such test"),
        (["--embedder", "other/model"], "uses the embedder"),
        (["--out", "tests/test_staging.py"], "--force"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(git, arguments, says):
    before = {path: path.read_bytes() for path in Path().rglob("*.py")}
    document = ["procedures/release.md"] if arguments[0].startswith("-") else []
    outcome = git.cli("generate", *document, *arguments)
    assert (outcome.code, outcome.out) == (2, "")
    assert says in outcome.err
    assert before == {path: path.read_bytes() for path in Path().rglob("*.py")}
