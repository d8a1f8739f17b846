"""XML, JSON, JSON Lines and YAML: what people write, and what tools export."""

import json
from xml.sax.saxutils import escape

import pytest

ONE_CASE = ["T1|In: 1 Open -> Opened; 2 Fill [5 l]"]


def azure_step(action, expected=""):
    strings = (
        f"<parameterizedString>{escape(t)}</parameterizedString>" for t in (action, expected)
    )
    return f"<step id='9' type='ActionStep'>{''.join(strings)}<description/></step>"


FILES = {
    "hand.yaml": """
        id: T1
        title: In
        steps:
          - step: Open
            expected_result: Opened
          - {do: Fill, data: 5 l}
    """,
    "named.yml": """
        "T1: In":
          steps:
            1: {action: Open, expect: Opened}
            2: {action: Fill, input: 5 l}
    """,
    "anchors.yaml": """
        common: &open {action: Open, expected: Shut}
        procedures:
          - id: T1
            name: In
            steps: [{<<: *open, expected: Opened}, {step: 2, action: Fill, data: 5 l}]
    """,
    "ours.yaml": """
        format: 1
        procedures:
          - id: T1
            title: In
            steps: [{action: Open, expected: Opened}, {action: Fill, data: 5 l}]
    """,
    "rows.jsonl": """
        {"case_id": "T1", "title": "In", "step": 1, "action": "Open", "expected": "Opened"}

        {"case_id": "T1", "step": 2, "action": "Fill", "data": "5 l"}
    """,
    "xray.json": """[{"testtype": "Manual", "key": "T1", "fields": {"summary": "In"}, "steps": [
        {"action": "*Open*", "data": "", "result": "Opened"},
        {"action": "Fill", "data": "5 l"}]}]""",
    "qase.json": """{"suites": [{"title": "Tank", "cases": [{"id": "T1", "title": "In",
        "steps_type": "classic", "steps": [{"position": 1, "action": "**Open**",
        "expected_result": "Opened", "steps": []},
        {"position": 2, "action": "Fill", "data": "5 l"}]}]}]}""",
    "testrail.xml": """<suite><name>S</name><sections><section><name>A</name><sections><section>
        <cases><case><id>T1</id><title>In</title><template>Test Case (Steps)</template><custom>
        <steps_separated><step><index>1</index><content>Open
        Expected Result:
        Opened</content></step><step><index>2</index><content>Fill</content>
        <additional_info>5 l</additional_info></step></steps_separated></custom></case></cases>
        </section></sections></section></sections></suite>""",
    "testlink.xml": """<?xml version="1.0" encoding="UTF-8"?>
        <testcases><testcase internalid="4" name="In"><externalid>T1</externalid><steps>
        <step><step_number>1</step_number><actions><![CDATA[<p>Open&nbsp;</p>]]></actions>
        <expectedresults><![CDATA[<p>Opened</p>]]></expectedresults></step>
        <step><step_number>2</step_number><actions>Fill</actions><data>5 l</data></step>
        <step><step_number>3</step_number><actions/></step></steps></testcase></testcases>""",
    "zephyr.xml": """<project><testCases><testCase id="98" key="T1"><name>In</name>
        <testScript type="steps"><steps><step index="0"><description>Open</description>
        <expectedResult>Opened</expectedResult><testData>NA</testData></step><step index="1">
        <description><![CDATA[<var>Fill</var>]]></description><testData>5 l</testData></step>
        </steps></testScript></testCase></testCases></project>""",
    "polarion.xml": """<testcases><testcase id="T1"><title>In</title><test-steps><test-step>
        <test-step-column id="step">Open</test-step-column>
        <test-step-column id="expectedResult">Opened</test-step-column></test-step><test-step>
        <test-step-column id="step">Fill</test-step-column>
        <test-step-column id="data">5 l</test-step-column></test-step>
        </test-steps></testcase></testcases>""",
}


@pytest.mark.parametrize("name", FILES)
def test_one_case_in_every_tree(read, brief, name):
    assert brief(read(FILES[name], name)) == ONE_CASE


def test_yaml_keeps_text_as_it_is_written(read, brief):
    document = read(
        """
        id: 007
        preconditions: [Power, Air]
        cleanup: [Wipe]
        setup: [Plug in]
        requirements: [R-1]
        parameters: {volts: [1.10, 5], mode: NO}
        expected: [Fine]
        owner: Ops
        steps:
          - Set <volts> in {mode}
          - Enter the name: on
        ---
        title: Later
        steps: []
        """,
        "a.yaml",
    )
    assert brief(document) == [
        "007|007: 1 (setup) Plug in; 1 Set ${volts} in ${mode}; 2 Enter the name: on; "
        "1 (cleanup) Wipe",
        "|Later:",
    ]
    case = document.procedures[0]
    assert case.parameters == ({"volts": "1.10", "mode": "NO"}, {"volts": "5", "mode": "NO"})
    assert (case.preconditions, case.expected) == (("Power", "Air"), ("Fine",))
    assert case.requirements == ("R-1",)
    assert 'the document: left out "owner": Ops' in document.notes


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '["Open", "Fill"]'),
        ("a.json", '{"procedures": [{"steps": [{"step": "Open"}, {"step": "Fill"}]}]}'),
        ("a.yaml", "- Open\n- Fill"),
        ("a.yaml", "steps: |\n  1. Open\n  2. Fill"),
        ("a.jsonl", '{"step": "Open"}\n{"step": "Fill"}'),
        ("a.xml", "<test><steps><step>Open</step><step>Fill</step></steps></test>"),
    ],
)
def test_bare_steps(read, brief, name, text):
    assert brief(read(text, name)) == ["|a: 1 Open; 2 Fill"]


