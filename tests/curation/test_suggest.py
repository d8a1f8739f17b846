import pytest

from tests.eval.suite import write_lines

PROCEDURE = """\
# Commissioning

1. Connect to the rig
2. Print the report for Monday
3. Print the report for Tuesday
4. Print the report for Monday
5. Reboot the server
6. Open the inlet valve
"""


@pytest.fixture(autouse=True)
def procedure(tmp_path):
    (tmp_path / "new.md").write_text(PROCEDURE)


def test_known_steps_are_left_out_and_the_commonest_gap_comes_first(cli, kb):
    result = cli("kb", "suggest", "new.md", "-n", 2, "--json").json
    assert (result["steps"], result["badly_served"]) == (6, 4)
    report, reboot = result["suggestions"]
    assert (report["step"], report["serves"]) == ("Print the report for Monday", 3)
    assert report["similar"] == ["Print the report for Tuesday"]
    assert (reboot["step"], reboot["where"]) == ("Reboot the server", "new.md, step 5")


def test_other_values_make_no_new_step(cli, tmp_path):
    pair = {"step": 'Set "limits.cfg" to "max=0"', "code": 'write("limits.cfg", "max=0")'}
    cli("kb", "build", write_lines(tmp_path / "pairs.jsonl", [pair]))
    steps = ['Set "hosts" to "proxy 8080"', 'Greet "Zoë"', 'Greet "the night shift"', "Reboot"]
    (tmp_path / "todo").mkdir()
    (tmp_path / "todo/a.md").write_text("".join(f"1. {step}\n" for step in steps), "utf-8")
    listed = cli("kb", "suggest", "todo", "--json").json["suggestions"]
    assert [(each["step"], each["similar"]) for each in listed] == [
        (steps[1], [steps[2]]),
        ("Reboot", []),
    ]


def test_columns_are_named_as_for_generate(cli, tmp_path):
    (tmp_path / "cases.csv").write_text("Fall,Was\nV-1,Reboot the server\n")
    result = cli("kb", "suggest", "cases.csv", "--columns", "id=Fall,action=Was", "--json").json
    assert [each["step"] for each in result["suggestions"]] == ["Reboot the server"]


def test_without_a_knowledge_base(cli, tmp_path):
    outcome = cli("kb", "suggest", "new.md", "--json")
    assert (outcome.json["badly_served"], len(outcome.json["suggestions"])) == (6, 5)
    assert "no knowledge base" in outcome.err
    assert not (tmp_path / ".stepsmith").exists()


def test_with_an_emptied_knowledge_base(cli, kb):
    cli("kb", "remove", "suite")
    assert "6 of 6 steps have no close pair" in cli("kb", "suggest", "new.md").out
    assert cli("kb", "stats").out.startswith("0 pairs")


def test_nothing_to_suggest(cli, kb, tmp_path):
    (tmp_path / "known.md").write_text("1. Connect to the rig\n2. Wait for the pump\n")
    assert cli("kb", "suggest", "known.md", "--json").json["suggestions"] == []
