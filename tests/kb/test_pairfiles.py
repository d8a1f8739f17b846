import csv
import io
import json
import zipfile
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepsmith import tables
from stepsmith.errors import InputError
from stepsmith.kb.pairfiles import read_pair_file

PAIRS = [("Open the café, then wait", 'import time\nif x:\n    f("a;b", 1)'), ("Stop", "stop()")]
OBJECTS = [{"step": step, "code": code} for step, code in PAIRS]


def read(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(pair.step, pair.code) for pair in read_pair_file(Path(name))]


def delimited(rows, delimiter=","):
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter).writerows(rows)
    return stream.getvalue()


def workbook(rows, merge=None):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    if merge:
        book.active.merge_cells(merge)
    book.save(stream)
    return stream.getvalue()


TABLE = [("step", "code"), *PAIRS]
TITLED = [("Our pairs; v2",), (), ("Test Step:", " CODE"), PAIRS[0], (), ("", ""), PAIRS[1]]
FORMS = {
    "plain.csv": delimited(TABLE),
    "semicolon.csv": delimited(TABLE, ";").encode("cp1252"),
    "declared.csv": "sep=^\r\n" + delimited(TABLE, "^"),
    "unicode.tsv": delimited(TABLE, "\t").encode("utf-16"),
    "marked.CSV": delimited(TABLE).encode("utf-8-sig"),
    "titled.csv": delimited(TITLED),
    "numbered.csv": delimited([("Step", "Action", "Code"), (1, *PAIRS[0]), (2, *PAIRS[1])]),
    "titled.xlsx": workbook(TITLED),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, OBJECTS)),
    "list.json": json.dumps(OBJECTS, indent=2),
    "wrapped.json": json.dumps({"tags": ["x"], "pairs": OBJECTS}),
    "split.json": json.dumps({"tags": [], "train": OBJECTS[:1], "test": OBJECTS[1:]}),
    "keys.jsonl": "\n".join(json.dumps({"Step": s, "Code": c.split("\n")}) for s, c in PAIRS),
}


@pytest.mark.parametrize("name", FORMS)
def test_files_as_people_save_them(name):
    assert read(name, FORMS[name]) == PAIRS


BAD = {
    "a.csv": ('step,code\nA,"a()\nb()"\nB,\n', 'a.csv, line 4: "code" is empty'),
    "b.csv": ("step,notes\nA,a()\n", 'no "code" column'),
    "c.csv": ("step,code\nA,f(1, 2)\n", "line 2: it has more fields"),
    "d.csv": ('step,code\nA,"a()\nB,b()\n', "line 2: a quoted field"),
    "e.csv": ('step,code\n"Go" screen,a()\n', "line 2: a quoted field"),
    "e.tsv": ('step\tcode\n"Go" screen\ta()\n', "line 2: a quoted field"),
    "f.csv": ("", "holds no pairs"),
    "g.csv": (bytes(range(256)), "binary"),
    "a.jsonl": ('{"step": "A", "code": "a"}\n{"step": "B"}', 'line 2: "code" is missing'),
    "b.jsonl": ('{"step": "A", "code": "a"}\n{"step": "B\n{}', "line 2: not valid JSON"),
    "c.jsonl": ('{"step": "A", "code": "a", "needs": [1]}', 'line 1: "needs" must'),
    "d.jsonl": ('{"step": "A", "code": "a"}\n{"step": "B", "slots": []}', 'line 2: "code" is miss'),
    "a.json": ('[\n{"step": "A", "code": "a"},\n{"step": "B", "code": 3}]', 'line 3: "code" must'),
    "b.json": ('{"format": 2, "pairs": []}', "Upgrade"),
    "c.json": ("[1]", "a pair must look like"),
    "a.xlsx": (workbook([(), ("step", "code"), (None, "a()")]), 'Sheet row 3: "step" is empty'),
    "b.xlsx": (workbook(TABLE)[:900], "not a workbook"),
}


@pytest.mark.parametrize("name", BAD)
def test_errors_name_the_place_and_the_cause(name):
    with pytest.raises(InputError, match=BAD[name][1]):
        read(name, BAD[name][0])


def test_merged_cells_apply_to_each_row():
    content = workbook([("step", "code"), ("Halt", "stop()"), ("Stop", None)], merge="B2:B3")
    assert read("a.xlsx", content) == [("Halt", "stop()"), ("Stop", "stop()")]


def test_big_fields_and_indented_code():
    big = f"x = '{'a' * 200_000}'"
    rows = [("step", "code"), ("A", big), ("B", "    a()\n    b()\n")]
    assert read("a.csv", delimited(rows)) == [("A", big), ("B", "a()\nb()")]


def test_pasted_code_is_repaired_only_where_it_does_not_parse():
    codes = ["```python\na()\n```", "if\xa0x:\n\xa0\xa0a()", "a('1\xa0kg')"]
    rows = [("step", "code"), *(("Do\xa0it", code) for code in codes)]
    expected = ["a()", "if x:\n  a()", codes[2]]
    assert read("a.csv", delimited(rows)) == [("Do it", code) for code in expected]


def test_file_and_test_columns_give_places():
    read("a.csv", "Test,File,step,code\nt,x\\a.py,A,a()\nt,x\\a.py,B,b()\n")
    places = [(pair.file, pair.test, pair.position) for pair in read_pair_file(Path("a.csv"))]
    assert places == [("x/a.py", "t", 0), ("x/a.py", "t", 1)]


def test_workbooks_that_would_fill_the_memory_are_refused(monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD100000"] = "step", "stray"
    book.save("far.xlsx")
    with pytest.raises(InputError, match="100,000 rows by 16,384 columns"):
        read_pair_file(Path("far.xlsx"))
    monkeypatch.setattr(tables, "MAX_UNPACKED_BYTES", 2**20)
    with zipfile.ZipFile("big.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 2**21)
    with pytest.raises(InputError, match="unpacks to 2 MiB"):
        read_pair_file(Path("big.xlsx"))


CELLS = st.text('ab ,;|\t"\né', max_size=8).map(lambda text: f"x{text}")


@given(rows=st.lists(st.tuples(CELLS, CELLS), max_size=5), delimiter=st.sampled_from(",;|\t"))
def test_any_table_reads_back(rows, delimiter):
    rows = [("step", "code"), *rows]
    Path("a.csv").write_bytes(delimited(rows, delimiter).encode())
    [sheet] = tables.read_sheets(Path("a.csv"), lambda cells: cells == ("step", "code"))
    assert [row.cells for row in sheet.rows] == rows
