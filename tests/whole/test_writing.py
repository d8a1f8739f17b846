import json
from pathlib import Path

import pytest

from tests.llm.servers import chat_completion
from tests.whole.conftest import block

STEPS = [
    'Create a branch "wip"',
    'Rename the branch "wip" to "topic"',
    'Verify that the branch "topic" exists',
]
CODES = [
    'repo.create_branch("wip")',
    'repo.rename_branch("wip", "topic")',
    'assert "topic" in repo.branches()',
]


def git_test(steps=STEPS, codes=CODES, after=""):
    body = "".join(
        f"    with step({text!r}):\n        {code}\n"
        for text, code in zip(steps, codes, strict=True)
    )
    return block(f"from gitkit import step\n\n\ndef test_whatever(repo):\n{body}", after)


def test_one_request_gives_a_test_that_runs_and_checks_clean(git, write):
    steps = write(STEPS, [git_test(after="ASSUMED: the repository has one commit")])
    assert [(s["status"], s["code"]) for s in steps] == [("generated", code) for code in CODES]
    assert write.test["assumptions"] == ["the repository has one commit"]
    assert "assumed: the repository has one commit" in write.outcome.err
    assert (len(write.asked), write.outcome.code) == (1, 0)
    assert git.pytest("tests/test_new.py").returncode == 0
    assert git.cli("check", "tests/test_new.py").code == 0
    write(STEPS, ["never asked"])
    assert (write.asked, write.test["change"]) == ([], "unchanged")
    assert write.test["assumptions"] == ["the repository has one commit"]


def test_a_small_api_is_shown_whole_in_text_that_every_brief_shares(write):
    write(STEPS, [git_test()])
    first = write.asked[0]
    write(["Water the plants"], ["no"], out="tests/test_other.py")
    assert first[0] == write.asked[0][0]
    assert "def rename_branch(" in first[0]
    assert "def repo(workspace" in first[1]


def test_a_procedure_of_known_steps_needs_no_model(write):
    write([STEPS[0], 'Verify that the branch "wip" exists'], ["never asked"])
    assert (write.statuses, write.asked) == (["adapted"] * 2, [])


def test_known_steps_do_not_settle_a_test_that_drives_its_own_script(git, write):
    git.write("tests/new.py", "print('another application')\n")
    git.build("tests", "--framework", "gitkit", "--force")
    write([STEPS[0], 'Verify that the branch "wip" exists'], ["I cannot."])
    assert "another application" in write.asked[0][1]


@pytest.mark.parametrize(
    ("reply", "unresolved"),
    [
        (git_test(STEPS[:2], CODES[:2]), [2]),
        (git_test([*STEPS, "Tidy"], [*CODES, "repo.clean()"]), [0]),
        (
            git_test([f"{STEPS[0]} and {STEPS[1]}", STEPS[2]], ["; ".join(CODES[:2]), CODES[2]]),
            [0, 1],
        ),
        (git_test([STEPS[2], *STEPS[:2]], [CODES[2], *CODES[:2]]), [2]),
        (git_test(codes=[CODES[0], "pass", CODES[2]]), [1]),
        (git_test(codes=[*CODES[:2], "assert True"]), [2]),
        (git_test(codes=[*CODES[:2], "assert True  # stepsmith-ignore"]), [2]),
        (git_test(codes=[*CODES[:2], "pass  # Met by: repo"]), [2]),
        (git_test(codes=[CODES[0], "pass  # Met by: magic", CODES[2]]), [1]),
        (git_test(codes=[CODES[0], "repo.invented()", CODES[2]]), [1]),
        (git_test(codes=[CODES[0], 'raise NotImplementedError("a cable")', CODES[2]]), [1]),
        (chat_completion(git_test(), finish="length"), [0, 1, 2]),
        (block("def test_it(repo:\n    pass"), [0, 1, 2]),
        ("I cannot help.", [0, 1, 2]),
    ],
)
def test_a_faulty_reply_never_passes_as_done(git, write, reply, unresolved):
    write(STEPS, [reply])
    assert [n for n, status in enumerate(write.statuses) if status == "unresolved"] == unresolved
    assert write.outcome.code == 1
    assert "Unresolved step" in git.pytest("tests/test_new.py").stdout
    assert [write.source.index(f"step({text!r})") for text in STEPS] == sorted(
        write.source.index(f"step({text!r})") for text in STEPS
    )


def test_a_model_that_writes_no_whole_test_is_pointed_to_stepwise(write):
    write(STEPS, [block(CODES[0])])
    assert write.statuses == ["unresolved"] * 3
    assert "--stepwise" in write.test["notes"][0]


def test_a_fault_goes_back_once(write):
    write(STEPS, [git_test(STEPS[:2], CODES[:2]), git_test()])
    assert write.statuses == ["generated"] * 3
    assert "Step 3: the reply has no marker" in write.asked[1][-1]


