"""What word processors and page templates do by default, whatever the document says."""

from pathlib import Path

import docx
import pytest
from docx.shared import Pt
from reportlab.pdfgen.canvas import Canvas

from stepsmith.procedures import read_document

NESTED = [
    (0, "Filling"),
    (1, "Open the inlet"),
    (2, "Use the red handle"),
    (3, "It is stiff"),
    (1, "check the gauge"),
    (0, "Draining"),
    (1, "Open the outlet"),
    (1, "Check the floor"),
]
READ = [
    "|Filling: 1 Open the inlet\n- Use the red handle\n- It is stiff; 2 check the gauge",
    "|Draining: 1 Open the outlet; 2 Check the floor",
]


@pytest.mark.parametrize("is_shaded", [False, True])
def test_nested_bullets_in_a_pdf(brief, is_shaded):
    page = Canvas("a.pdf")
    for line, (level, text) in enumerate(NESTED):
        left, bottom = 90 + 36 * level, 700 - 14 * line
        if is_shaded and level:
            page.setFillGray(1)
            page.rect(left - 1, bottom - 4, 540 - left, 14, stroke=0, fill=1)
        page.setFillGray(0)
        page.drawString(left, bottom, "-o*+"[level])
        page.drawString(left + 18, bottom, text)
    page.save()
    assert brief(read_document("a.pdf")) == READ


@pytest.mark.parametrize(
    ("marks", "indent"), [("•o▪•", "    "), ("-o▪•", ""), ("-o§·", ""), ("-o\uf0a7\uf0b7", "")]
)
def test_nested_bullets_that_were_pasted(read, brief, marks, indent):
    lines = (f"{indent * level}{marks[level]}\t{text}" for level, text in NESTED)
    assert brief(read("\n".join(lines), "a.txt")) == READ


def test_nested_bullets_in_word(brief):
    document = docx.Document()
    for level, text in NESTED:
        paragraph = document.add_paragraph(text, "List Bullet")
        paragraph.paragraph_format.left_indent = Pt(36 * (level + 1))
    document.save("a.docx")
    assert brief(read_document("a.docx")) == READ


def test_a_deep_list_is_a_detail_of_its_step(read):
    case = (
        "- {}\n  - Open the menu\n    - Units\n      - Pick litres\n      - Check it\n  - Go back\n"
    )
    document = read(case.format("Filling") + case.format("Draining"))
    assert [(c.title, len(c.steps)) for c in document.procedures] == [
        ("Filling", 2),
        ("Draining", 2),
    ]


def test_a_wrapped_line_may_begin_with_the_letter_o(read, brief):
    assert brief(read("1. Press\n   o to open it\n2. Wait")) == [
        "|case: 1 Press o to open it; 2 Wait"
    ]


def test_facts_in_a_set_up_are_no_steps(read):
    (case,) = read(
        """
        ## Setup
        - Device: Any phone
        - Test date: 3 May
        - Server: Start it afresh
        - Open the tap
        ## Steps
        1. Wait
        """
    ).procedures
    assert case.preconditions == ("Device: Any phone",)
    assert [s.action for s in case.steps] == ["Server: Start it afresh", "Open the tap", "Wait"]


@pytest.mark.parametrize(
    "form",
    [
        "<div><div>{}</div><div><h4>Action</h4><p>{}</p><h4>Expected</h4><p>{}</p></div></div>",
        "<div><span>{}</span><p>{}</p><p>Expected: {}</p></div>",
        "<p><span class='n'>{}</span><span>{}</span><br>Expected: {}</p>",
    ],
)
def test_a_number_in_its_own_element_labels_a_step(read, brief, form):
    steps = form.format(1, "Open it", "Water flows") + form.format(2, "Shut it", "It stops")
    document = read(f"<h2>TC-1: Tap</h2><h3>Steps</h3>{steps}", "a.html")
    assert brief(document) == ["TC-1|Tap: 1 Open it -> Water flows; 2 Shut it -> It stops"]


def test_a_bold_value_labels_no_step(read):
    results = "<p><b>1</b> lamp is lit</p><p><b>2</b> taps run</p>"
    page = f"<h2>TC-1</h2><ol><li>Start it</li></ol><h3>Expected</h3>{results}"
    assert read(page, "a.html").procedures[0].expected == ("1 lamp is lit", "2 taps run")


@pytest.mark.parametrize("last", ["7", "Totals by status:"])
def test_a_step_that_says_nothing_needs_a_person(read, last):
    (case,) = read(f"1. Open the tap\n2. {last}").procedures
    assert [text.text for text in case.unread] == [last]


def test_settling_one_doubt_shows_the_next(read):
    steps = "1. Open the tap\n2. Priority: High\n3. Author: Us\n4. Shut the tap"
    assert [text.text for text in read(steps).procedures[0].unread] == ["Priority: High"]
    Path("stepsmith-settled.toml").write_text('format = 1\n[roles]\n"Priority: High" = "ignore"\n')
    assert [text.text for text in read(steps).procedures[0].unread] == ["Author: Us"]
