"""`stepsmith accept`."""

import pytest

from stepsmith.errors import InputError
from stepsmith.review.accepting import accept


def test_a_draft_is_taken_with_its_import_helper_and_fixture(styled):
    steps = ["Switch to fast mode gently", "Rinse 4 times gently", "Drain the spare tank gently"]
    styled.generate("Pump 7 litres", *steps)
    for label in "324":
        assert ("unresolved", label) in styled.problems()
        accept(styled.path, label, styled.kb)
    assert styled.run() == ["pump 7", "mode FAST", "rinse 4", "drain"]
    assert styled.problems() == []
    assert "Best draft" not in styled.text
    (test,) = styled.generate().tests
    assert (test.change, [step.edited for step in test.steps]) == ("unchanged", [0, 1, 1, 1])


def test_the_command_names_a_test_where_a_file_has_several(own, cli):
    other = {"id": "TC-2", "title": "Other", "steps": [{"action": "Pump 2 litres gently"}]}
    own.generate("Pump 7 litres gently", others=[other])
    refused = cli("accept", own.path, "--step", "1")
    assert refused.code == 2 and "::test_tc_1" in refused.err
    done = cli("accept", f"{own.path}::test_tc_2", "--step", "1", "--json")
    assert (done.code, done.json["code"]) == (0, "bench.pump(2)")
    assert own.problems() == [("unresolved", "1")]


@pytest.mark.parametrize(
    ("label", "old", "new", "message"),
    [
        ("1", "def ", "def ", "no step 1 .* These are: 2"),
        ("2", "#     bench.pump(7)", "#     bench.pump(7)\nbench.drain()", "code of yours"),
        ("2", "#     bench.pump(7)", "#", "has no draft"),
        ("2", "#     bench.pump(7)", "#     bench.pump(", "not valid Python"),
        ("2", "#     bench.pump(7)", "#     hose.pump(7)", "`hose`, which nothing supplies"),
        ("2", "#     bench.pump(7)", "#     bench.pump(7, 8, 9)", "is wrong"),
    ],
)
def test_what_cannot_be_accepted_changes_nothing(project, label, old, new, message):
    project.generate("Read the gauge", "Pump 7 litres gently")
    project.edit(old, new)
    before = project.text
    with pytest.raises(InputError, match=message):
        accept(project.path, label, project.kb)
    assert project.text == before


def test_a_draft_for_words_that_have_changed_is_not_taken(project):
    project.generate("Pump 7 litres gently")
    project.describe("Pump 8 litres gently")
    with pytest.raises(InputError, match="procedure has changed"):
        accept(project.path, "1", project.kb)