def test_a_repair_cannot_weaken_an_assertion(write):
    strict = [CODES[0], "repo.invented()", 'assert repo.branches() == ["main", "topic"]']
    write(STEPS, [git_test(codes=strict), git_test(codes=[*CODES[:2], "assert repo.branches()"])])
    assert write.statuses == ["generated", "generated", "unresolved"]


def test_a_file_that_got_no_usable_reply_is_written_anew(git, write):
    write(STEPS, ["I cannot help."])
    write(STEPS, [git_test()], "--seed", "1")
    assert "Write the whole file" in write.asked[0][1]
    assert git.pytest("tests/test_new.py").returncode == 0


def test_clean_up_is_moved_to_where_it_always_runs(write):
    steps = [*STEPS, 'Clean up: delete the branch "topic"']
    write(steps, [git_test(steps, [*CODES, 'repo.delete_branch("topic")'])])
    assert write.statuses == ["generated"] * 4
    assert write.source.index("finally:") < write.source.index("repo.delete_branch")


def test_a_file_outside_the_suite_runs_there(git, write, tmp_path_factory):
    out = tmp_path_factory.mktemp("elsewhere") / "test_new.py"
    write(STEPS, [git_test()], out=out)
    assert write.statuses == ["generated"] * 3
    assert git.pytest("--rootdir", str(out.parent), str(out)).returncode == 0


BOIL = ["Fill the kettle with 1 litre", "Boil it", "Verify that the water is at 100 degrees"]
BOILING = """
    import unittest

    from kitchen import Kettle

    LITRES = 1


    class BoilingTest(unittest.TestCase):
        def setUp(self):
            self.kettle = Kettle()

        def test_boiling(self):
            # Fill the kettle with
            # 1 litre
            self.kettle.fill(LITRES)
            # 2. Boil it.
            self.kettle.boil()
            # Step 9: a remark
            # Step 3: Verify that the water is at 100 degrees
            self.assertEqual(self.kettle.degrees, 100)
"""


def test_a_suite_with_no_markers_gets_step_comments(kitchen):
    kitchen(BOIL, [block(BOILING)])
    assert kitchen.statuses == ["generated"] * 3
    assert all(f"# Step {n}: {text}\n" in kitchen.source for n, text in enumerate(BOIL, 1))
    assert "Step 9" not in kitchen.source
    brief = kitchen.asked[0][1]
    assert all(part in brief for part in ("def setUp", "def brim", "import Kettle", "def boil"))
    assert kitchen.team.pytest("tests/test_new.py").returncode == 0
    assert kitchen.team.cli("check", "tests/test_new.py").code == 0


def test_look_ups_are_bounded_and_read_only_what_was_named(kitchen):
    asking = "LOOK UP: descale\nLOOK UP: payroll.py\nSEARCH: salaries\nLOOK UP: ../payroll.py"
    kitchen(BOIL, [asking], "--without", "signatures")
    assert "citric acid" in kitchen.asked[1][-1]
    assert "unnamed" not in json.dumps(kitchen.asked)
    assert (len(kitchen.asked), kitchen.statuses) == (4, ["unresolved"] * 3)


def test_a_dry_run_lists_what_would_be_quoted(kitchen):
    kitchen.team.write("new.md", "1. Boil the kettle\n")
    outcome = kitchen.team.cli("generate", "new.md", "--model=batch:b", "--dry-run", "--json")
    assert (outcome.json["calls"], outcome.json["quoted"]) == (
        1,
        ["kitchen.py", "tests/test_old.py"],
    )


def test_a_precondition_is_established_met_or_unresolved(kitchen):
    document = "# New\n\nPreconditions:\n\n- A new kettle\n\nSteps:\n\n" + "".join(
        f"{n}. {text}\n" for n, text in enumerate(BOIL, 1)
    )
    assert kitchen(document, [block(BOILING)])[0]["status"] == "unresolved"
    met = "# Precondition: A new kettle\n            pass  # Met by: setUp\n            # Fill the"
    kitchen(document, [block(BOILING.replace("# Fill the", met))], "--force", "--seed", "1")
    assert kitchen.statuses == ["generated"] * 4


def test_tests_that_share_a_file_keep_their_own_names(kitchen):
    other = BOILING.replace("LITRES = 1", "LITRES = 2").replace("1 litre", "2 litres")
    other = other.replace("self.kettle.boil()", "self.kettle.boil(); assert LITRES == 2")
    document = "".join(
        f"# TC-{n}: Boiling\n\n1. Fill the kettle with {amount}\n2. {BOIL[1]}\n3. {BOIL[2]}\n\n"
        for n, amount in ((1, "1 litre"), (2, "2 litres"))
    )
    kitchen(document, [lambda asked: block(other if "2 litres" in asked[1] else BOILING)])
    assert kitchen.outcome.code == 0
    assert "2 passed" in kitchen.team.pytest("tests/test_new.py").stdout
    assert kitchen.team.cli("check", "tests/test_new.py").code == 0


