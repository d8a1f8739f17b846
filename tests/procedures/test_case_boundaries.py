"""Where cases begin and end in prose, and the doubts where that cannot be told."""

import pytest

FILL = ["Open the tap", "Close the tap"]
DRAIN = ["Pull the plug", "Wait a minute"]


def listed(steps, mark="{}. ", indent=""):
    return "".join(f"{indent}{mark.format(n)}{step}\n" for n, step in enumerate(steps, 1))


def both(form, mark="{}. ", indent=""):
    cases = [("Filling", FILL, "It is full"), ("Draining", DRAIN, "It is dry")]
    return "\n".join(
        form.format(n=n, title=title, steps=listed(steps, mark, indent), result=result)
        for n, (title, steps, result) in enumerate(cases, 1)
    )


def actions(document):
    return [[step.action for step in case.steps] for case in document.procedures]


def problems(document):
    texts = [*document.unaccounted, *(text for case in document.procedures for text in case.unread)]
    return "\n".join(f"{text.text}: {text.problem}" for text in texts)


NAMED = both("## TC-{n}: {title}\n{steps}\nExpected: {result}\n")


@pytest.mark.parametrize("result", ["", "\nExpected: It works\n"])
@pytest.mark.parametrize(("mark", "name"), [("1. ", "a.md"), ("- ", "a.txt"), ("#. ", "a.rst")])
def test_a_rule_divides_two_lists_and_says_so(read, mark, name, result):
    document = read(f"{listed(FILL, mark)}{result}\n----\n\n{listed(DRAIN, mark)}{result}", name)
    assert actions(document) == [FILL, DRAIN]
    assert "Pull the plug: little shows" in problems(document)


def test_a_rule_divides_two_lists_on_a_web_page(read):
    page = "<hr>".join(f"<ul>{listed(steps, '<li>')}</ul>" for steps in (FILL, DRAIN))
    assert actions(read(page, "a.html")) == [FILL, DRAIN]


def test_numbers_that_go_on_below_a_rule_are_one_case(read):
    assert actions(read(f"{listed(FILL)}\n---\n\n3. Pull the plug\n")) == [[*FILL, DRAIN[0]]]


@pytest.mark.parametrize(
    "text",
    [
        both("**{n}. {title}**\n{steps}"),
        both("{n}. {title}\nPriority: High\nSteps:\n{steps}Expected: {result}\n"),
        both("{n}. {title}\n   Purpose: See it work\n   Steps:\n{steps}", indent="      "),
        both("- {title}\n  Steps:\n{steps}  Expected: {result}\n", "", "  "),
        both("- {title}\n{steps}", "Step {}: ", "  "),
        both("- {title}\n{steps}", "- ", "  "),
        both("{title}\nSteps:\n{steps}Expected: {result}\n", ""),
        both("{title}\n{steps}\nExpected: {result}\n", "- "),
        both("Test case: {title}\n{steps}\nExpected: {result}\n", "- "),
        "# Test procedure\nDo these weekly.\n" + both("## {title}\n{steps}"),
        "## Contents of the box\n1. A tank\n2. A hose\n\n"
        + both("Title: {title}\nSteps:\n{steps}"),
        f"# Tank\n## Install\n1. Run the wizard\n2. Restart\n{NAMED}## Filing\n1. Open a ticket\n",
        f"## RS232 (the port)\n```\nmake flash\n```\n{NAMED}",
        both("## TC-{n}: {title}\n- Type: Functional\n{steps}", "- "),
        both("Test case {n}: {title}\n\n{steps}\nPumps:\n", "\n"),
        both("**Test case {n}: {title}**\n\n{steps}")
        + "\nStatus:\n\n- Test case 1: Fill - Pass\n- Open bugs",
    ],
)
def test_two_cases(read, text):
    assert actions(read(text)) == [FILL, DRAIN]


