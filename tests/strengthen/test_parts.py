"""The parts that run no test."""

import json
import math
import random
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepsmith.errors import InputError
from stepsmith.llm import Token
from stepsmith.strengthen import history, uncertainty
from stepsmith.strengthen.assertions import emptiness, is_weakened, one_check_each
from stepsmith.strengthen.branch_odds import branch_odds
from stepsmith.strengthen.brief import Briefer, Readable
from stepsmith.strengthen.candidates import candidates_in
from stepsmith.strengthen.logbook import Attempt
from stepsmith.strengthen.prediction import Predictor, label
from stepsmith.strengthen.routing import thresholds
from stepsmith.strengthen.writing import file_text
from tests.runner.projects import write_project


def read(code, subject):
    return candidates_in(textwrap.dedent(code), subject)[0]


def test_a_long_function_is_sliced_and_a_helper_is_reached_through_its_caller(subject_of):
    steps = "".join(f"        if n == {i}:\n            return {i}\n" for i in range(20))
    long = f"def pick(ns):\n    for n in ns:\n{steps}    return _odd(n)\n"
    subject = subject_of(f"def _odd(n):\n    return n % 2\n{long}")
    helper, *parts = subject.slices
    assert (helper.name, helper.entry.name) == ("_odd", "pick")
    assert [part.name for part in parts] == [f"pick ({n}/4)" for n in (1, 2, 3, 4)]
    assert [line for part in parts for line in part.lines] == list(range(4, 46))


def test_a_brief_quotes_what_the_function_uses_and_the_team_s_tests(subject_of, tmp_path):
    files = {
        "shop/__init__.py": "",
        "shop/tax.py": "RATE = 2\ndef taxed(n):\n    return n * RATE\ndef unused():\n    pass\n",
        "private/notes.py": "def taxed(n):\n    return 'outside the package'\n",
        "tests/conftest.py": "import pytest\n@pytest.fixture\ndef till():\n    return 7\n",
        "tests/test_own.py": "def test_total(till):\n    assert till\n",
    }
    write_project(tmp_path, files)
    subject = subject_of("from .tax import taxed\ndef total(n):\n    return taxed(n) + 1\n")
    readable = Readable.around(tmp_path / subject.file, tmp_path / "tests")

    def brief(budget):
        briefer = Briefer(tmp_path, readable, (), budget)
        return briefer.brief(subject, subject.slices[0], "tests/test_new.py").text

    wanted = "taxed(n) + 1", "n * RATE", "RATE = 2", "def till", "def test_total"
    assert [text in brief(9000) for text in wanted] == [True] * 5
    assert "unused" not in brief(9000)
    assert "outside the package" not in brief(9000)
    assert [text in brief(30) for text in wanted] == [True, False, False, False, False]


def test_the_project_s_exclusions_hold_and_its_plugins_do_not_load(subject_of):
    everything = subject_of().goals.all
    Path(".coveragerc").write_text("[run]\nplugins = absent\n[report]\nexclude_also = def tags\n")
    assert everything - subject_of().goals.all == {(13, 0), (14, 0)}


def test_a_test_takes_along_only_what_it_needs(subject_of):
    first, second = read(
        """
        import os, absent
        from made_up import total
        def total(count): return 1
        SIZE = 3
        @pytest.fixture
        def count(): return SIZE
        class TestTotal:
            def test_a(self, count): assert total(count) == 15
            def test_b(self): assert os.sep
        """,
        subject_of(),
    )
    assert first.imports == ("from shop.prices import total", "import pytest")
    assert first.helpers == ("SIZE = 3", "@pytest.fixture\ndef count():\n    return SIZE")
    assert "test_b" not in first.code
    assert (second.imports, second.helpers) == (("import os",), ())


def test_a_test_whose_decorator_mentions_a_fixture_is_still_a_test(subject_of):
    (test,) = read(
        """
        @pytest.fixture
        def test_data(): return 3
        @pytest.mark.usefixtures("test_data")
        def test_a(): assert total(3) == 15
        """,
        subject_of(),
    )
    assert test.test.name == "test_a"


def test_any_reply_gives_tests_that_parse(subject_of):
    subject = subject_of()
    pieces = [
        "def test_a():",
        "class TestB:",
        "    ",
        "assert total(1)",
        "\n",
        "(",
        "'",
        "@x",
        "\0",
    ]

    @given(st.lists(st.sampled_from(pieces), max_size=25).map("".join))
    def check(reply):
        for test in candidates_in(f"def test_ok():\n    pass\n{reply}", subject)[0]:
            compile(test.text, "test", "exec")

    check()


