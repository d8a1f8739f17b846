"""reST, and the ways of numbering sections that any kind of document may use."""

import pytest

HEAD = "=========\nTC-1: In\n=========\n\n"


@pytest.mark.parametrize(
    "body",
    [
        "Steps\n-----\n#. Open\n#. **Fill**\n\nExpected\n--------\n#. Opened\n#. Full",
        ":Author: Ops\n:Steps: 1. Open\n        2. Fill\n"
        ":Expected Results:\n  1. Opened\n  2. Full",
        ".. test_action::\n   :step: Open\n   :result: Opened\n\n"
        ".. test_action::\n   :step:\n      Fill\n   :result:\n      Full",
        ".. test_step:: 1\n\n   Open\n\n.. test_result:: 1\n\n   Opened\n\n"
        ".. test_step:: 2\n\n   Fill\n\n.. test_result:: 2\n\n   Full",
        "+--------+----------+\n| Action | Expected |\n+========+==========+\n"
        "| Open   |          |\n|        | Opened   |\n+--------+----------+\n"
        "| Fill   | Full     |\n+--------+----------+",
        "==== ====== ========\nStep Action Expected\n==== ====== ========\n1    Open\n"
        "            Opened\n2    Fill   Full\n==== ====== ========",
        ".. list-table::\n   :header-rows: 1\n\n   * - Action\n     - Expected\n"
        "   * - Open\n     - Opened\n   * - Fill\n     - Full",
    ],
)
def test_rst(read, brief, body):
    assert brief(read(HEAD + body, "a.rst")) == ["TC-1|In: 1 Open -> Opened; 2 Fill -> Full"]


def test_rst_listings_and_inline_markup(read):
    document = read(
        """
        :Test ID: T-9

        1. Run ``ls *.log`` as :guilabel:`Root`::

             1. not a step

        2. See `help <docs/h.html>`_

        .. code-block:: sh

           make *all*

        .. include:: other.rst

        3. Stop
        """,
        "a.rst",
    )
    (case,) = document.procedures
    assert case.id == "T-9"
    assert [step.action for step in case.steps] == [
        "Run `ls *.log` as Root:\n1. not a step",
        "See help (docs/h.html)\nmake *all*",
        "Stop",
    ]
    assert document.notes == ("line 14: left out the directive include: other.rst",)


def test_sections_that_are_numbered_like_steps(read, brief):
    text = (
        "Pump\n\n1. Purpose\nTo see.\n2. Procedure\n2.1 Open\n2.2 Fill\n3. Expected results\nFull."
    )
    document = read(text, "a.txt")
    assert brief(document) == ["|Pump: 2.1 Open; 2.2 Fill"]
    assert document.procedures[0].expected == ("Full.",)


def test_a_table_of_parameter_rows(read):
    (case,) = read(
        "# T\n1. Set <volts>\n## Test data\n| Volts | Note |\n|-|-|\n| 3 | low |"
    ).procedures
    assert (case.steps[0].action, case.parameters) == (
        "Set ${Volts}",
        ({"Volts": "3", "Note": "low"},),
    )


def test_a_table_of_steps_is_no_part_of_the_list_above_it(read, brief):
    text = "# T\n## Preconditions\n1. Power\n\n|Step|Action|\n|-|-|\n|1|Open|\n\nExpected: Fine"
    document = read(text)
    assert brief(document) == ["|T: 1 Open"]
    assert (document.procedures[0].preconditions, document.procedures[0].expected) == (
        ("Power",),
        ("Fine",),
    )


def test_a_step_that_runs_another_case_needs_a_person(read):
    (step,) = read("1. Do case 3").procedures[0].steps
    assert step.problem == "it runs case 3; write those steps out here"