def test_tables_with_their_own_descriptions_under_procedures_are_cases(read):
    form = "### {title}\nDescription: It works\n\n|Step|Action|Expected|\n|-|-|-|\n{steps}"
    text = "# Tank\n## Test procedures\n" + both(form, "|{}|").replace("tap\n", "tap|It turns|\n")
    text = text.replace("plug\n", "plug|It gurgles|\n")
    assert actions(read(text)) == [FILL, DRAIN]


def test_an_item_with_fields_gives_its_id(read):
    form = "{n}. Id: T_0{n}\n   Module: Tanks\n   Name: {title}\n   Steps:\n{steps}"
    cases = read(both(form, indent="      "), "a.txt").procedures
    assert [(case.id, case.title) for case in cases] == [("T_01", "Filling"), ("T_02", "Draining")]


def test_a_lone_item_is_a_title_like_those_of_another_list(read):
    first = both("{n}. {title}\n{steps}", "- ", "   ")
    text = f"## Tank\n{first}## Pump\n1. Start by hand.\n   - Press Start\n   - Press Stop\n"
    assert actions(read(text)) == [FILL, DRAIN, ["Press Start", "Press Stop"]]


def test_a_bullet_beside_titles_is_a_case_of_one_step(read):
    text = both("- {title}\n{steps}", "- ", "  ") + "- No water on the floor\n"
    assert actions(read(text)) == [FILL, DRAIN, ["No water on the floor"]]


def test_a_last_heading_that_checks_something_stays_a_case(read):
    steps = ["Lift the lid", "Check that the alarm sounds"]
    assert actions(read(f"{NAMED}## Alarm\n{listed(steps)}")) == [FILL, DRAIN, steps]


def test_steps_above_named_cases_still_prepare_them(read):
    document = read(f"# Tank\n1. Start the pump\n{NAMED}")
    assert actions(document) == [["Start the pump", *FILL], ["Start the pump", *DRAIN]]


def test_the_background_of_scenarios_is_their_setup(read):
    scenario = "Scenario: {}\nWhen I open the tap\nThen it runs\n\n"
    text = "Background:\nGiven a tank\nAnd a hose\n\n" + scenario.format("A") + scenario.format("B")
    assert actions(read(text)) == [["a tank", "a hose", "I open the tap", "it runs"]] * 2


def test_each_paragraph_of_given_when_then_is_a_case(read):
    text = "Given a tank\nWhen I fill it\nThen it holds\n\n" * 2
    assert actions(read(text, "a.txt")) == [["a tank", "I fill it", "it holds"]] * 2


def test_an_order_to_observe_a_status_is_a_step(read):
    steps = ["Open the tap", "Observe status: filling", "Close the tap"]
    assert actions(read(f"# Tank\n{listed(steps, '- ')}")) == [steps]


def test_shared_results_are_not_paired_with_the_steps(read):
    text = "# Tank\n" + both("## {title}\n{steps}") + "## Expected results\n- No leak\n- No noise\n"
    assert [case.expected for case in read(text).procedures] == [("No leak", "No noise")] * 2


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (f"{NAMED}## Smoke\n{listed(DRAIN)}", "these steps are not read as a case"),
        (f"## RS232 (the port)\n{NAMED}", "this has no steps"),
        ("Open the tap\nExpected: Full\nPull the plug\nExpected: Dry\n", "between two results"),
        (both("\\## {title}\n\nSteps:\n{steps}", "- "), "marked as a heading"),
        (f"Initial steps:\n{listed(FILL)}\nSteps:\n1. Do the initial steps\n", "calls the set-up"),
        ("|Step|Action|\n|-|-|\n|1|Open it|\n|2|Shut it|\n|Finally|Open it|\n", "is no number"),
        ('Title,Steps\nFill,"Ground: dry floor\n1. Open it\n2. Shut it"\n', "above step 1"),
    ],
)
def test_a_doubtful_reading_says_so(read, text, why):
    assert why in problems(read(text, "a.csv" if text.startswith("Title,") else "a.md"))
