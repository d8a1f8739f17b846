"""Tables and trees as people lay them out to save space or typing."""

import json

import openpyxl
import pytest
from reportlab.pdfgen.canvas import Canvas

from stepsmith.errors import InputError
from stepsmith.procedures import read_document
from tests.procedures.ods import save_ods

CASES = "ID,Title,Steps,Expected\n"


def workbook(rows, *merges):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for merge in merges:
        book.active.merge_cells(merge)
    book.save("a.xlsx")
    return read_document("a.xlsx")


def page(texts, boxes=(), shades=()):
    """Each text is (x, y, text), and each box (x, y, width, height), from the bottom left."""
    canvas = Canvas("a.pdf")
    canvas.setFillGray(0.8)
    for shade in shades:
        canvas.rect(*shade, stroke=0, fill=1)
    canvas.setFillGray(0)
    for box in boxes:
        canvas.rect(*box)
    for text in texts:
        canvas.drawString(*text)
    canvas.save()
    return read_document("a.pdf")


def doubts(document):
    own = (text for case in document.procedures for text in case.unread)
    return [text.text for text in (*document.unaccounted, *own)]


def test_wrapped_records_with_steps_under_another_name_are_cases(read, brief):
    steps = {"1": {"action": "Open the tap"}, "2": {"action": "Wait", "expected_results": "Full"}}
    tree = [{"test": {"summary": name, "execution": steps}} for name in ("Fill", "Refill")]
    assert brief(read(json.dumps(tree), "a.json")) == [
        "|Fill: 1 Open the tap; 2 Wait -> Full",
        "|Refill: 1 Open the tap; 2 Wait -> Full",
    ]


@pytest.mark.parametrize(
    "steps",
    [
        "[{step1: {action: Open the tap, expected: Water runs}}, {step2: Shut it}]",
        "[{Open the tap: {expected: Water runs}}, Shut it]",
        "{first: {action: Open the tap, expected: Water runs}, last: {action: Shut it}}",
    ],
)
def test_a_step_may_stand_under_a_key_of_its_own(read, brief, steps):
    document = read(f"title: Fill\nsteps: {steps}", "a.yaml")
    assert brief(document) == ["|Fill: 1 Open the tap -> Water runs; 2 Shut it"]


@pytest.mark.parametrize("step", ["{turn: {tap: hot, by: 2}}", "{action: {tap: hot, by: 2}}"])
def test_a_record_is_never_taken_for_a_sentence(read, step):
    (case,) = read(f"title: Fill\nsteps: [Wait a minute, {step}]", "a.yaml").procedures
    assert [s.problem for s in case.steps] == ["", "none of its keys is known to hold an action"]


@pytest.mark.parametrize(
    "table",
    [
        "ID,Title,Step 1,Step 2,Step 3,Expected 1,Expected 2\n"
        "T1,Fill,Open the tap,Shut it,,Wet,Full\nT2,Drain,Pull the plug,,,Empty,",
        "ID,Title,Steps,,Result,\n,,No,Action,Expected,Actual\n"
        "T1,Fill,1,Open the tap,Wet,\n,,2,Shut it,Full,\nT2,Drain,1,Pull the plug,Empty,",
        'Test ID,T1,T2\nTitle,Fill,Drain\nSteps,"1. Open the tap\n2. Shut it",Pull the plug\n'
        'Expected,"1. Wet\n2. Full",Empty',
        "No,ID,Title,Steps,Expected\n"
        "7,T1,Fill,Open the tap,Wet\n,,,Shut it,Full\n8,T2,Drain,Pull the plug,Empty",
        'ID,Title,Input,Expected\nT1,Fill,"1) Open the tap\n2) Shut it","1. Wet\n2. Full"\n'
        "T2,Drain,Pull the plug,Empty",
        'ID,Description,Expected\nT1,"Fill\n1. Open the tap\n2. Shut it","1. Wet\n2. Full"\n'
        'T2,"Drain\n1. Pull the plug",1. Empty',
    ],
    ids=["column a step", "two headers", "column a case", "serial", "input", "title in the cell"],
)
def test_tables_of_other_shapes_read_alike(read, brief, table):
    document = read(table, "a.csv")
    assert brief(document) == [
        "T1|Fill: 1 Open the tap -> Wet; 2 Shut it -> Full",
        "T2|Drain: 1 Pull the plug -> Empty",
    ]
    assert doubts(document) == []


@pytest.mark.parametrize(
    "cell",
    [
        "1- Open the tap 2- Shut the tap",
        "1 Open the tap\n2 Shut the tap",
        "1).Open the tap\n2).Shut the tap",
        "1. Open the tap.2. Shut the tap",
        "a) Open the tap b) Shut the tap",
        "• Open the tap • Shut the tap",
        "- Open the tap - Shut the tap",
        "Open the tap | Shut the tap",
        "Open the tap\\nShut the tap",
        "['Open the tap', 'Shut the tap']",
    ],
)
def test_a_list_in_one_cell_may_have_other_marks(read, cell):
    (case,) = read(f'{CASES}T1,Fill,"{cell}",Full', "a.csv").procedures
    assert [step.action.rstrip(".") for step in case.steps] == ["Open the tap", "Shut the tap"]


