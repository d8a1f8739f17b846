import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from stepsmith.procedures import read_document

W = nsdecls("w")


class Word:
    """Builds a document, with lists numbered as Word numbers them."""

    def __init__(self):
        self.document = docx.Document()
        self._numbering = self.document.part.numbering_part.element
        self._next = 100

    def new_list(self, *levels):
        self._next += 1
        formats = "".join(
            f'<w:lvl w:ilvl="{n}"><w:start w:val="1"/><w:numFmt w:val="{kind}"/>'
            f'<w:lvlText w:val="{text}"/><w:pPr><w:ind w:left="{720 * (n + 1)}" w:hanging="360"/>'
            "</w:pPr></w:lvl>"
            for n, (kind, text) in enumerate(levels or [("decimal", "%1.")])
        )
        abstract = f'<w:abstractNum {W} w:abstractNumId="{self._next}">{formats}</w:abstractNum>'
        self._numbering.insert(0, parse_xml(abstract))
        return self._numbering.add_num(self._next).numId

    def add(self, text, number=None, level=0, style=None):
        return self.number(self.document.add_paragraph(text, style), number, level)

    def number(self, paragraph, number, level=0):
        if number is not None:
            properties = paragraph._p.get_or_add_pPr().get_or_add_numPr()
            properties.get_or_add_ilvl().val = level
            properties.get_or_add_numId().val = number
        return paragraph

    def table(self, rows, parent=None):
        table = (parent or self.document).add_table(len(rows), len(rows[0]))
        for row, texts in zip(table.rows, rows, strict=True):
            for cell, text in zip(row.cells, texts, strict=True):
                cell.text = text
        return table

    def read(self):
        self.document.save("cases.docx")
        return read_document("cases.docx")


@pytest.fixture
def word():
    return Word()


def test_automatic_numbers(word, brief):
    word.add("TC-1: In", style="Heading 1")
    word.add("Preconditions: Power is on")
    steps = word.new_list(("decimal", "Step %1:"), ("lowerLetter", "(%2)"))
    word.add("Open", steps)
    word.add("Expected: Opened")
    word.add("In the tank:", steps)
    word.add("fill", steps, 1)
    word.add("stir", steps, 1)
    word.add("5 litres. No more", steps)
    word.add("TC-2: Out", style="Heading 1")
    word.add("Drain", style="List Number")
    word.add("Wipe", style="List Number")
    word.add("Not a step", 0, style="List Number")
    document = word.read()
    assert brief(document) == [
        "TC-1|In: 1 Open -> Opened; 2a In the tank: fill; 2b In the tank: stir; "
        "3 5 litres. No more",
        "TC-2|Out: 1 Drain; 2 Wipe",
    ]
    assert document.procedures[0].preconditions == ("Power is on",)


def test_a_list_goes_on_until_it_is_restarted(word):
    first = word.new_list()
    again = word._numbering.add_num(word._next)
    again.add_lvlOverride(0).add_startOverride(1)
    for title, number in (("TC-1: A", first), ("TC-2: B", first), ("TC-3: C", again.numId)):
        word.add(title, style="Heading 1")
        word.add("Open", number)
    assert [case.steps[0].label for case in word.read().procedures] == ["1", "2", "1"]


def test_tracked_changes_and_other_marks(word, brief):
    def run(text, marks=""):
        return f'<w:r {W}><w:rPr>{marks}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'

    steps = word.new_list()
    first = word.add("Set ", steps)._p
    for xml in (
        f"<w:del {W}><w:r><w:delText>90</w:delText></w:r></w:del>",
        f"<w:ins {W}>{run('120')}</w:ins>",
        run(" mph", "<w:strike/>"),
        f"<w:sdt {W}><w:sdtContent>{run(' knots ')}</w:sdtContent></w:sdt>",
        f'<w:r {W}><w:sym w:font="Symbol" w:char="F0B1"/></w:r>',
        run("10"),
        run("-3", '<w:vertAlign w:val="superscript"/>'),
    ):
        first.append(parse_xml(xml))
    deleted = word.add("", steps)._p
    deleted.pPr.append(parse_xml(f"<w:rPr {W}><w:del/></w:rPr>"))
    deleted.append(parse_xml(f"<w:del {W}><w:r><w:delText>Eject</w:delText></w:r></w:del>"))
    word.document.add_comment(word.add("Land", steps).runs, "Too early?")
    word.add("", steps)._p.append(parse_xml(f"<w:r {W}><w:drawing/></w:r>"))
    document = word.read()
    assert brief(document) == ["|cases: 1 Set 120 knots ±10^-3; 2 Land; 3 [image: picture]"]
    assert document.procedures[0].steps[2].problem == "the step is only an image"
    assert [note.partition(": ")[2] for note in document.notes] == [
        "has tracked changes (4); read as if all were accepted",
        "left out a comment: Too early?",
        "left out struck-out text: mph",
    ]


