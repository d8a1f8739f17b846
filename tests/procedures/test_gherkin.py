import pytest

from stepsmith.errors import InputError

FEATURE = '''
    @REQ-7
    Feature: Tank
      Background:
        Given air

      @TC-1 @slow
      Scenario: Fill
        And the valves
          | name | a\\|b |
        When I send
          """
          open
            now
          """
        Given more air
        Then it flows
        But it is quiet

      Rule: Limits
        Scenario Outline: Drain
          When I drain <litres>
          Examples:
            | litres |
            | 1      |
            | 2      |

        Scenario: Later
'''


def test_each_compiled_scenario_is_a_case(read, brief):
    document = read(FEATURE, "a.feature")
    assert brief(document) == [
        "TC-1|Fill: 1 (setup) air; 2 (setup) the valves [| name | a\\|b |]; "
        "3 I send [open\n  now]; 4 more air; 5 it flows -> it flows; 6 it is quiet -> it is quiet",
        "|Drain (example 1): 1 (setup) air; 2 I drain 1",
        "|Drain (example 2): 1 (setup) air; 2 I drain 2",
        "|Later:",
    ]
    assert document.procedures[0].requirements == ("REQ-7",)
    assert document.procedures[0].steps[0].where == "line 5"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.feature", "# language: fr\nFonctionnalité: F\nScénario: S\nSoit air\nQuand go"),
        ("a.feature.md", "# Feature: F\n## Scenario: S\n* Given air\n* When go\n"),
    ],
)
def test_other_languages_and_markdown(read, brief, name, text):
    assert brief(read(text, name)) == ["|S: 1 (setup) air; 2 go"]


def test_a_fault_names_its_line(read):
    with pytest.raises(InputError, match=r"a\.feature is not valid Gherkin: line 5: inconsistent"):
        read("Feature: F\nScenario: S\nGiven a\n|a|b|\n|c|\n", "a.feature")


def test_a_step_that_gherkin_takes_for_prose_is_noted(read):
    document = read("Feature:\nScenario: S\ngiven air\nWhen\xa0I go", "a.feature")
    assert document.notes == (
        "line 2: Gherkin takes this for a description, not a step: given air",
    )
