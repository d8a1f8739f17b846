"""Layouts that follow no tool: packed cells, odd headers, forms, and markup inside markup."""

import csv
import io

import pytest


@pytest.fixture
def sheet(read):
    def run(*rows):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        return read(text.getvalue(), "cases.csv")

    return run


def unread(document):
    texts = [*document.unaccounted, *(t for case in document.procedures for t in case.unread)]
    return [text.text for text in texts]


@pytest.mark.parametrize(
    ("cell", "actions"),
    [
        ("1. Open it 2. Fill it 3.Shut it", ["Open it", "Fill it", "Shut it"]),
        ("1.Open it 2.shut it", ["Open it", "shut it"]),
        ("1. Open it     3. (Slowly) shut it", ["Open it", "(Slowly) shut it"]),
        ("1. Open it<br>2. Shut it", ["Open it", "Shut it"]),
        ("1. Open it. 2. Fill it\n3. Shut it", ["Open it.", "Fill it", "Shut it"]),
        ("Step 1: Open it Step 2: Shut it", ["Open it", "Shut it"]),
        ("Open it\n2. Shut it", ["Open it", "Shut it"]),
        ("Open the tap\nWait until it\nruns clear", ["Open the tap", "Wait until it runs clear"]),
        ("Prime the pump.\nBleed the line.", ["Prime the pump.", "Bleed the line."]),
        ("# Open it\n# Shut it", ["Open it", "Shut it"]),
        ("1> Open it\n2> Shut it", ["Open it", "Shut it"]),
        ("1. Set it to 2. Then wait", ["Set it to 2. Then wait"]),
        ("1. Pick tank 2. Then wait\n2. Stop", ["Pick tank 2. Then wait", "Stop"]),
        ("Log in as:\nName: ann\nPin: 7", ["Log in as:\nName: ann\nPin: 7"]),
    ],
)
def test_the_steps_in_one_cell(sheet, cell, actions):
    (case,) = sheet(["ID", "Steps", "Expected"], ["T-1", cell, "It is full"]).procedures
    assert [(step.action, step.problem) for step in case.steps] == [(a, "") for a in actions]


def test_a_number_that_may_be_a_value_or_a_step_needs_a_person(sheet):
    (case,) = sheet(["ID", "Steps"], ["T-1", "1. Pick tank 2. Press Go"]).procedures
    assert "may start another step" in case.steps[0].problem


@pytest.mark.parametrize(
    "header",
    [
        ["ID", "Description", "Input/Action", "Expected output"],
        ["ID", "Description / Summary", "What we do", "Expected"],
        ["ID", "Name", "Steps", "Expcted Results"],
        ["ID", "Name", "Steps", "Expecting result"],
    ],
)
def test_the_action_is_found_under_an_odd_name(sheet, header):
    (case,) = sheet(header, ["T-1", "Filling", "1. Open it\n2. Wait 3 s", "It is full"]).procedures
    assert [step.action for step in case.steps] == ["Open it", "Wait 3 s"]
    assert (case.expected, case.unread) == (("It is full",), ())


def test_an_unexpected_result_is_not_taken_for_a_misspelling(sheet):
    document = sheet(["ID", "Steps", "Unexpected result"], ["T-1", "Open it", "It bursts"])
    assert (document.procedures[0].steps[0].expected, unread(document)) == ("", ["It bursts"])


def test_inputs_are_the_actions_where_the_steps_are_empty(sheet, brief):
    document = sheet(["Steps", "Inputs", "Expected"], ["", "Open it", "Open"], ["", "Shut it", ""])
    assert brief(document) == ["|cases: 1 Open it -> Open; 2 Shut it"]


def test_rows_that_each_list_steps_are_cases(sheet, brief):
    rows = [["Filling", "1. Open it\n2. Wait", ""], ["Filling", "1. Tilt it\n2. Shut it", ""]]
    assert brief(sheet(["Focus", "Steps", "Expected"], *rows)) == [
        "|Filling: 1 Open it; 2 Wait",
        "|Filling: 1 Tilt it; 2 Shut it",
    ]


def test_a_form_with_numbered_preconditions_comes_round_again(sheet, brief):
    def form(n):
        return [
            ["Test Case ID", f"T-{n}", "", ""],
            ["S #", "Prerequisites:", "S #", "Test Data"],
            ["1", f"Tank {n} is empty", "1", ""],
            ["2", "Power is on", "2", ""],
            ["Step #", "Step Details", "Expected Results", ""],
            ["1", f"Open tap {n}", "Water flows", ""],
        ]

    document = sheet(*form(1), *form(2))
    assert brief(document) == [f"T-{n}|T-{n}: 1 Open tap {n} -> Water flows" for n in (1, 2)]
    assert document.procedures[1].preconditions == ("Tank 2 is empty", "Power is on")


