import pytest
from selenium.webdriver import Keys

from stepsmith.generation.job import generate

HOSTILE = '</script><img src=x onerror="document.title=1"> {{ 7 * 7 }}'


def case(number, *steps):
    return {"id": f"TC-{number}", "title": HOSTILE, "steps": [{"action": step} for step in steps]}


@pytest.fixture(scope="module")
def report(new_project):
    project = new_project("with")
    others = [case(2, "Read the gauge", 'Polish the "b" rail'), case(3, HOSTILE, "Read the gauge")]
    project.generate("Pump 7 litres", 'Open the valve "a"', others=others)
    project.edit("pump(7)", "pump(3 + 4)")
    project.describe("Pump 8 litres", 'Open the valve "a"', 'Polish the "a" rail', others=others)
    page = project.folder / "review.html"
    generate(project.document, project.path, kb=project.kb, model="none", report=page)
    return page


@pytest.fixture
def page(visit, report):
    return visit(report)


def test_text_stays_text(report):
    written = report.read_text("utf-8")
    assert "<img" not in written and "{{ 7 * 7 }}" in written
    assert "://" not in written


def test_the_doubtful_steps_come_first_and_twins_together(page):
    assert page.texts(".state")[:3] == ["conflict", "unresolved", "unresolved"]
    assert page.texts(".conflict pre") == ["bench.pump(3 + 4)", "bench.pump(8)"]
    assert page.texts(".twins b") == ["2 steps in 2 procedures"]
    assert page.texts("h3")[2] == HOSTILE
    page.press("j", "j", "t", "j")
    assert page.texts(".variants .card:focus h3")[0].startswith("Polish")


def test_an_example_shows_its_file_line_and_code(page, report):
    page.press("j", "e")
    assert page.wait_for(".card:focus .examples pre")[0] == "bench.pump(5)"
    file, line = page.texts(".card:focus .examples .file")[0].rsplit(":", 1)
    suite = report.parent.parent / "tests/test_bench.py"
    assert file.endswith("test_bench.py")
    assert "Pump 5 litres" in suite.read_text().split("\n")[int(line) - 1]


def test_the_filter(page):
    everything = page.texts("h3")
    page.press("/", "LITRES tc-1", Keys.ENTER)
    assert page.texts(".card:focus h3") == page.texts("h3") == ["Pump 8 litres"]
    assert page.texts("#tests b") == ["TC-1"]
    page.press(Keys.ESCAPE, "/", '"b"')
    assert page.texts("h3") == ['Polish the "b" rail']
    page.press(Keys.ESCAPE)
    assert page.texts("h3") == everything
    page.browser.find_element("css selector", "button.conflict").click()
    assert (page.texts("h3"), page.texts("#count")) == (["Pump 8 litres"], ["1 of 7 steps"])


def test_the_keyboard_moves_through_the_procedures(page):
    page.press("j", "o")
    assert page.wait_for("#procedure h3") == [
        "Pump 8 litres",
        'Open the valve "a"',
        'Polish the "a" rail',
    ]
    page.press("j", "j", "k")
    assert page.texts(".card:focus .label") == ["Step 2"]
    page.press("n")
    page.wait_for('[aria-current="true"][href="#2"]')
    assert page.texts("h2") == [f"TC-2: {HOSTILE}"]
    page.press("a")
    assert page.wait_for("#queue .card:focus h3") == ["Pump 8 litres"]
