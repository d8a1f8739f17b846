"""Titles, ids and sections, and several cases in one file."""

import pytest


def outline(document):
    return [
        (case.id, case.title, [step.action for step in case.steps]) for case in document.procedures
    ]


@pytest.mark.parametrize(
    ("head", "case_id", "title"),
    [
        ("", "", "case"),
        ("# Log in", "", "Log in"),
        ("Log in\n======", "", "Log in"),
        ("Log in", "", "Log in"),
        ("**Log in**", "", "Log in"),
        ("# TC-7: Log in", "TC-7", "Log in"),
        ("# TC007 Log in", "TC007", "Log in"),
        ("# [AUTH-7] Log in", "AUTH-7", "Log in"),
        ("# Test 1-07 - Log in", "1-07", "Log in"),
        ("# Test Case: TC-7 - Log in", "TC-7", "Log in"),
        ("Test case 3: Log in", "3", "Log in"),
        ("# UTF-8 names", "", "UTF-8 names"),
        ("# SHA-256 sums", "", "SHA-256 sums"),
        ("# Test 2 users at once", "", "Test 2 users at once"),
        ("ID: C19\nTitle: Log in", "C19", "Log in"),
        ("# Log in\n- **ID:** C19\n- **Priority:** high", "C19", "Log in"),
        ("| Test ID | C19 |\n|-|-|\n| Title | Log in |", "C19", "Log in"),
        ("---\nid: 007\ntitle: Log in\n---", "007", "Log in"),
        ("---\nid: 99\nkey: MM-T1\nname: Log in\n---", "MM-T1", "Log in"),
    ],
)
@pytest.mark.parametrize("label", ["", "Steps:\n", "## Steps\n"])
def test_id_and_title(read, head, label, case_id, title):
    assert outline(read(f"{head}\n\n{label}1. A")) == [(case_id, title, ["A"])]


@pytest.mark.parametrize("form", ["## {}", "# {}:", "**{}**", "**{}:**", "{}:", "{}\n-----"])
def test_sections(read, form):
    sections = {
        "Purpose": "Show that\nit works.",
        "Pre-Conditions": "1. Power is on\n2. Door is shut",
        "Requirements": "REQ-1, REQ-2",
        "Test Steps": "1. A\n2. B",
        "Expected Behaviour": "It works",
        "Notes": "1. Ask first",
    }
    body = "\n\n".join(f"{form.format(name)}\n{text}" for name, text in sections.items())
    document = read(f"# Valves\n\n{body}")
    (case,) = document.procedures
    assert outline(document) == [("", "Valves", ["A", "B"])]
    assert case.description == "Show that it works."
    assert case.preconditions == ("Power is on", "Door is shut")
    assert case.requirements == ("REQ-1", "REQ-2")
    assert case.expected == ("It works",)
    assert [note.partition(": ")[2] for note in document.notes] == [
        "left out a section: Notes: Ask first"
    ]


@pytest.mark.parametrize(
    "text",
    [
        "# In\n1. A\n2. B\n# Out\n1. C",
        "# Suite\n## In\n- A\n- B\n## Out\n- C",
        "# Suite\n## In\n### Steps\n1. A\n2. B\n## Out\n### Steps\n1. C",
        "# In\n# Steps\n1. A\n2. B\n# Out\n# Steps\n1. C",
        "# Suite\n## Contents\n1. In\n2. Out\n## In\n1. A\n2. B\n## Out\n1. C",
        "# Suite\n\n**In**\n1. A\n2. B\n\n**Out**\n1. C",
        "# Suite\n# Purpose\nTo see\n# Test Cases\n## In\n1. A\n2. B\n## Out\n1. C",
        "# Suite\n# Purpose\nTo see\n# In\n## Steps\n1. A\n2. B\n# Out\n1. C",
        "# Suite\n# Purpose\nTo see\n## In\n### Steps\n1. A\n2. B\n## Out\n### Steps\n1. C",
        "In\n1. A\n2. B\n\nOut\n1. C",
        "Title: In\nSteps:\n1. A\n2. B\n\nTitle: Out\nSteps:\n1. C",
        "| Title | Action |\n|-|-|\n| In | A |\n| | B |\n| Out | C |",
        "| Title | Action |\n|-|-|\n| In | A |\n| In | B |\n| Out | C |",
        "| Title | Steps |\n|-|-|\n| In | 1. A<br>2. B |\n| Out | 1. C |",
    ],
)
def test_two_cases(read, text):
    assert outline(read(text)) == [("", "In", ["A", "B"]), ("", "Out", ["C"])]


@pytest.mark.parametrize(
    "text",
    [
        "# T\n## Steps\n### First\n1. A\n### Second\n2. B",
        "# T\n## First\n1. A\n## Second\n2. B",
        "# T\n1. A\n\n**Now the hard part**\n\n2. B",
        "# T\n## Story\nOnce.\n## Steps\n1. A\n2. B\n## If it fails\n1. Reboot",
        "# T\n| Version | Description |\n|-|-|\n| 1 | Draft |\n\n1. A\n2. B",
        "# T\nPreconditions:\n- Power\n\n1. A\n2. B",
        "# T\nPurpose: to see\n1. A\n2. B",
        "# T\n1. A\n<!--\n2. Old\n-->\n2. B",
        "# T\n1. A\nNote: be quick\n2. B",
        "# T\n## Steps\n- A\n\nNote: be quick\n\n- B",
        "# T\n## Steps\n1. A\n\nNotes:\n- be quick\n\n2. B",
    ],
)
def test_one_case(read, text):
    assert outline(read(text)) == [("", "T", ["A", "B"])]


def test_a_table_of_cases_with_ids(read):
    document = read("""
        | ID | Title | Precondition | Step | Action |
        |-|-|-|-|-|
        | C1 | In | Power | 1 | A |
        | | | | 2 | B |
        | C2 | Out | | 1 | C |
    """)
    assert outline(document) == [("C1", "In", ["A", "B"]), ("C2", "Out", ["C"])]
    assert [case.preconditions for case in document.procedures] == [("Power",), ()]


def test_cases_share_what_stands_above_them(read):
    document = read("""
        # Valves
        ## Preconditions
        - Pump is off
        ## V-1: Open
        1. A
        ## V-2: Shut
        1. B
        ## Clean-up
        - Drain
    """)
    assert outline(document) == [("V-1", "Open", ["A", "Drain"]), ("V-2", "Shut", ["B", "Drain"])]
    assert {case.preconditions for case in document.procedures} == {("Pump is off",)}


def test_a_case_without_steps_and_a_repeated_id_are_reported(read):
    document = read("# V-1: Open\n1. A\n# V-2: Shut\nTo do.\n# V-1: Again\n1. B")
    assert [case.title for case in document.procedures] == ["Open", "Shut", "Again"]
    assert (document.procedures[1].steps, document.procedures[1].description) == ((), "To do.")
    assert set(document.notes) == {
        "line 3: a case with no steps: V-2: Shut",
        "the document: 2 cases have the id V-1",
    }