def test_a_value_goes_on_in_the_rows_below_its_name(sheet, brief):
    document = sheet(["ID", "T-1"], ["Steps", "1. Open it"], ["", "2. Shut it"], ["Owner", "Ops"])
    assert brief(document) == ["T-1|T-1: 1 Open it; 2 Shut it"]


def test_an_html_table_in_markdown(read, brief):
    document = read("""
        # Taps
        <table><tr><th>Step</th><th>Expected</th></tr>
        <tr><td>Test case 1</td><td></td></tr>

        <tr><td>Open it</td><td>It runs</td></tr>
        <tr><td>Test case 2</td><td></td></tr><tr><td>Shut it</td><td>It stops</td></tr>
        </table>
        """)
    assert brief(document) == ["1|1: 1 Open it -> It runs", "2|2: 1 Shut it -> It stops"]
    assert document.procedures[0].steps[0].where == "line 3, block 3"


def test_terms_and_definitions_as_steps(read, brief):
    page = "<h1>Tap</h1><dl><dt>Open it<dd>It runs<dd>It is cold<dt>Turn it off</dt></dl>"
    assert brief(read(page, "a.html")) == ["|Tap: 1 Open it -> It runs\nIt is cold; 2 Turn it off"]


def test_a_page_that_is_preformatted_text(read, brief):
    assert brief(read("<pre>\n1. Open it\n2. Shut it\n</pre>", "a.html")) == [
        "|a: 1 Open it; 2 Shut it"
    ]


SCENARIOS = (
    "Feature: A\n Scenario: Fill\n  When I open it\n  Then it runs\n"
    "Feature: B\n # Dry\n Scenario: Stop\n  When I shut it\n  Then it stops\n"
)


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.md", f"# Taps\n```gherkin\n{SCENARIOS}```\n"), ("a.txt", SCENARIOS.replace("# Dry", ""))],
)
def test_scenarios_in_a_fence_or_under_several_features(read, name, text):
    actions = [[step.action for step in case.steps] for case in read(text, name).procedures]
    assert actions == [["I open it", "it runs"], ["I shut it", "it stops"]]


def test_a_scenario_under_a_step_is_its_listing(read):
    (case,) = read("1. Save this:\n```\nWhen I open it\nThen it runs\n```\n2. Run it\n").procedures
    assert case.steps[0].action == "Save this:\nWhen I open it\nThen it runs"


def test_an_id_on_a_heading_of_its_own(read, brief):
    document = read("### TC001\n## Fill\n1. Open it\n### TC002\n## Stop\n1. Shut it\n")
    assert brief(document) == ["TC001|Fill: 1 Open it", "TC002|Stop: 1 Shut it"]


def test_bullets_as_the_fields_of_a_case(read):
    document = read("""
        # T-1: Fill
        - Suite: Taps
        - Water: must be cold
        - Preconditions: The tank is empty

        ## Steps
        1. Open it

        Expected: It runs
        Test Status: Passed
        """)
    (case,) = document.procedures
    assert (case.preconditions, case.expected) == (("The tank is empty",), ("It runs",))
    assert unread(document) == ["must be cold"]


def test_a_result_between_two_lists_is_checked_there(read):
    text = "# T-1\nSteps:\n- Open it\n- Wait\n\nExpected: It runs\n\nSteps:\n- Shut it\n"
    (case,) = read(text).procedures
    assert [step.expected for step in case.steps] == ["", "It runs", ""]


def test_a_long_list_of_descriptions_is_a_list_of_cases(sheet):
    rows = [[f"Tank {n} with no lid", "It spills"] for n in range(12)]
    assert [len(c.steps) for c in sheet(["Description", "Expected"], *rows).procedures] == [1] * 12


def test_a_summary_below_the_cases_is_no_case(sheet):
    rows = [[f"1. Open tap {n}\n2. Wait", "It runs"] for n in range(3)]
    document = sheet(["Steps", "Expected"], *rows, ["All taps were covered", ""])
    assert [len(case.steps) for case in document.procedures] == [2, 2, 2]
    assert unread(document) == ["All taps were covered"]