def test_tables_with_merged_and_numbered_cells(word, brief):
    word.add("Revisions", style="Heading 1")
    word.table([["No.", "Description"], ["1", "Draft"]])
    word.add("In", style="Heading 1")
    word.add("Description: To see")
    table = word.table(
        [
            ["Step Number", "Action", "System Response", "Requirement Tested"],
            ["", "Open", "Opened", "R-1"],
            ["", "", "Lit", ""],
            ["Slowly now", "", "", ""],
            ["", "Fill", "Full", "R-2"],
            ["", "Stir", "", ""],
        ]
    )
    for first, last in (((1, 0), (2, 0)), ((1, 1), (2, 1)), ((3, 0), (3, 3)), ((4, 2), (5, 2))):
        table.cell(*first).merge(table.cell(*last))
    numbers = word.new_list(("decimal", "4.%1"))
    for row in (1, 4, 5):
        word.number(table.cell(row, 0).paragraphs[0], numbers)
    word.document.add_page_break()
    word.table([["4.4", "Shut", "", ""]])
    document = word.read()
    assert brief(document) == ["|In: 4.1 Open -> Opened\nLit; 4.2 Fill; 4.3 Stir -> Full; 4.4 Shut"]
    assert document.procedures[0].requirements == ("R-1", "R-2")


def test_a_form_for_each_case(word, brief):
    word.add("Test cases", style="Heading 1")
    word.table(
        [
            ["Test Case ID", "T1"],
            ["Title", "In"],
            ["Steps", "1. Open\n2. Fill"],
            ["Expected", "Full"],
        ]
    )
    word.table([["Test Case ID", "T2"], ["Title", "Out"]])
    word.table([["#", "Action"], ["1", "Drain"]])
    outer = word.table([["ID:", "T3"], ["Procedure", ""]])
    word.table([["Action", "Expected"], ["Wipe", "Dry"]], outer.cell(1, 1))
    word.table([["Summary", ""], ["Rest", ""], ["Action", "Expected"], ["1. Wait", "1. Calm"]])
    document = word.read()
    assert brief(document) == [
        "T1|In: 1 Open; 2 Fill",
        "T2|Out: 1 Drain",
        "T3|T3: 1 Wipe -> Dry",
        "|Rest: 1 Wait -> Calm",
    ]
    assert document.procedures[0].expected == ("Full",)


def test_no_styles_at_all(word, brief):
    bullets = word.new_list(("bullet", "•"))
    word.add("Case 1: In")
    steps = word.new_list()
    word.add("Open", steps)
    word.add("Fill", steps)
    word.add("Input: <Enter>", bullets)
    word.add("Expected Result: Full", bullets)
    word.add("Test Result: Passed", bullets)
    word.add("Test No.2\nName: Out\nSteps:\n1.\tDrain\n2.\tWipe\nExpected Result - Dry", bullets)
    document = word.read()
    assert brief(document) == ["1|In: 1 Open; 2 Fill", "2|Out: 1 Drain; 2 Wipe"]
    assert [case.expected for case in document.procedures] == [("Full",), ("Dry",)]


@pytest.mark.parametrize("styled", [True, False])
def test_mil_std_498(word, brief, styled):
    sections = word.new_list(
        *[("decimal", ".".join(f"%{n + 1}" for n in range(d))) for d in (1, 2, 3, 4)]
    )

    def heading(text, level):
        word.add(text, sections, level, f"Heading {level + 1}" if styled else None)

    for title in ("Scope", "Referenced documents", "Test preparations"):
        heading(title, 0)
        word.add("This section shall be divided into the following paragraphs.")
    heading("Test descriptions", 0)
    heading("Tank", 1)
    for title in ("Filling", "Draining"):
        heading(title, 2)
        for name, text in {
            "Requirements addressed": "SRS-1, SRS-2",
            "Prerequisite conditions": "Power is on.",
            "Test inputs": "5 l ±0.1 l",
            "Expected test results": "No expected result for this test.",
            "Criteria for evaluating results": "Within 2 s.",
        }.items():
            heading(name, 3)
            word.add(text)
        heading("Test procedure", 3)
        parts = word.new_list(("lowerLetter", "%1."), ("decimal", "%2)"))
        lines = [
            "Test operator actions for each step:",
            "Open",
            "Fill",
            "Expected results:",
            "Opened",
            "Full",
        ]
        for number, line in enumerate(lines if title == "Filling" else []):
            word.add(line, parts, min(number % 3, 1))
        word.add("Drain the tank." if title == "Draining" else "")
        heading("Assumptions and constraints", 3)
        word.add("None")
    heading("Requirements traceability", 0)
    word.table([["Test case", "Requirement"], ["4.1.1", "SRS-1"], ["4.1.2", "SRS-2"]])
    document = word.read()
    assert brief(document) == [
        "|Filling: 1 Open -> Opened; 2 Fill -> Full",
        "|Draining: 1 Drain the tank.",
    ]
    for case in document.procedures:
        assert (case.requirements, case.preconditions) == (("SRS-1", "SRS-2"), ("Power is on.",))
        assert (case.description, case.expected) == ("Test data: 5 l ±0.1 l", ("Within 2 s.",))
