"""`generate --run`. Scripted replies test the plumbing, not what any model can do."""

from pathlib import Path

import pytest

from tests.llm.servers import OpenAIServer

STEPS = ['Create a branch "wip"', 'Give the branch "wip" the new name "topic"']
GOOD = 'repo.rename_branch("wip", "topic")'
# No check can see this fault without running it.
BROKEN = 'repo.rename_branch("wip", "topic" + 1)'


@pytest.fixture
def run(git, monkeypatch):
    def generate(steps, replies, *flags):
        queue = list(replies)
        with OpenAIServer(lambda body: queue.pop(0) if queue[1:] else queue[0]) as server:
            server.use(monkeypatch)
            steps = git.generate(steps, "--run", "--stepwise", *flags, model="openai:scripted")
            generate.prompts = server.prompts
        return steps

    return generate


def test_an_error_in_the_tests_own_code_is_repaired(git, run):
    steps = run(STEPS, [BROKEN, GOOD])
    assert (steps[1]["code"], git.test["run"], git.outcome.code) == (GOOD, "passed", 0)
    assert "TypeError" in run.prompts[1]
    assert not Path(".pytest_cache").exists()


def test_code_that_keeps_breaking_is_unresolved(git, run):
    steps = run(STEPS, [BROKEN])
    assert (steps[1]["status"], git.test["run"]) == ("unresolved", "unresolved")
    assert "TypeError" in steps[1]["problems"][0]
    assert len(run.prompts) == 2


def test_a_failed_assertion_is_reported_and_stays(git, run):
    steps = run([STEPS[0], 'Verify that the branch "topic" exists'], ["assert True"])
    assert (git.test["run"], git.outcome.code, run.prompts) == ("failed", 1, [])
    assert "may be a real bug" in steps[1]["problems"][0]
    assert '"topic" in repo.branches()' in git.source


def test_a_test_that_hangs_is_ended(git, run):
    run(STEPS, [f"{GOOD}\nwhile repo:\n    pass"], "--test-timeout", "4")
    assert git.outcome.code == 1
    assert git.test["run"] not in ("passed", "unresolved")


def test_an_output_outside_the_project_is_refused_before_any_work(git, tmp_path_factory):
    git.write("new.md", '1. Create a branch "wip"\n')
    out = tmp_path_factory.mktemp("elsewhere") / "test_new.py"
    outcome = git.cli("generate", "new.md", "--model", "none", "--run", "--out", out)
    assert (outcome.code, out.exists()) == (2, False)
    assert "inside the project" in outcome.err
