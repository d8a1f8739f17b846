"""With no model, a step whose meaning is in doubt is left for a person."""

import pytest

from stepsmith.english.wording import read

DOUBTFUL = [
    'Verify that "README.md" contains just "Sample"',
    "Verify that the file *.tmp does not exist",
    'Verify that the file "*.tmp" does not exist',
    'Verify that "README.md" does not contain red/green',
    'Verify that "README.md" does not contain "red|green"',
    'Create a branch "<your name>"',
    "Create a branch <name>",
    'Create a branch "$BRANCH"',
    'Create a branch "{{branch}}"',
    "Make 0,500 commits",
    "Stage a.txt,b.txt",
]
PLAIN = [
    'Verify that "README.md" still contains "Sample"',
    'Now create a branch "topic/one"',
    'Write "*.tmp" to ".gitignore"',
    'Verify that "README.md" contains "Why?"',
    "Make 1,000 commits",
]


def test_only_plain_values_and_words_are_resolved(git):
    steps = git.generate([*DOUBTFUL, *PLAIN])
    texts = zip([*DOUBTFUL, *PLAIN], steps, strict=True)
    assert [text for text, step in texts if step["status"] != "unresolved"] == PLAIN


def test_a_comma_before_a_unit_may_be_a_decimal_comma(project):
    project.write("pairs.csv", "step,code\nSet the supply to 5 V,supply.set(5)\n")
    project.build("pairs.csv")
    steps = project.generate([f"Set the supply to {n} V" for n in ("1,250", "0,5", "1,250.5")])
    assert [step["status"] for step in steps] == ["unresolved", "unresolved", "adapted"]
    assert "decimal comma" in steps[0]["problems"][0]


@pytest.mark.parametrize(
    ("text", "without"),
    [
        ("Delete just the log", "Delete the log"),
        ("Also select the second row", "Select the second row"),
        ("Hold the arm still", "Hold the arm"),
        ("Verify that the arm is still for 5 s", "Verify that the arm is for 5 s"),
        ("Verify that a still image is shown", "Verify that an image is shown"),
        ("Click Sync now", "Click Sync"),
        ("Click Buy Now twice", "Click Buy twice"),
        ("Verify that the job ends successfully", "Verify that the job ends"),
        ("Open drive I first", "Open drive first"),
        ("Press a", "Press"),
        ("Press a to start", "Press to start"),
        ("Click Create New", "Click Create"),
    ],
)
def test_a_small_word_that_matters_is_kept(text, without):
    assert read(text).keys != read(without).keys


@pytest.mark.parametrize(
    ("text", "without"),
    [
        ("Now please close the door", "Close door"),
        ("Finally, I close a door", "Close door"),
        ("Close the door and then lock it", "Close door and lock it"),
        ("Verify that the lamp is still on", "Verify lamp is on"),
        ("The lamp should now blink", "The lamp should blink"),
        ("Close The Door", "Close door"),
    ],
)
def test_a_small_word_that_says_nothing_is_dropped(text, without):
    assert read(text).keys == read(without).keys


@pytest.mark.parametrize(
    ("codes", "status"),
    [
        (["bench.fill(5)", "bench.heat()\n    bench.wait_until_stable()"], "unresolved"),
        (["bench.left.reset()", "bench.right.reset()"], "unresolved"),
        (["bench.reset()", "state = bench.reset()"], "reused"),
        (["bench.reset()", "bench.reset()", "bench.reset()", "bench.fill(5)"], "reused"),
    ],
)
def test_words_that_the_team_gives_different_code_are_unresolved(project, codes, status):
    test = 'def test_{}(bench):\n    step("Prepare the bench")\n    {}\n'
    tests = "".join(test.format(number, code) for number, code in enumerate(codes))
    project.write("test_old.py", f"def step(text): pass\n{tests}")
    project.build()
    (step,) = project.generate(["Prepare the bench"])
    assert (step["status"], step["confidence"] > 0) == (status, True)
    assert ("different code" in str(step["problems"])) == (status == "unresolved")


def test_the_very_words_outrank_a_step_in_which_one_of_them_is_read_as_a_value(project):
    pairs = 'Drop the cache,bench.flush()\n"Drop ""orders""","bench.drop_table(""orders"")"\n'
    project.write("pairs.csv", f"step,code\n{pairs}")
    project.build("pairs.csv")
    (step,) = project.generate(["Drop the cache"])
    assert (step["status"], step["code"]) == ("reused", "bench.flush()")


@pytest.mark.parametrize(
    ("code", "status"), [("bench.clamp(probe)", "unresolved"), ("bench.clamp()", "reused")]
)
def test_an_added_word_may_name_another_object_than_the_tests_variable(project, code, status):
    test = 'def test_{}(bench):\n  step("{}")\n  probe = bench.take({})\n  step("{}")\n  {}\n'
    tests = [
        test.format("first", "Take a probe", "", "Clamp the probe", code),
        test.format("spare", "Open the drawer", "spare=True", "Fasten the spare probe", code),
    ]
    project.write("test_old.py", "def step(text): pass\n" + "".join(tests))
    project.build()
    steps = project.generate(["Take a probe", "Clamp the spare probe"])
    assert [step["status"] for step in steps] == ["reused", status]