def test_replies_that_mean_different_things_by_a_name_share_a_file(subject_of, tmp_path):
    subject = subject_of()
    replies = [
        "import datetime\nN = 1\ndef test_a(): assert datetime.date and N == 1",
        "from datetime import datetime\nN = 2\ndef test_a(): assert datetime.now and N == 2",
        "N = 1\nM = N + 2\ndef test_a(): assert M == 3",
    ]
    kept = [
        Attempt(test=read(reply, subject)[0], piece=subject.slices[0], stage="", doubt=None)
        for reply in replies
    ]
    names = {}
    exec(file_text("shop.prices", kept, tmp_path / "test_x.py"), names)
    assert [attempt.name for attempt in kept] == ["test_a", "test_a_2", "test_a_3"]
    for attempt in kept:
        names[attempt.name]()


@pytest.mark.parametrize(
    ("repair", "allowed"),
    [
        ("want = 5; result = total(1); assert result == want", True),
        ("assert total(1) == 5", True),
        ("want = 6; assert total(1) == want", False),
        ("assert total(1) >= 5", False),
        ("assert total(1)", False),
    ],
)
def test_a_repair_may_not_change_what_is_demanded(subject_of, repair, allowed):
    code = f"def test_a(): want = 5; assert totl(1) == want\ndef test_b(): {repair}"
    assert is_weakened(*read(code, subject_of())) != allowed


def test_a_repair_may_not_change_a_row_of_parameters(subject_of):
    test = "@pytest.mark.parametrize('n, m', [(1, {})])\ndef test_a(n, m): assert {}(n) == m\n"
    code = test.format(5, "totl") + test.format(5, "total") + test.format(6, "total")
    broken, mended, changed = read(code, subject_of())
    assert (is_weakened(broken, mended), is_weakened(broken, changed)) == (False, True)


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("got = total(1)\nwant = got\nassert got == want", "its own copy"),
        ("total(1) == 5", "thrown away"),
        ("with pytest.raises(ValueError):\n    n = total(-1)\n    assert n", "would skip it"),
        ("with pytest.raises(Exception):\n    total(-1)", "own mistakes"),
        ("with pytest.raises(Exception, match='negative'):\n    total(-1)", ""),
        ("assert total(1) is total(1)", ""),
    ],
)
def test_the_checks_of_generate_tell_why_a_test_cannot_fail(subject_of, body, why):
    (test,) = read(f"def test_a():\n{textwrap.indent(body, '    ')}", subject_of())
    assert why in emptiness(test)
    assert bool(emptiness(test)) == bool(why)


def test_each_check_of_a_small_model_becomes_a_test_with_what_it_rests_on(subject_of):
    reply = """
        def test_a():
            assert total(1) == 5
            till = Till()
            assert till.pop() == 1
            assert till.pop() == 2
            assert total(2) == 10
            with pytest.raises(ValueError):
    """
    tests = read(one_check_each(textwrap.dedent(reply)), subject_of())
    assert [test.code.split("\n    ")[1:] for test in tests] == [
        ["assert total(1) == 5"],
        ["till = Till()", "assert till.pop() == 1"],
        ["till = Till()", "till.pop()", "assert till.pop() == 2"],
        ["assert total(2) == 10"],
    ]


def test_a_wrong_check_on_a_plain_value_costs_no_later_check(subject_of):
    reply = "def test_a():\n    n = 2\n    assert total(n) == 9\n    assert total(-n) is False\n"
    _, last = read(one_check_each(reply), subject_of())
    assert last.code.split("\n    ")[1:] == ["n = 2", "assert not total(-n)"]


def test_a_function_named_like_a_built_in_one_is_imported(subject_of):
    subject = subject_of("def sum(items):\n    return 0\n")
    (test,) = read("def test_a():\n    assert sum([1]) == len([])", subject)
    assert test.imports == ("from shop.prices import sum",)


def test_uncertainty_by_tokens_and_by_disagreement(subject_of):
    sure, torn = Token("a", 0, (0, -99)), Token("b", math.log(0.5), (math.log(0.5),) * 2)
    assert uncertainty.of_tokens([sure] * 8).value == pytest.approx(0)
    doubt = uncertainty.of_tokens([sure] * 3 + [torn])
    assert doubt.value == pytest.approx((math.log(2) / math.log(3) + 1) / 2)
    assert uncertainty.of_tokens([]) is None
    a, b = read("def test_a(): assert f(1) == 2\ndef test_b(): assert f(1) == 3", subject_of())
    assert uncertainty.of_samples([[a], [a]]).value == 0
    assert uncertainty.of_samples([[a], [b]]).value == pytest.approx(2 / 3)


