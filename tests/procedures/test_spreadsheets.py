"""CSV files and workbooks: the layouts of rows, and the tools that export them."""

import csv
import io
from pathlib import Path

import openpyxl
import pytest
import xlwt
from openpyxl.comments import Comment
from openpyxl.styles import Font

from stepsmith.errors import InputError
from stepsmith.procedures import read_document

TWO_CASES = ["T1|In: 1 Open -> Opened; 2 Fill -> Full", "T2|Out: 1 Drain -> Empty"]
ROWS = [
    ["ID", "Title", "Step", "Action", "Expected Result"],
    ["T1", "In", 1, "Open", "Opened"],
    ["", "", 2, "Fill", "Full"],
    ["T2", "Out", 1, "Drain", "Empty"],
]


def as_csv(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


def workbook(sheets, change=lambda sheet: None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(sheet)
    book.save("cases.xlsx")
    return read_document("cases.xlsx")


LAYOUTS = {
    "key on the first row": as_csv(ROWS),
    "key repeated": "Id,Name,Test Step #,Test Step Description,Test Step Expected Result\n"
    "T1,In,1,Open,Opened\nT1,In,2,Fill,Full\nT2,Out,1,Drain,Empty",
    "sorted by step": "ID,Title,Step,Action,Expected\n"
    "T1,In,1,Open,Opened\nT2,Out,1,Drain,Empty\nT1,In,2,Fill,Full",
    "azure": "ID,Work Item Type,Title,Test Step,Step Action,Step Expected,State\n"
    "T1,Test Case,In,,,,Design\n,,,1,Open,Opened,\n,,,2,Fill,Full,\n"
    "T2,Test Case,Out,,,,Design\n,,,1,Drain,Empty,",
    "packed": 'Test ID,Test Scenario,Test Steps,Expected Results,Result\nT1,In,"1. Open\n2) Fill",'
    '"1. Opened\n2. Full",Pass\nT2,Out,Drain,Empty,Fail',
    "packed in one line": "ID,Title,Steps,Expected\n"
    "T1,In,1. Open  2. Fill,1. Opened  2. Full\nT2,Out,1. Drain,1. Empty",
    "packed as html": "ID,Title,Steps,Expected\n"
    "T1,In,<ol><li>Open</li><li><b>Fill</b></li></ol>,<ol><li>Opened<li>Full</ol>\n"
    "T2,Out,<p>Drain</p>,<p>Empty</p>",
    "xray": "TCID;Test Summary;Component;Component;Action;Data;Result\n"
    "T1;In;a;b;*Open*;;Opened\nT1;;;;Fill;N/A;Full\nT2;Out;;;Drain;;Empty",
    "zephyr squad": "issuekey,Summary,TestStep,Test Data,Test Result,Description\n"
    "T1,In,Open,,Opened,Why\n,,Fill,,Full,\nT2,Out,Drain,,Empty,",
    "zephyr scale": "Key,Name,Test Script (Step-by-Step) - Step,"
    "Test Script (Step-by-Step) - Expected Result,Test Script (Plain Text)\n"
    "T1,In,Open<br>,Opened,\n,,<strong>Fill</strong>,Full,\nT2,Out,,Empty,Drain",
    "testrail on separate rows": "ID,Title,Steps,Steps (Expected Result),Steps (Step)\n"
    "T1,In,,Opened,Open\n,,,Full,Fill\nT2,Out,,Empty,Drain",
    "testrail on one row": "sep=;\nID;Title;Expected Result;Steps;Steps;Steps (Expected Result);"
    'Steps (Step)\nT1;In;;"Open\nExpected Result:\nOpened\nFill\nExpected Result:\nFull";;'
    '"Opened\nFull";"Open\nFill"\nT2;Out;Empty;;Drain;;',
    "testrail with numbers": "ID,Title,Steps,Steps (Expected Result),Steps (Step)\n"
    'T1,In,,"1. Opened\n2. Full","1. Open\n2. Fill"\nT2,Out,,1. Empty,1. Drain',
    "testrail run": "ID,Case ID,Title,Steps (Expected Result),Steps (Step)\n"
    "R8,T1,In,Opened,Open\n,,,Full,Fill\nR9,T2,Out,Empty,Drain",
    "qase": as_csv(
        [
            ["v2.id", "title", "steps_actions", "steps_result", "steps_data", "suite"],
            ["", "", "", "", "", "Tank"],
            ["T1", "In", '1. "Open"\n2. "Fill"\n', '1. "Opened"\n2. "Full"', '1. ""\n2. ""'],
            ["T2", "Out", '1. "Drain"', '1. "Empty"', ""],
        ]
    ),
    "banners": "Step,Action,Expected\nT1: In,,\n1,Open,Opened\n2,Fill,Full\n3,,\n"
    "T2: Out,,\n1,Drain,Empty",
    "forms": "Test ID,T1,Author,QA\nTitle,In,,\n"
    "Step,Action,Expected,\n1,Open,Opened,\n2,Fill,Full,\n"
    "Test ID,T2,,\nTitle,Out,,\nStep,Action,Expected,\n1,Drain,Empty,",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(read, brief, layout):
    assert brief(read(LAYOUTS[layout], "cases.csv")) == TWO_CASES


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_as_spreadsheets_save_them(brief, delimiter, encoding):
    header = ["", *(f" {name.upper()} " for name in ROWS[0])]
    body = [["", *row] for row in ROWS[1:]]
    rows = [["Test cases, £ edition"], [], header, body[0], [""] * 6, header, *body[1:]]
    Path("a.csv").write_bytes(as_csv(rows, delimiter).replace("\n", "\r\n").encode(encoding))
    assert brief(read_document("a.csv")) == TWO_CASES


def test_every_kind_of_workbook(brief):
    assert brief(workbook({"Cover": [["Exported"], ["1. Read me"]], "Cases": ROWS})) == TWO_CASES
    book = xlwt.Workbook()
    sheet = book.add_sheet("Cases")
    for number, row in enumerate(ROWS):
        for column, value in enumerate(row):
            sheet.write(number, column, value)
    book.save("old.xls")
    assert brief(read_document("old.xls")) == TWO_CASES
    Path("unicode.txt").write_text(as_csv(ROWS, "\t"), encoding="utf-16")
    assert brief(read_document("unicode.txt")) == TWO_CASES


def test_a_sheet_for_each_case(brief):
    head = [
        ["Pre-Conditions: Power is on\nPost-Conditions:"],
        ["Steps", "Description", "Test Result"],
    ]
    document = workbook(
        {
            "TC-1 In": [*head, ["Step 1", "Open", "Pass"], ["Step 2"], ["", "", "", "Tester:"]],
            "Out": [*head, ["Step 1", "Drain"], ["Clean-up"], ["Step 1", "Wipe"]],
        }
    )
    assert brief(document) == ["TC-1|In: 1 Open", "|Out: 1 Drain; 1 (cleanup) Wipe"]
    assert document.procedures[0].preconditions == ("Power is on",)
    assert document.procedures[1].steps[0].where == "Out row 3"


def test_what_formatting_says(brief):
    def change(sheet):
        sheet["C2"].number_format = "0%"
        sheet["C3"].number_format = '0.0 "V"'
        sheet["B4"].font = Font(strike=True)
        sheet.merge_cells("D2:D3")

    rows = [
        [1.8, "Dim", 0.5, "Lit"],
        [1.9, "Feed", 5],
        ["", "Smash"],
        [1.1, "Log_x000D_\nit", 0.1 + 0.2],
    ]
    document = workbook({"Sheet1": [["Step", "Action", "Data", "Expected"], *rows]}, change)
    assert brief(document) == ["|cases: 1.8 Dim [50%]; 1.9 Feed [5.0 V] -> Lit; 1.10 Log\nit [0.3]"]
    assert document.notes == ("Sheet1 row 4: left out struck-out text: Smash",)


def test_a_hidden_sheet_is_reported():
    document = workbook(
        {"New": ROWS[:3], "Old": ROWS}, lambda s: setattr(s, "sheet_state", "hidden")
    )
    assert len(document.procedures) == 1
    assert document.notes[0].startswith("Old: left out a hidden sheet")


def test_a_line_break_is_no_step_boundary(read, brief):
    text = 'ID,Title,Steps,Expected\nT1,In,"Go to\nthe <Enter> page","One\nTwo"'
    assert brief(read(text, "a.csv")) == ["T1|In: 1 Go to\nthe <Enter> page -> One\nTwo"]


def test_the_fields_of_a_case(read):
    document = read(
        "ID,Title,Objective,Preconditions,Steps,Expected,Test Data,References,Teardown,Owner\n"
        'T1,In,To see,"1. Power\n2. Air","Log in first\n1. A\n2. B",Fine,x=1,"R-1, R-2",Wipe,Ops\n'
        "T2,Later,,,,,,,,",
        "a.csv",
    )
    case, empty = document.procedures
    assert [step.action for step in case.steps] == ["Log in first", "A", "B", "Wipe"]
    assert (case.preconditions, case.expected) == (("Power", "Air"), ("Fine",))
    assert (case.requirements, case.description) == (("R-1", "R-2"), "To see\nTest data: x=1")
    assert (empty.id, empty.steps) == ("T2", ())
    assert document.notes == (
        'line 1: left out the column "Owner": Ops',
        "line 6: a case with no steps: T2: Later",
    )


def test_xray_precondition_rows(read):
    (case,) = read(
        "Issue Id;Issue type;Test Summary;Action;Precondition\n1;precondition;Power;;\n"
        '2;precondition;Air;;\n3;testset;All;;\n4;test;In;Open;"1;2"',
        "a.csv",
    ).procedures
    assert (case.id, case.preconditions) == ("4", ("Power", "Air"))


def test_azure_shared_steps_and_parameters(read, brief):
    document = read(
        "ID,Work Item Type,Title,Test Step,Step Action,Step Expected\n"
        "1,Test Case,In,,,\n7,Shared Steps,Start,1,,\n8,Shared Steps,Gone,2,,\n"
        ",,,3,Mail @user at a@example.org,Sent\n"
        "7,Shared Steps,Start,,,\n,,,1,Plug in,\n,,,2,Switch on,Lit",
        "a.csv",
    )
    assert brief(document) == [
        "1|In: 1.1 Plug in; 1.2 Switch on -> Lit; 2 [shared steps: 8]; "
        "3 Mail ${user} at a@example.org -> Sent"
    ]
    assert document.procedures[0].steps[2].problem == "the shared steps 8 are not in this file"


@pytest.mark.parametrize(
    ("header", "written", "read_as"),
    [
        ("Steps (Step)", "Use %user, %Pin% in %PATH% at 5%", "Use ${user}, ${Pin} in %PATH% at 5%"),
        ("Test Step Description,Test Step Expected Result", "Use [~user]", "Use ${user}"),
        ("Test Script (Step-by-Step) - Step", "Use <var>user</var> {pin}", "Use ${user} ${pin}"),
        ("Action", 'Type "<b>x</b>" @home %user', 'Type "<b>x</b>" @home %user'),
    ],
)
def test_references_to_parameters(read, header, written, read_as):
    document = read(f"ID,Title,{header}\n" + as_csv([["T1", "In", written]]), "a.csv")
    assert document.procedures[0].steps[0].action == read_as


def test_qase_escapes_parameters_and_gherkin(read, brief):
    rows = [
        ["v2.id", "title", "steps_actions", "steps_result", "parameters"],
        ["1", "A", r'1. "Type \"$User\" for $5"', r'1. "1. x\n2. y"', "User:a\nUser:b\nPin:1"],
        ["2", "B", "1. Given air\n2. When I open\n3. Then it flows", "", ""],
    ]
    document = read(as_csv(rows), "a.csv")
    assert brief(document) == [
        '1|A: 1 Type "${User}" for $5 -> 1. x\n2. y',
        "2|B: 1 (setup) air; 2 I open; 3 it flows -> it flows",
    ]
    assert document.procedures[0].parameters == (
        {"User": "a", "Pin": "1"},
        {"User": "b", "Pin": "1"},
    )


def test_parameter_rows_on_another_sheet():
    document = workbook({"In": [["Action"], ["Set <volts>"]], "Data": [["volts"], [3], [5]]})
    (case,) = document.procedures
    assert case.steps[0].action == "Set ${volts}"
    assert case.parameters == ({"volts": "3"}, {"volts": "5"})


def test_columns_overrides_the_guess_and_is_shown(cli):
    Path("a.csv").write_text("Fall;Was, genau;Soll;Action\nT1;Auf;Offen;x\n;Zu;Dicht;y\n")
    outcome = cli(
        "steps", "a.csv", "--columns", "id=fall,action=Was, genau", "--columns=expected=Soll"
    )
    assert outcome.out == "T1\n  1. Auf\n     Expected: Offen\n  2. Zu\n     Expected: Dicht\n"
    assert "columns (line 1): action=Was, genau, expected=Soll, id=Fall\n" in outcome.err
    assert 'left out the column "Action": x; y' in outcome.err


def test_json_output_with_columns_and_an_empty_case_is_an_input(cli):
    Path("a.csv").write_text(as_csv([*ROWS, ["T3", "Later"]]))
    first = cli("steps", "a.csv", "--json")
    assert first.json["columns"][0]["roles"]["number"] == ["Step"]
    Path("a.json").write_text(first.out)
    assert cli("steps", "a.json", "--json").out == first.out


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("Fall,Was\n1,Auf", [], r"line 1 reads: Fall \| Was.*--columns"),
        ("ID,Title,Action\nT1,In,", [], "has no steps"),
        ("ID,Title,Action", [], "no steps below its header"),
        ("Action,Expected\nOpen,x", ["data=Input"], 'no column headed "Input"'),
        ("Action,Expected\nOpen,x", ["verb=Action"], "one of these roles"),
        ("Action,Expected\nOpen, then shut,x", [], "more fields on line 2"),
        ('Action,Expected\n"Go" button,x', [], "line 2: a quoted field"),
    ],
)
def test_ambiguous_files_name_the_cause(text, columns, message):
    Path("a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_document("a.csv", columns=columns)


@pytest.mark.parametrize(
    ("text", "cases"),
    [
        ("Test Case,Step,Action\nIn,1,Open\nOut,2,Go", ["|In: 1 Open", "|Out: 2 Go"]),
        ("#,Title,Steps\n1,In,Open\n2,Out,Go", ["1|In: 1 Open", "2|Out: 1 Go"]),
        ("#,Name,Action\n1,in,Open\n2,out,Go", ["|a: 1 Open\nin; 2 Go\nout"]),
        ("ID,No,Action\n,(s),\nT1,１,Cafe\u0301\nTotal,1,", ["T1|T1: 1 Café"]),
        ("Test ID,Action\n4.0,Open\n,Go", ["4|4: 1 Open; 2 Go"]),
        ("ID,Step\nT1,Open\nT2,Go\nTotal,\n```", ["T1|T1: 1 Open", "T2|T2: 1 Go"]),
        ('ID,Steps\nT1,"1.set it to\n10.5 V\n2.go"', ["T1|T1: 1 set it to 10.5 V; 2 go"]),
        (
            "Procedure,Tank\nBy,Ops\nStep,Action\n1,Open\n,Wait\n2,Go",
            ["|Tank: 1 Open; 1.1 Wait; 2 Go"],
        ),
    ],
)
def test_what_belongs_to_a_case_and_what_to_a_step(read, brief, text, cases):
    assert brief(read(text, "a.csv")) == cases


def test_a_comment_on_a_cell_is_noted_and_needs_a_person_if_it_must_hold(brief):
    def comment(sheet):
        sheet["D2"].comment = Comment("The blue one", "QA")
        sheet["E3"].comment = Comment("The level must be 5 l", "QA")

    document = workbook({"Cover": [["Exported"]], "Cases": ROWS}, comment)
    assert brief(document) == TWO_CASES
    assert "Cases row 2: left out a comment: The blue one" in document.notes
    assert [(t.where, t.text) for t in document.unaccounted] == [
        ("Cases row 3", "The level must be 5 l")
    ]


def test_an_undefined_byte_leaves_the_rest_of_windows_text_as_it_is():
    Path("a.csv").write_bytes(b"Action\nType \x93caf\xe9\x94 for 5 \x80\nPress \x9d\n")
    first, second = read_document("a.csv").procedures[0].steps
    assert (first.action, first.problem) == ("Type “café” for 5 €", "")
    assert "cannot be read" in second.problem
