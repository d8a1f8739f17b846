import json
from pathlib import Path

import pytest

TEXT = '# V-1: Prix\n\n1. Set "£5"\n   Expected: It shows\n2. Cleanup: Reset\n\n## Notes\nSlow\n'


@pytest.fixture
def sample():
    path = Path("prix.md")
    path.write_text(TEXT, encoding="utf-8")
    return path


def test_shows_the_steps_and_notes_the_rest(cli, sample):
    outcome = cli("steps", sample)
    assert outcome.code == 0
    assert (
        outcome.out == 'V-1: Prix\n  1. Set "£5"\n     Expected: It shows\n  2. [cleanup] Reset\n'
    )
    assert outcome.err == "note: line 7: left out a section: Notes: Slow\n1 procedure, 2 steps\n"


def test_json_output_is_an_input(cli, sample):
    first = cli("steps", sample, "--json")
    (case,) = first.json["procedures"]
    assert (case["id"], case["title"], case["steps"][0]["expected"]) == ("V-1", "Prix", "It shows")
    Path("prix.json").write_text(first.out)
    assert cli("steps", "prix.json", "--json").out == first.out


def test_json_written_by_hand(cli):
    Path("a.json").write_text(
        '{"procedures": [{"id": 7, "steps": '
        '["A", {"label": 1.10, "action": "B", "expected": null, "expect": "x"}]}]}'
    )
    result = cli("steps", "a.json", "--json").json
    assert [step["label"] for step in result["procedures"][0]["steps"]] == ["1", "1.10"]
    assert result["notes"] == [
        'procedure 1, step 2: left out "expect" (did you mean "expected"?): "x"'
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r", "  \n"])
def test_files_as_people_save_them(cli, sample, encoding, line_end):
    clean = cli("steps", sample, "--json").json
    sample.write_bytes(TEXT.replace("\n", line_end).encode(encoding))
    assert cli("steps", sample, "--json").json == clean


def test_a_named_encoding(cli):
    Path("a.txt").write_bytes("1. Открыть".encode("cp1251"))
    assert "1. Открыть" in cli("steps", "a.txt", "--encoding", "cp1251").out


def stored(step):
    return json.dumps({"procedures": [{"steps": [step]}]}).encode()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.md", None, "does not exist"),
        ("a.docx", None, "does not exist"),
        ("a.md", b" \n", "is empty"),
        ("a.md", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary file"),
        ("a.md", b"# Title\n\nJust prose.\n", "has no steps"),
        ("a.md", b"## Preconditions\n1. Power\n## Steps\n", "has no steps"),
        ("a.docx", b"PK", "Save it as .docx"),
        ("a.json", b'{"procedures": [', "not valid JSON"),
        ("a.json", b"[1]", "holds no procedures"),
        ("a.json", b'{"procedures": []}', "has no steps"),
        ("a.json", b'{"procedures": 3}', "must be a list"),
        ("a.json", b'{"format": 2, "procedures": []}', "Upgrade Stepsmith"),
        ("a.json", stored({"label": "1"}), 'step 1 has no "action"'),
        ("a.json", stored({"action": ["A"]}), "must be text"),
        ("a.json", stored({"action": "A", "phase": "end"}), "setup, test or cleanup"),
    ],
)
def test_bad_input(cli, name, content, message):
    if content is not None:
        Path(name).write_bytes(content)
    outcome = cli("steps", name)
    assert (outcome.code, outcome.out) == (2, "")
    assert outcome.err.startswith(f"error: {name}")
    assert message in outcome.err


def test_an_input_cannot_steer_the_terminal(cli, tmp_path):
    entry = {"input": "a\x1b[2Jb\u202e é", "expected_behavior": "blocked", "validated": True}
    (tmp_path / "handoff.json").write_text(json.dumps([entry]))
    assert r"input=a\x1b[2Jb\u202e é," in cli("steps", "handoff.json").out