def test_a_whole_case_in_each_cell(read, brief):
    cell = "<td>Case {0}<br>Steps:<br>1. Open tap {0}<br>2. Wait<br>Expected: It runs</td>"
    rows = "".join(f"<tr>{cell.format(n)}<td>Pass</td></tr>" for n in (1, 2))
    document = read(f"<table><tr><th>Case</th><th>Verdict</th></tr>{rows}</table>", "a.html")
    assert brief(document) == [f"{n}|{n}: 1 Open tap {n}; 2 Wait" for n in (1, 2)]
    assert (document.procedures[1].expected, unread(document)) == (("It runs",), [])


def test_a_scenario_in_the_only_row_of_a_table(read, brief):
    table = (
        "<tr><td colspan=2>Scenario {0}: Fill<tr><td>Preconditions<td>Steps"
        "<tr><td>Power is on<td>When I open tap {0}<br>Then it runs"
    )
    document = read(f"<table>{table.format(1)}{table.format(2)}</table>", "a.html")
    assert brief(document) == [f"{n}|Fill: 1 I open tap {n}; 2 it runs -> it runs" for n in (1, 2)]


def test_a_common_section_opens_each_case_after_it(read, brief):
    document = read("""
        ## Common to all
        **Setup**
        1. Plug it in
        ## TAP001.001 Fill
        **Test configuration data**
        1. `MODE` = fast

        **Steps**
        - Open it
        - Wait
        """)
    assert brief(document) == ["TAP001.001|Fill: 1 (setup) Plug it in; 2 Open it; 3 Wait"]


def test_a_section_of_information_names_the_case_around_it(read, brief):
    text = "# Fill\n## Test Case Information\n- Test ID: T-1\n## Steps\n1. Open it\n"
    assert brief(read(text)) == ["T-1|Fill: 1 Open it"]


def test_a_list_above_the_steps_that_orders_nothing_needs_a_person(read, brief):
    document = read("# T-1\n1. A leaky tap\n2. A slow drain\n\nSteps:\n1. Open it\n")
    assert brief(document) == ["T-1|T-1: 1 Open it"]
    assert unread(document) == ["A leaky tap A slow drain"]


@pytest.mark.parametrize(
    "text",
    [
        "1. Open it\n2 Shut it\n",
        "Steps: 1) Open it  2) Shut it\n",
        "- Owner: Ops\n- Steps: 1) Open it  2) Shut it\n",
        "Test Case 1:\n -Open it\n -Shut it\n",
    ],
)
def test_lists_typed_in_haste(read, text):
    assert [step.action for step in read(text).procedures[0].steps] == ["Open it", "Shut it"]


def test_a_blank_record_of_results_is_no_case(read):
    table = "| TC | Description | Result |\n|-|-|-|\n| 1 | Fill | |\n"
    assert len(read(f"## TC-1: Fill\n1. Open it\n## Overall\n{table}").procedures) == 1


def test_counted_rows_that_list_steps_with_any_sign_are_cases(sheet, brief):
    rows = [[n, f"Tap {n}", f"# Open tap {n}\n# Wait"] for n in (1, 2)]
    assert brief(sheet(["ID", "Description", "Steps"], *rows)) == [
        f"{n}|{n}: 1 Open tap {n}; 2 Wait" for n in (1, 2)
    ]


def test_a_title_typed_again_in_another_way_opens_no_case(sheet, brief):
    rows = [["T-1", "Fill", "1", "Open it"], ["T-1", "Filling", "2", "Shut it"]]
    assert brief(sheet(["ID", "Title", "Step", "Action"], *rows)) == [
        "T-1|Fill: 1 Open it; 2 Shut it"
    ]


@pytest.mark.parametrize("mark", ['"', "-", "〃"])
def test_a_ditto_mark_starts_no_case(sheet, mark):
    document = sheet(
        ("ID", "Title", "Action", "Expected"),
        ("TC-1", "Filling", "Open the tap", "It runs"),
        (mark, "", "Shut the tap", "It stops"),
    )
    assert [len(case.steps) for case in document.procedures] == [2]


def test_a_heading_that_lost_its_first_letter(read):
    text = "Steps:\n\n1. Open the tap\n2. Shut the tap\n\nxpected Result:\n  The basin is full\n"
    (case,) = read(text, "case.txt").procedures
    assert case.steps[-1].action == "Shut the tap"
    assert "The basin is full" in (*case.expected, case.steps[-1].expected)
