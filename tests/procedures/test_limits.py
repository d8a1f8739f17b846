"""Files that are too large, damaged or built to expand, and folders of files."""

import zipfile
from pathlib import Path

import pytest

from stepsmith.errors import InputError
from stepsmith.procedures import documents_in, limits, read_document

ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
CALLS = "".join(
    f"- {{id: c{n}, steps: [{', '.join([f'{{testCaseKey: c{n + 1}}}'] * 9)}]}}\n" for n in range(12)
)
REFUSED = {
    "entities.xml": ('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "declares XML entities"),
    "deep.xml": ("<a>" * 200 + "</a>" * 200, "levels of nesting than the limit of 100"),
    "open.xml": ("<a><b></a>", "not valid XML: mismatched tag: line 1"),
    "other.xml": ("<a><b>c</b></a>", "holds no procedures"),
    "deep.json": ("[" * 200 + "]" * 200, "levels of nesting"),
    "deeper.json": ("[" * 100_000, "levels of nesting"),
    "twice.json": ('{"steps": ["A"], "steps": ["B"]}', '"steps" twice'),
    "line.jsonl": ('{"step": "A"}\n{"step": }', "line 2"),
    "deep.yaml": ("[" * 150 + "]" * 150, "nesting"),
    "aliases.yaml": (ALIASES, "with its aliases written out"),
    "cycle.yaml": ("steps: &a [*a]", "inside itself"),
    "twice.yaml": ("steps: [A]\nsteps: [B]", '"steps" twice'),
    "bad.yaml": ("steps:\n  - a: b: c", "not valid YAML: line 2"),
    "calls.yaml": (CALLS, "more steps than the limit"),
    "rows.yaml": (
        "steps: [A]\nparameters:\n" + "".join(f"  p{n}: [1, 2]\n" for n in range(40)),
        "parameter rows than the limit",
    ),
    "outline.feature": (
        "Feature:\nScenario:\n" + "* a\n" * 400 + "Examples:\n" + "|a|\n" * 400,
        "more steps than the limit",
    ),
    "lines.md": ("1. a\n" * (limits.LINES + 1), "more lines than the limit"),
    "cut.docx": ("PK\x03\x04cut", "is damaged"),
    "cut.xlsx": ("PK\x03\x04cut", "not a workbook"),
    "cut.pdf": ("%PDF-1.4 cut", "damaged PDF"),
    "old.doc": ("x", r"Save it as \.docx"),
    "~$open.xlsx": ("x", "lock file"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals(read, name):
    text, message = REFUSED[name]
    with pytest.raises(InputError, match=message):
        read(text, name)


def test_a_yaml_tag_builds_nothing(read):
    document = read("steps: [A]\nowner: !!python/object/apply:os.mkdir [made]", "a.yaml")
    assert not Path("made").exists()
    assert document.notes == ('the document: left out "owner": made',)


def test_a_word_file_that_unpacks_too_far():
    with zipfile.ZipFile("a.docx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/document.xml", b" " * (limits.WORD_XML_BYTES + 1))
    with pytest.raises(InputError, match="unpacked text than the limit"):
        read_document("a.docx")


def test_folders():
    for name in ("b.docx", "a/z.CSV", "a.md", "~$b.docx", ".git/c.md", "d.png", "none/e.py"):
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).touch()
    found = documents_in(["in/b.docx", "in", "in/~$b.docx", "gone.md"])
    assert [path.as_posix() for path in found] == ["in/b.docx", "in/a/z.CSV", "in/a.md", "gone.md"]
    with pytest.raises(InputError, match="holds no documents"):
        documents_in(["in/none"])


def test_a_handoff_keeps_its_inputs_byte_for_byte(cli):
    Path("h.json").write_text(
        '[{"input": " a\\r\\n\\u200b\\u00a0e\\u0301 ", "expected_behavior": "blocked", '
        '"validation_status": "pending"}]'
    )
    assert "--unvalidated" in cli("steps", "h.json").err
    first = cli("steps", "h.json", "--unvalidated", "--json")
    assert first.json["procedures"][0]["parameters"][0]["input"] == " a\r\n\u200b\xa0e\u0301 "
    Path("again.json").write_text(first.out)
    assert cli("steps", "again.json", "--json").out == first.out