def test_zephyr_scripts_and_parameters(read, brief):
    def case(key, script, rest=""):
        rest += f"<testScript>{script}</testScript>"
        return f"<testCase key='{key}'><name>N</name>{rest}</testCase>"

    def row(value):
        pair = f"<testData index='0'><name>User</name><value>{value}</value></testData>"
        return f"<testDataRow><testDataColumns>{pair}</testDataColumns></testDataRow>"

    step = (
        "<steps><step index='0'><description>Be &lt;var>User&lt;/var></description></step></steps>"
    )
    default = "<parameter><name>User</name><defaultValue>c</defaultValue></parameter>"
    issue = "<issues><issue><key>R-1</key><summary>Ads</summary></issue></issues>"
    bdd = 'Given air\nWhen I am "&lt;User>"\nThen it flows\nExamples:\n|User|\n|d|\n|e|'
    cases = [
        case("A", step, f"<testDataWrapper>{row('a')}{row('b')}</testDataWrapper>"),
        case("B", step, f"<parameters>{default}</parameters>{issue}"),
        case("C", f"<details>{bdd}</details>"),
    ]
    document = read(f"<project><testCases>{''.join(cases)}</testCases></project>", "a.xml")
    assert brief(document) == [
        "A|N: 1 Be ${User}",
        "B|N: 1 Be ${User}",
        'C|N: 1 (setup) air; 2 I am "${User}"; 3 it flows -> it flows',
    ]
    rows = [[row["User"] for row in case.parameters] for case in document.procedures]
    assert rows == [["a", "b"], ["c"], ["d", "e"]]
    assert document.procedures[1].requirements == ("R-1",)


def test_an_azure_work_item(read, brief):
    steps = azure_step("<DIV><P>Be @user &amp; press &lt;Enter&gt;</P></DIV>", "<P>In<BR/></P>")
    call = f"<compref ref='812'>{azure_step('Go')}</compref>"
    rows = "<NewDataSet><Table1><user>a</user></Table1></NewDataSet>"
    fields = {
        "System.Title": "In",
        "Microsoft.VSTS.TCM.Steps": f"<steps>{steps}{call}</steps>",
        "Microsoft.VSTS.TCM.LocalDataSource": rows,
    }
    document = read(json.dumps({"value": [{"id": 5, "fields": fields}]}), "a.json")
    assert brief(document) == [
        "5|In: 1 Be ${user} & press <Enter> -> In; 2 [shared steps: 812]; 3 Go"
    ]
    (case,) = document.procedures
    assert case.parameters == ({"user": "a"},)
    assert [bool(step.problem) for step in case.steps] == [False, True, False]


def test_xray_iterations(read):
    info = {"summary": "In", "steps": [{"action": "Be ${User}"}, {"callTestIssueId": "77"}]}
    runs = [
        {"name": "Run", "parameters": [{"name": "User", "value": v}], "steps": []} for v in "ab"
    ]
    document = read(json.dumps({"tests": [{"testInfo": info, "iterations": runs}]}), "a.json")
    (case,) = document.procedures
    assert case.parameters == ({"User": "a"}, {"User": "b"})
    assert case.steps[1].problem == "the shared steps 77 are not in this file"


def test_testlink_ghosts_pictures_and_old_cases(read):
    def case(number, *actions):
        steps = "".join(f"<step><actions>{escape(action)}</actions></step>" for action in actions)
        return (
            f"<testcase name='N'><externalid>{number}</externalid><steps>{steps}</steps></testcase>"
        )

    ghost = '[ghost]"Step":{},"TestCase":"MOK-{}","Version":1[/ghost]'.format
    old = "<testcase name='O'><steps>&lt;ol>&lt;li>X&lt;li>Y&lt;/ol></steps></testcase>"
    cases = case(1, "A", '<img src="a.png">') + case(2, ghost(1, 1), ghost(1, 9), ghost(3, 2)) + old
    first, second, third = read(f"<testsuite>{cases}</testsuite>", "a.xml").procedures
    assert first.steps[1].problem == "the step is only an image"
    assert second.steps[0].action == "A"
    assert [step.problem for step in second.steps] == [
        "",
        "the shared steps MOK-9 are not in this file",
        "the shared steps MOK-2 call themselves",
    ]
    assert [step.action for step in third.steps] == ["X", "Y"]


def test_no_entry_of_a_list_of_steps_is_dropped(read, brief):
    document = read("steps:\n- Click: Save\n- Expected: Saved\n- {call: x, with: y}", "a.yaml")
    assert brief(document) == ["|a: 1 Click: Save -> Saved; 2 call: x\nwith: y"]
    assert [bool(step.problem) for step in document.procedures[0].steps] == [False, True]