@pytest.mark.parametrize(
    "cell", ["Open the tap - use the key", "Run `list | Select name`", "Enter a) or b) in the box"]
)
def test_such_a_mark_in_a_sentence_starts_no_step(read, cell):
    (case,) = read(f'{CASES}T1,Fill,"{cell}",Full', "a.csv").procedures
    assert [step.action for step in case.steps] == [cell]


def test_a_cell_that_is_merged_over_cases_holds_for_each(brief):
    rows = [
        ["ID", "Precondition", "Steps", "Expected"],
        ["T1", "The tank is empty", "Open the hot tap", "Water runs"],
        ["T2", None, "Open the cold tap", None],
    ]
    document = workbook(rows, "B2:B3", "D2:D3")
    assert brief(document) == [
        "T1|T1: 1 Open the hot tap -> Water runs",
        "T2|T2: 1 Open the cold tap -> Water runs",
    ]
    assert [case.preconditions for case in document.procedures] == [("The tank is empty",)] * 2


def test_a_ditto_is_written_out_and_a_pointer_needs_a_person(read, brief):
    rows = "T1,A,Open the tap,Full\nT2,B,Same as above,-do-\nT3,C,Same as T1 but hot,Hot\n"
    document = read(f"{CASES}{rows}T4,D,Open both,Same as T3", "a.csv")
    assert brief(document)[1] == "T2|B: 1 Open the tap -> Full"
    assert [case.steps[0].problem for case in document.procedures] == [
        "",
        "",
        "it runs case T1; write those steps out here",
        "it only points to another case or row; write out what it means",
    ]


def test_a_result_on_each_first_row_is_the_whole_cases_even_if_it_wraps(read, brief):
    rows = (
        "T1,Fill,Open the tap,Water is in the\n,,Wait a bit,tank\nT2,Drain,Lift it,Empty\n,,Wait,"
    )
    assert brief(read(CASES + rows, "a.csv")) == [
        "T1|Fill: 1 Open the tap; 2 Wait a bit -> Water is in the tank",
        "T2|Drain: 1 Lift it; 2 Wait -> Empty",
    ]


def test_a_list_beside_several_cases_is_shared_and_doubted(read):
    rows = "T1,Hot,1. Open the tap,Hot\nT2,Cold,2. Feel the water,Cold\nT3,Warm,,Warm"
    document = read(CASES + rows, "a.csv")
    assert [([s.action for s in case.steps], case.expected) for case in document.procedures] == [
        (["Open the tap", "Feel the water"], (result,)) for result in ("Hot", "Cold", "Warm")
    ]
    assert doubts(document) == ["1. Open the tap 2. Feel the water"]


def test_numbered_ids_under_a_form_are_its_steps(read, brief):
    table = (
        "Test Case: 1,Title: Fill,,\nScenario,An empty tank,,\nNo,Test ID,Action,Expected\n"
        "1,TC_1.1,Open the tap,Wet\n2,TC_1.2,Shut it,Full"
    )
    document = read(table, "a.csv")
    assert brief(document) == ["1|Fill: 1 Open the tap -> Wet; 2 Shut it -> Full"]
    assert document.procedures[0].description == "An empty tank"


def test_a_table_of_bugs_holds_no_cases(read, brief):
    cases = "| ID | Steps | Expected |\n|-|-|-|\n| T1 | Open the tap | Water runs |\n"
    bugs = "| Bug ID | Steps | Expected |\n|-|-|-|\n| B1 | Shut the tap | No drip |\n"
    document = read(f"# Cases\n\n{cases}\n# Found\n\n{bugs}")
    assert brief(document) == ["T1|T1: 1 Open the tap -> Water runs"]


def test_a_pdf_table_with_rules_only_in_its_header(brief):
    texts = [(55, 705, "Action"), (255, 705, "Expected")]
    texts += [(55, 680, "1. Open the"), (255, 680, "Water runs"), (68, 667, "hot tap")]
    texts += [(55, 650, "2. Shut it"), (255, 650, "Water stops")]
    boxes = [(50, 700, 200, 20), (250, 700, 200, 20), (50, 630, 400, 70)]
    assert brief(page(texts, boxes)) == [
        "|a: 1 Open the hot tap -> Water runs; 2 Shut it -> Water stops"
    ]


def test_a_pdf_table_without_rules_whose_names_are_centred(brief):
    texts = [(60, 700, "ID"), (190, 700, "Steps"), (390, 700, "Expected")]
    texts += [(50, 680, "T1"), (150, 680, "Open the tap"), (350, 680, "Water runs out")]
    texts += [(50, 660, "T2"), (150, 660, "Shut the tap"), (350, 660, "Water stops dead")]
    assert brief(page(texts)) == [
        "T1|T1: 1 Open the tap -> Water runs out",
        "T2|T2: 1 Shut the tap -> Water stops dead",
    ]


