import json
import re

from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from stepsmith.procedures import Document
from stepsmith.procedures.assemble import assemble
from stepsmith.procedures.document import stored_document
from stepsmith.procedures.notes import Notes
from stepsmith.procedures.text import text_blocks

# Each @ becomes a word that occurs nowhere else.
LINES = [
    *("", "", "---", "===", "```", "@", "@:", "**@**", "<!-- @ -->", "![](@)"),
    *(
        "# @",
        "## @",
        "### @",
        "## TC-1: @",
        "TC-2: @",
        "Title: @",
        "ID: @",
        "# Title: @",
        "# ID: @",
    ),
    *("1. @", "2. @", "3. @:", "1.", "a) @", "1.1 @", "- @", "2. Cleanup: @", "2. @ Expected: @"),
    *("Step 1", "Step 2: @", "## Step 1", "## Step 2: @", "- Step 1: @", "- Steps 1-2: @"),
    *("## Steps", "# Steps", "Steps:", "Action: @", "## Expected", "Expected:", "Expected: @"),
    *("- Expected: @", "Data: @", "Note: @", "## Notes", "## Setup", "## Cleanup", "Cleanup: @"),
    *("Preconditions:", "Requirements: @", "Purpose: @", "- Status: @"),
    *("| Step | Action | Expected |", "| ID | Title | Steps |", "|-|-|", "| 1 | @ | @ |"),
    *("| @ | @ | @ | @ |", "| | | @ |", "| ID | @ |", "| @ | @ |"),
]
documents = st.lists(st.tuples(st.sampled_from(["", "", "", "   "]), st.sampled_from(LINES)))


def understand(text):
    notes = Notes()
    procedures = assemble(text_blocks(text, markdown=True), notes)
    return Document(tuple(procedures), notes.in_order(), tuple(notes.mappings))


def write(lines):
    pieces = "\n".join(indent + line for indent, line in lines).split("@")
    return "".join(f"{piece}Word{n}x" for n, piece in enumerate(pieces[:-1])) + pieces[-1]


@settings(max_examples=500, suppress_health_check=[HealthCheck.too_slow])
@given(documents)
def test_no_text_vanishes(lines):
    text = write(lines)
    assume(not text.lstrip().startswith("---"))  # In front matter, "# ..." is a YAML comment.
    kept = json.dumps(understand(text).to_json())
    assert [word for word in re.findall(r"Word\d+x", text) if word not in kept] == []


@settings(max_examples=200)
@given(documents)
def test_json_reads_back_the_same(lines):
    document = understand(write(lines))
    assert stored_document(json.loads(json.dumps(document.to_json())), "steps.json") == document


@given(st.text(alphabet='1a.)#|-*_`"\\<>[]!: \t\n²é'))
def test_any_text_gives_labelled_steps_or_none(text):
    for procedure in understand(text).procedures:
        assert all(step.label and step.action for step in procedure.steps)