def test_literal_arguments_decide_the_path(subject_of):
    subject = subject_of()
    (test,) = read("def test_a():\n    n = 12\n    assert total(count=n)", subject)
    odds = branch_odds(subject, subject.slices[0], test)
    assert set(odds.values()) == {0, 1}
    assert {goal for goal in odds if odds[goal]} == {(6, 0), (6, 8), (8, 0), (8, 9), (9, 0)}


@pytest.mark.parametrize(
    ("code", "lines"),
    [
        ("def price(n): return total(n)\ndef test_a(): assert price(12)", {6, 8, 9}),
        ("@mark.parametrize('n', [1, 12])\ndef test_a(n): assert total(n)", {6, 8, 9, 10}),
        ("def test_a():\n    for n in (-1, 1): assert total(n)", {6, 7, 8, 10}),
        ("from shop import till\ndef test_a(): assert till.run()", {6, 8, 10}),
        ("def test_a(): assert len([]) == 0", set()),
    ],
)
def test_a_path_is_traced_through_helpers_tables_loops_and_other_modules(subject_of, code, lines):
    subject = subject_of()
    odds = branch_odds(subject, subject.slices[0], read(code, subject)[0])
    assert {line for (line, end), chance in odds.items() if not end and chance > 0.5} == lines


@pytest.mark.parametrize(
    ("scores", "name"),
    [
        ((61, 31), "HIGH"),
        ((60, 31), "MEDIUM"),
        ((61, 30), "MEDIUM"),
        ((30, 99), "LOW"),
        ((99, 15), "LOW"),
    ],
)
def test_labels(scores, name):
    assert label(*scores) == name


def made_up_tests(modules, seed):
    draw = random.Random(seed)
    for number in range(50 * modules):
        paths = draw.uniform(20, 80)
        yield history.TestRow(
            key=str(number),
            model="m",
            module=str(number % modules),
            complexity=1,
            uncertainty=0,
            coverage=paths + draw.gauss(0, 4),
            features={"paths": paths, "reach": paths},
            mutation_score=paths / 10,
        )


def test_a_history_gives_the_interval_its_level_and_the_label_its_kill_rate():
    cold, fitted = (Predictor(list(made_up_tests(n, seed=0))) for n in (2, 6))
    assert cold.forecast({}, 90, 90).interval is None
    assert [each.forecast({}, 90, 90).label for each in (cold, fitted)] == ["HIGH", "LOW"]
    unseen = list(made_up_tests(8, seed=1))
    ends = [fitted.forecast({}, row.features["paths"], 0).interval for row in unseen]
    inside = [low <= row.coverage <= high for (low, high), row in zip(ends, unseen, strict=True)]
    assert 0.85 < sum(inside) / len(inside) < 0.96


ROUTE = history.RouteRow(
    key="", model="m", module="a", complexity=4, uncertainty=0.7, coverage=90, calls=1, gain=0
)


def test_thresholds_are_learned_for_each_bin_that_has_enough_history():
    paying = replace(ROUTE, uncertainty=0.3, coverage=65, gain=10)
    learned = thresholds("learned", [ROUTE, paying] * 8 + [replace(paying, complexity=9)])
    assert [learned[name].source for name in ("1-2", "3-5", "6+")] == ["fixed", "learned", "fixed"]
    assert [learned["3-5"].enhances(r.uncertainty, r.coverage) for r in (ROUTE, paying)] == [0, 1]
    assert [learned["6+"].enhances(r.uncertainty, r.coverage) for r in (ROUTE, paying)] == [1, 0]


def test_the_history_counts_a_rerun_once_and_survives_damage(tmp_path):
    path = tmp_path / "history.jsonl"
    history.add_to_history(path, [ROUTE, replace(ROUTE, key="b", model="other")])
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b'{"format')
    history.add_to_history(path, [replace(ROUTE, gain=3)])
    assert history.read_history(path, "m").routes == [replace(ROUTE, gain=3)]
    path.write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="format 2"):
        history.read_history(path, "m")
    path.write_text("Some notes.\n")
    with pytest.raises(InputError, match="not a history"):
        history.read_history(path, "m")