def test_the_shading_of_each_line_makes_no_row_of_a_pdf_table(brief):
    texts = [(55, 725, "Step"), (55, 705, "action"), (255, 725, "Expected"), (255, 705, "result")]
    texts += [(55, 685, "Open the tap"), (255, 685, "Water runs")]
    boxes = [(x, y, 200, height) for x in (50, 250) for y, height in ((700, 40), (680, 20))]
    shades = [(x, y, 200, h) for x in (50, 250) for y, h in ((700, 40), (700, 20), (720, 20))]
    document = page(texts, boxes, shades)
    assert brief(document) == ["|a: 1 Open the tap -> Water runs"]
    assert document.columns[0].roles["expected"] == ["Expected result"]


def test_steps_that_are_merged_over_cases_are_doubted(brief):
    rows = [["ID", "Steps", "Expected"], ["T1", "Open the tap", "Wet"], ["T2", None, "Warm"]]
    document = workbook(rows, "B2:B3")
    assert brief(document) == ["T1|T1: 1 Open the tap -> Wet", "T2|T2: 1 Open the tap -> Warm"]
    assert doubts(document) == ["Open the tap"]


def test_a_dash_is_no_action_and_a_verdict_no_expectation(read, brief):
    table = "ID,Steps,Data,Result\nT1,Open the tap,hot,As expected\nT2,-,Shut the tap,Successful"
    document = read(f"Module,Register page,Passed,2\n{table}", "a.csv")
    assert brief(document) == ["T1|T1: 1 Open the tap [hot]", "T2|T2: 1 Shut the tap"]
    assert doubts(document) == []


@pytest.mark.parametrize(
    "case",
    [
        "{title: Fill, action: Open the tap, expected: Water runs}",
        "{title: Fill, steps: [{do: Open the tap, verify: Water runs}]}",
    ],
)
def test_an_action_and_its_check_make_a_step_at_any_depth(read, brief, case):
    document = read(f"tank:\n  first: {case}", "a.yaml")
    assert brief(document) == ["|Fill: 1 Open the tap -> Water runs"]


def test_a_list_in_one_entry_is_split_and_a_pair_needs_a_person(read):
    tree = [{"id": "T1", "steps": ["1. Open it\n2. Shut it"]}, {"id": "T2", "steps": [["a", "b"]]}]
    listed, paired = read(json.dumps(tree), "a.json").procedures
    assert [step.action for step in listed.steps] == ["Open it", "Shut it"]
    assert paired.steps[0].problem == "it is a list, whose parts have no names"


@pytest.mark.parametrize(
    ("lines", "text"),
    [(("Disconnect", "the hose"), "Disconnect the hose"), (("Disconnect", "ing"), "Disconnecting")],
)
def test_a_word_that_fills_its_cell_joins_only_the_rest_of_itself(lines, text):
    texts = [(52, 705, "Action"), (118, 705, "Expected"), (118, 685, "It is dry")]
    texts += [(52, 685 - 14 * n, line) for n, line in enumerate(lines)]
    boxes = [(50, 700, 65, 20), (115, 700, 90, 20), (50, 660, 65, 40), (115, 660, 90, 40)]
    assert page(texts, boxes).procedures[0].steps[0].action == text


def test_a_result_merged_over_steps_in_an_ods_file_follows_the_last(brief):
    def row(action, result):
        return f"<table:table-row>{cell.format('', action)}{result}</table:table-row>"

    cell = '<table:table-cell office:value-type="string"{}><text:p>{}</text:p></table:table-cell>'
    rows = (
        row("Action", cell.format("", "Expected"))
        + row("Open the tap", cell.format(' table:number-rows-spanned="2"', "Full"))
        + row("Shut it", "<table:covered-table-cell/>")
    )
    save_ods("a.ods", f'<table:table table:name="Fill">{rows}</table:table>')
    assert brief(read_document("a.ods")) == ["|Fill: 1 Open the tap; 2 Shut it -> Full"]


def test_a_backslash_escapes_a_quote_only_in_a_file_with_no_others(read):
    text = 'ID,Steps\nT-1,"Type \\"hot\\", and wait"\n'
    assert read(text, "a.csv").procedures[0].steps[0].action == 'Type "hot", and wait'
    with pytest.raises(InputError, match=r'line 2: .* not as \\"'):
        read(text + "T-2,Open C:\\tanks\n", "a.csv")


def test_a_column_headed_by_a_sign_can_be_settled(read, tmp_path):
    text = "Action,Expected,✅\nOpen the tap,Water flows,box\n"
    assert read(text, "a.csv").procedures[0].unread
    (tmp_path / "stepsmith-settled.toml").write_text('[roles]\n"✅" = "ignore"\n', "utf-8")
    assert not read(text, "a.csv").procedures[0].unread


def test_numbered_titles_between_tables_do_not_pass_for_set_up(read):
    table = "| ID | Title | Steps | Expected |\n|-|-|-|-|\n| 1 | {} | Do it | It is done |\n"
    text = f"Tanks\n\n1. Taps\n\n{table.format('Fill')}\n2. Open it\n\n{table.format('Drain')}"
    assert "below the steps" in read(text, "a.txt").procedures[0].unread[0].problem