def test_rows_are_never_shown_and_each_starts_fresh(kitchen):
    rows = [{"litres": "1", "note": "sesame"}, {"litres": "3", "note": "tahini"}]
    steps = ["Fill the kettle with ${litres} litres", "Verify that it holds ${litres} litres"]
    reply = BOILING[: BOILING.index("            # Fill the")] + (
        f"            # {steps[0]}\n            self.kettle.fill(int(litres))\n"
        f"            # {steps[1]}\n            self.assertEqual(self.kettle.litres, int(litres))\n"
    )
    kitchen(json.dumps({"title": "Rows", "steps": steps, "parameters": rows}), [block(reply)])
    assert "2 passed" in kitchen.team.pytest("tests/test_new.py").stdout
    seen = [kitchen.asked, kitchen.audited]
    assert kitchen.team.cli("kb", "learn", "tests/test_new.py").code == 0
    more = {"title": "Rows", "steps": [*steps, "Boil it"], "parameters": rows}
    kitchen(
        json.dumps(more), [block("def test_rows(self):\n    # Boil it\n    self.kettle.boil()")]
    )
    assert kitchen.statuses[2] == "generated"
    seen += [kitchen.asked, kitchen.audited]
    kitchen(BOIL, [block(BOILING)], out="tests/test_other.py")
    assert "sesame" not in json.dumps([*seen, kitchen.asked])


def test_the_audit_ties_claims_to_lines_and_sends_a_gap_back(kitchen):
    steps = [*BOIL[:2], "Verify that the water is at 100 degrees and none has gone"]
    half = BOILING.replace("100 degrees", "100 degrees and none has gone")
    whole = f"{half}            self.assertEqual(self.kettle.litres, 1)\n"

    def audit(asked):
        def line(code):
            return next((int(x.split()[0]) for x in asked[1].split("\n") if code in x), None)

        claims = {"at 100 degrees": line(".degrees, 100"), "none has gone": line(".litres, 1")}
        return json.dumps([{"step": 3, "claim": text, "line": n} for text, n in claims.items()])

    last = kitchen(steps, [block(half)], audits=[audit])[2]
    assert (last["status"], last["problems"]) == ("unresolved", ['nothing checks "none has gone"'])
    last = kitchen(steps, [block(half), block(whole)], "--force", "--seed=1", audits=[audit])[2]
    assert last["status"] == "generated"
    assert last["claims"][1] == {
        "text": "none has gone",
        "assertion": "self.assertEqual(self.kettle.litres, 1)",
    }


def test_an_audit_that_cannot_be_read_is_a_doubt(kitchen):
    kitchen(BOIL, [block(BOILING)], audits=["Looks fine to me."])
    assert kitchen.outcome.code == 0
    assert "audit could not be read" in kitchen.test["notes"][0]
    kitchen(BOIL, [block(BOILING)], "--force", "--without", "audit", "--seed=1")
    assert kitchen.audited == []


def test_a_batch_serves_every_procedure_in_one_round(git):
    git.write("new.md", "".join(f"# TC-{n}: Water\n\n1. Water plant {n}\n\n" for n in range(3)))
    command = ("generate", "new.md", "--model", "batch:batch", "--out", "tests")
    assert git.cli(*command).code == 3
    first = Path("batch/requests.jsonl").read_text()
    assert git.cli(*command).code == 3
    assert (first.count("\n"), Path("batch/requests.jsonl").read_text()) == (3, first)


def test_an_agent_gets_the_brief_that_the_model_does(kitchen):
    kitchen(BOIL, [block(BOILING)])
    printed = kitchen.team.cli("brief", "new.md", "--out", "tests/test_new.py").out
    assert kitchen.asked[0][1].partition("## Your task")[0] in printed
    kitchen.team.write("two.md", "# TC-1: A\n\n1. Boil\n\n# TC-2: B\n\n1. Pour\n")
    assert '"TC-1", "TC-2"' in kitchen.team.cli("brief", "two.md").err
    assert "Step 1: Pour" in kitchen.team.cli("brief", "two.md", "--case", "TC-2").out


def test_the_script_that_a_test_drives_is_quoted_whole(kitchen):
    kitchen.team.write(
        "tests/urn.py", "def test_element():\n    pass\n\n\nprint('the urn is hot')\n"
    )
    kitchen.team.write("new.md", "1. Heat the urn\n")
    kitchen.team.build("tests", "--force")
    brief = kitchen.team.cli("brief", "new.md", "--out", "tests/urn_test.py").out
    assert "print('the urn is hot')" in brief
