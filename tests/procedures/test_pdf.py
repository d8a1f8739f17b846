import pytest
from PIL import Image as Picture
from reportlab.lib.styles import ParagraphStyle, getSampleStyleSheet
from reportlab.platypus import Image, PageBreak, Paragraph, SimpleDocTemplate, Table

from stepsmith.errors import InputError
from stepsmith.procedures import read_document

STYLES = getSampleStyleSheet()
ITEM = ParagraphStyle("item", STYLES["Normal"], leftIndent=42, bulletIndent=18)
LONG = "and wait until the needle of the gauge on the left has come to rest at 30. Then go on"


def text(words, style="Normal"):
    return Paragraph(words, STYLES[style])


def build(story, *, furniture=True, **options):
    def decorate(canvas, document):
        if furniture:
            canvas.drawString(72, 800, "Tank procedures, revision 3")
            canvas.drawString(280, 40, f"Page {document.page} of 9")

    SimpleDocTemplate("a.pdf", **options).build(story, decorate, decorate)
    return read_document("a.pdf")


def test_lists_that_wrap_and_run_over_pages():
    # The padding moves "30." to the start of a wrapped line in some of them.
    actions = [f"Open valve {n} {'very ' * (n % 9)}slowly {LONG}" for n in range(1, 61)]
    story = [
        text("Contents", "Heading1"),
        text("TC-1: In " + "." * 60 + " 2"),
        PageBreak(),
        text("TC-1: In", "Heading1"),
        text("<b>Preconditions:</b> Power is on"),
        *(Paragraph(action, ITEM, bulletText=f"{n}.") for n, action in enumerate(actions, 1)),
        text("<b>Expected results</b>"),
        text("The tank is full."),
        text("TC-2: Out", "Heading1"),
        text("1. Drain"),
    ]
    first, second = build(story).procedures
    assert [(s.label, s.action) for s in first.steps] == [
        (str(n), a) for n, a in enumerate(actions, 1)
    ]
    assert (first.preconditions, first.expected) == (("Power is on",), ("The tank is full.",))
    assert (second.id, second.steps[0].action, second.steps[0].where) == ("TC-2", "Drain", "page 4")


@pytest.mark.parametrize("rules", ["GRID", "LINEBELOW", None])
@pytest.mark.parametrize("repeat_header", [0, 1])
def test_a_table_that_runs_over_pages(rules, repeat_header):
    steps = [(str(n), f"Open valve {n} {LONG} {LONG}", f"Valve {n} is open") for n in range(1, 25)]
    rows = [("Step", "Action", "Expected Result"), *steps]
    table = Table(
        [[text(cell) for cell in row] for row in rows],
        colWidths=[40, 230, 150],
        repeatRows=repeat_header,
        splitByRow=0,
        splitInRow=1,
        style=[("VALIGN", (0, 0), (-1, -1), "TOP")]
        + [(rules, (0, 0), (-1, -1), 0.5, "black")] * bool(rules),
    )
    (case,) = build([text("TC-1: In", "Heading1"), table]).procedures
    assert [(step.label, step.action, step.expected) for step in case.steps] == steps


def test_a_scan_and_a_locked_file_say_what_they_are():
    Picture.new("RGB", (9, 9)).save("scan.png")
    with pytest.raises(InputError, match="has no text layer"):
        build([Image("scan.png", 400, 500)], furniture=False)
    mixed = build([text("1. Open"), PageBreak(), Image("scan.png", 400, 500)], furniture=False)
    assert mixed.notes == ("page 2: has no text layer; nothing was read from it",)
    with pytest.raises(InputError, match="locked with a password"):
        build([text("1. Open")], encrypt="secret")


def test_a_form_without_rules_and_a_listing(brief):
    form = Table([["Test ID", "T1"], ["Title", "In"]], colWidths=[90, 300])
    steps = Table(
        [["Step\nNumber", "Action", "Expected\nResult"], ["1", "Open", "Opened"]],
        [70] * 3,
        style=[("VALIGN", (0, 0), (-1, -1), "TOP")],
    )
    listing = [text("TC-2: Out", "Heading1"), text("1. Run"), text("make all", "Code")]
    assert brief(build([form, steps, *listing])) == [
        "T1|In: 1 Open -> Opened",
        "TC-2|Out: 1 Run\nmake all",
    ]
