"""No output replaces an input, or a file of another kind, without --force."""

from pathlib import Path

import pytest

THEIRS = "id,step\n1,Open the door\n"
TEST = "def test_door():\n    # Step 1: Open the door\n    assert len('door') == 4\n"
SELECT = "faults select kills.csv"
MATRIX = "faults run --source door.py --tests tests"
GENERATE = "generate door.md --model none"


@pytest.fixture(autouse=True)
def project(isolated, monkeypatch):
    monkeypatch.setenv("STEPSMITH_EMBEDDER", "none")
    Path("tests").mkdir()
    Path("tests/test_door.py").write_text(TEST)
    Path("door.py").write_text("WIDTH = 4\n")
    Path("door.md").write_text("# Door\n\n1. Open the door\n")
    Path("kills.csv").write_text("test,fault\na,f1\nb,f2\n")
    Path("cat.toml").write_text(
        'seeds = ["a"]\ntarget = "python:door:send"\n[taxonomy]\nemail = "An address."\n'
    )


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("check tests --trace proc.csv", "proc.csv"),
        ("check tests --junit proc.xml", "proc.xml"),
        ("check tests --junit Makefile", "Makefile"),
        (f"{GENERATE} --report proc.html", "proc.html"),
        ("eval --out pairs.jsonl", "pairs.jsonl"),
        ("ablate --preset k --out notes", "notes/results.csv"),
        ("cat cat.toml --out mine.json", "mine.json"),
        ("cat cat.toml --report notes", "notes/categories.csv"),
        ("cat cat.toml --report notes", "notes/report.json"),
        ("cat cat.toml --cache .", ".gitignore"),
        (f"{MATRIX} --out mine.json", "mine.json"),
        (f"{SELECT} --out mine.json", "mine.json"),
        (f"{SELECT} --out suite.json", "suite.args"),
        (f"{SELECT} --plot wiring.svg", "wiring.svg"),
        ("models save .", "models.json"),
        ("models save .", ".gitattributes"),
        ("kb build tests --kb data", "data/shapes.jsonl"),
        ("kb build tests --kb data", "data/kb.json"),
    ],
)
def test_a_file_of_another_kind_stays(cli, command, file):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(THEIRS)
    before = set(Path().rglob("*"))
    outcome = cli(*command.split())
    assert outcome.code == 2
    assert "would replace" in outcome.err
    assert "--force" in outcome.err
    assert Path(file).read_text() == THEIRS
    assert set(Path().rglob("*")) == before


@pytest.mark.parametrize(
    "command",
    [
        "check tests --trace out.csv",
        "check tests --junit out.xml",
        f"{GENERATE} --report out.html",
        f"{SELECT} --out out.json",
        *(f"{SELECT} --plot out.{ending}" for ending in ("png", "svg", "pdf")),
    ],
)
def test_force_replaces_it_and_an_earlier_output_needs_none(cli, command):
    cli("kb", "build", "tests")
    out = Path(command.split()[-1])
    out.write_text(THEIRS)
    assert cli(*command.split(), "--force").code in (0, 1)
    assert out.read_bytes() != THEIRS.encode()
    assert cli(*command.split()).code in (0, 1)


def test_an_input_of_the_right_kind_stays_under_any_name(cli):
    saved = '{"format": 1, "settings": {}}\n{"prediction": "a", "reference": "a"}\n'
    Path("run.jsonl").write_text(saved)
    Path("link.jsonl").hardlink_to("run.jsonl")
    outcome = cli("eval", "--against", "run.jsonl", "--out", "link.jsonl")
    assert (outcome.code, "this command reads" in outcome.err) == (2, True)
    assert Path("run.jsonl").read_text() == saved


@pytest.mark.parametrize(
    "command", ["check tests --junit x --trace ./x", f"{GENERATE} --out x.py --report x.py"]
)
def test_two_outputs_do_not_share_a_file(cli, command):
    outcome = cli(*command.split(), "--force")
    assert (outcome.code, "both write" in outcome.err) == (2, True)
