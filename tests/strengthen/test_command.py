"""The whole command. A scripted model tests the plumbing here, never the quality."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from stepsmith.llm import Reply
from stepsmith.llm.local.provider import LocalProvider
from tests.llm.servers import (
    SMALL_MODEL,
    BedrockServer,
    Failure,
    OpenAIServer,
    chat_completion,
    prompt_of,
)
from tests.runner.projects import write_project

pytestmark = pytest.mark.slow

WRITTEN = Path("tests/test_prices_strengthened.py")
FIRST, ENHANCE, REPAIR = "branch of `total`", "new tests for `total`", "A broken test"
ONE = "def test_one():\n    assert total(1) == 5\n"
TEN = "def test_ten():\n    assert total(10) == 20\n"


def snapshot():
    files = (path for path in Path().rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if path.parts[0] != ".stepsmith"}


def verdicts(module):
    tests = module["kept"] + module["possible_bugs"] + module["rejected"]
    return {test["name"]: test["verdict"] for test in tests}


def test_each_test_is_judged_alone_and_the_figures_are_those_of_other_tools(strengthen, cli):
    own = "from shop.prices import total\n\n\ndef test_own():\n    assert total(2) == 10\n"
    write_project(Path(), {"tests/test_own.py": own})
    before = snapshot()
    reply = """
        import random
        import pytest
        from your_module import total, tags
        seen = []

        def test_bulk():
            assert total(10) == 20
        def test_nothing_new():
            assert total(3) == 15
        def test_wrong():
            assert total(9) == 18
        def test_no_assertion():
            total(0)
        def test_tautology():
            assert total(0) == total(0)
        def test_unrelated():
            total(0)
            assert len([1]) == 1
        def test_swallowed():
            try:
                assert total(-1) == 3
            except Exception:
                pass
        def test_empty_loop():
            for tag in tags(""):
                assert tag == "x"
        def test_any_error():
            with pytest.raises(Exception):
                total(-1)
        def test_skips():
            pytest.skip()
            assert total(0) == 0
        def test_leaves_a_mark():
            random.mark = 0
            assert total(4) == 20
        def test_needs_the_mark():
            assert total(random.mark) == 0
        def test_needs_one_hash_seed():
            assert tags("a") == ["a"] and hash("a") == HASH
        def test_cut_off(:
    """
    hashed = subprocess.check_output(
        [sys.executable, "-c", "print(hash('a'))"], env={"PYTHONHASHSEED": "0"}, text=True
    )
    reply = reply.replace("HASH", hashed.strip())
    outcome = strengthen({FIRST: reply}, "--json", "--routing", "never")
    (module,) = outcome.json["modules"]
    assert verdicts(module) == {
        "test_bulk": "kept",
        "test_nothing_new": "no_gain",
        "test_leaves_a_mark": "no_gain",
        "test_wrong": "fails",
        "test_no_assertion": "vacuous",
        "test_tautology": "vacuous",
        "test_unrelated": "vacuous",
        "test_swallowed": "vacuous",
        "test_empty_loop": "vacuous",
        "test_any_error": "vacuous",
        "test_skips": "skipped",
        "test_needs_the_mark": "flaky",
        "test_needs_one_hash_seed": "flaky",
    }
    assert module["unreadable_tests"] == 1
    assert outcome.code == 1
    assert snapshot() == {**before, WRITTEN: module["code"].encode()}

    final = module["stages"]["final"]
    assert final["coverage"] > module["stages"]["before"]["coverage"] > 0
    cover = ["-p", "pytest_cov", "--cov=shop.prices", "--cov-branch", "--cov-report=json"]
    subprocess.run([sys.executable, "-m", "pytest", *cover], check=True, capture_output=True)
    totals = json.loads(Path("coverage.json").read_text())["totals"]
    assert [
        final[name] for name in ("coverage", "lines", "branches", "functions")
    ] == pytest.approx(
        [
            totals["percent_covered"],
            100 * totals["covered_lines"] / totals["num_statements"],
            100 * totals["covered_branches"] / totals["num_branches"],
            50,
        ],
        abs=0.01,
    )
    matrix = cli("faults", "run", "--source", "src", "--tests", "tests", "--json").json
    assert final["mutation_score"] == round(100 * matrix["killed"] / matrix["mutants"], 2)


def test_the_enhancer_gets_the_gaps_and_the_supervisor_the_findings(strengthen):
    replies = {
        "test_typo": "def test_typo():\n    count = 0\n    assert total(count) == 0",
        "test_misspelt": "def test_misspelt():\n    assert total(10) == 20",
        FIRST: ONE,
        ENHANCE: """
            def test_negative():
                with pytest.raises(ValueError):
                    total(-1)
            def test_typo():
                assert total(cuont) == 0
            def test_misspelt():
                assert total(number=10) == 21
            def test_aimless():
                assert nothing(0) == 0
        """,
    }
    outcome = strengthen(replies, sure=-1.0)
    assert outcome.code == 0, outcome.err
    asked = next(prompt for prompt in outcome.prompts if ENHANCE in prompt)
    assert "`return count * 2`, when count >= BULK" in asked
    assert "`if count >= BULK:` becomes `if count > BULK:`" in asked
    assert all(f"count == {value}" in asked for value in (9, 10, 11))
    assert sum(ENHANCE in prompt for prompt in outcome.prompts) == 2  # The second gains nothing.
    repair = next(prompt for prompt in outcome.prompts if REPAIR in prompt and "cuont" in prompt)
    assert all(source in repair for source in ("pytest: NameError", "pylint, on", "mypy, on"))
    # Its predicted path meets no gap, so it is not worth a repair.
    assert not any("test_aimless" in prompt for prompt in outcome.prompts)
    text = WRITTEN.read_text()
    assert all(f"def test_{name}(" in text for name in ("one", "negative", "typo"))
    assert "misspelt" not in text
    assert "1 weakened" in outcome.out
    assert "token entropy" in outcome.out


def test_a_sure_model_with_enough_coverage_is_not_enhanced_and_a_rerun_changes_no_file(strengthen):
    first = strengthen({FIRST: ONE}, "--json", "--routing", "fixed")
    assert not any(ENHANCE in prompt for prompt in first.prompts)
    before = snapshot()
    flags = "--routing", "always", "--target", "70", "--sample", "3"
    second = strengthen({FIRST: "def test_ten():\n    assert total(10) == 20"}, *flags)
    assert "the target is reached" in second.out
    assert not any(ENHANCE in prompt for prompt in second.prompts)
    assert before.items() <= snapshot().items()
    assert "total(10)" in Path("tests/test_prices_strengthened_2.py").read_text()
    history = Path(".stepsmith/history/strengthen.jsonl").read_text().splitlines()
    assert [json.loads(line)["kind"] for line in history].count("test") == 2


def test_a_survivor_is_asked_for_once(strengthen):
    covering = ONE + "def test_many():\n    assert total(20) == 40\n"
    covering += "def test_no():\n    with pytest.raises(ValueError):\n        total(-1)"
    replies = {FIRST: covering, ENHANCE: "def test_zero():\n    assert total(0) == 0"}
    (module,) = strengthen(replies, "--json").json["modules"]
    rounds = [(d["enhanced"], d["gain"] > 0) for d in module["decisions"] if d["slice"] == "total"]
    assert rounds == [(True, True), (False, False)]
    assert any("total" in mutant for mutant in module["survivors"])


def test_a_test_that_passes_where_another_failed_is_read_first(strengthen):
    wrong = "def test_promise():\n    assert total(10) == 40"
    outcome = strengthen(
        {FIRST: f"{wrong}\nDISAGREES: it is too cheap", ENHANCE: TEN}, "--rounds", 1
    )
    asked = next(prompt for prompt in outcome.prompts if ENHANCE in prompt)
    assert wrong in asked
    assert "20" not in asked
    assert "test_ten: passes where test_promise failed" in outcome.out
    assert "total: The program disagrees: it is too cheap" in outcome.out


def test_a_batch_serves_all_modules_and_look_ups_and_runs_no_test_twice(
    shop, cli, tmp_path_factory
):
    runs = tmp_path_factory.mktemp("outside") / "runs"
    files = {
        "src/shop/prices.py": "def total(n):\n    return n * 5\n",
        "src/shop/tax.py": "def taxed(n):\n    return n * 2\n",
        "src/shop/rates.py": "RATE = 'twenty'\n",
        "conftest.py": f"with open({str(runs)!r}, 'a') as file:\n    file.write('x')\n",
        "tests/test_own.py": "import shop.tax\ndef test_own():\n    assert shop.tax\n",
    }
    write_project(shop, files)

    def reply(prompt):
        if "twenty" in prompt:
            return "def test_tax():\n    assert taxed(3) == 6"
        return ONE if FIRST in prompt else "LOOK UP: RATE"

    def run():
        before = runs.stat().st_size if runs.exists() else 0
        code = cli("strengthen", "src", "--tests", "tests", "--model", "batch:job").code
        return code, runs.stat().st_size - before

    def answer():
        requests = list(map(json.loads, Path("job/requests.jsonl").read_text().splitlines()))
        with Path("job/responses.jsonl").open("a") as file:
            for request in requests:
                response = {"body": chat_completion(reply(prompt_of(request["body"])))}
                print(
                    json.dumps({"custom_id": request["custom_id"], "response": response}), file=file
                )
        return len(requests)

    assert (run()[0], answer()) == (3, 2)
    code, started = run()
    assert (code, started > 0) == (3, True)
    assert run() == (3, 0)
    Path("src/shop/rates.py").write_text("RATE = 'twenty'\nOTHER = 1\n")
    assert run()[1] > 0
    assert (answer(), run()[0]) == (1, 0)
    assert "taxed(3) == 6" in Path("tests/test_tax_strengthened.py").read_text()
    assert "total(1) == 5" in WRITTEN.read_text()
    assert not list(Path(".stepsmith/cache/strengthen").glob("[!.]*"))


def test_pin_records_values_and_deliberate_errors_but_no_crash(strengthen):
    reply = """
        def test_value():
            expected = 99
            assert total(10) == expected
        def test_refusal():
            assert total(-1) == 0
        def test_no_refusal():
            with pytest.raises(ValueError):
                total(0)
        def test_crash():
            assert tags(None) == []
        def test_set():
            assert tags("a b c d e f") == []
    """
    outcome = strengthen({FIRST: reply}, "--pin", "--json", "--rounds", "0")
    (module,) = outcome.json["modules"]
    text = WRITTEN.read_text()
    assert "assert total(10) == 20" in text
    assert "with pytest.raises(ValueError):\n        total(-1)" in text
    assert "assert total(0) == 0" in text
    assert text.count("Pins current behaviour") == text.count("def test_") == 3
    assert "99" not in text
    assert len(module["possible_bugs"]) == 5
    assert {test["name"] for test in module["review"]} == {t["name"] for t in module["kept"]}


def test_a_test_that_harms_the_suite_is_not_kept(strengthen):
    own = "import os\n\n\ndef test_own():\n    assert 'SALE' not in os.environ\n"
    write_project(Path(), {"tests/test_own.py": own})
    leak = "def test_leak():\n    os.environ['SALE'] = '1'\n    assert total(10) == 20\n"
    outcome = strengthen({FIRST: ONE + leak}, "--json", "--rounds", "0", "--dry-run")
    assert verdicts(outcome.json["modules"][0]) == {"test_one": "kept", "test_leak": "conflicts"}
    assert not WRITTEN.exists()


def test_an_assertion_that_no_mutant_breaks_can_still_be_shown_to_fail(strengthen):
    write_project(Path(), {"src/shop/rest.py": "def rest(n):\n    return None\n"})
    reply = "def test_none():\n    assert rest(1) is None\ndef test_any():\n    assert rest(1) != 3"
    outcome = strengthen({"`rest`": reply}, "--json", source="src/shop/rest.py")
    assert verdicts(outcome.json["modules"][0]) == {"test_none": "kept", "test_any": "vacuous"}


def test_each_test_is_credited_with_a_cached_function(strengthen):
    source = "import functools\n@functools.cache\ndef rate():\n    return 5\n"
    write_project(Path(), {"src/shop/rate.py": source})
    reply = "def test_wrong():\n    assert rate() == 4\ndef test_right():\n    assert rate() == 5"
    outcome = strengthen({"`rate`": reply}, "--json", "--rounds", 0, source="src/shop/rate.py")
    (module,) = outcome.json["modules"]
    tests = module["kept"] + module["possible_bugs"]
    assert [test["measured"]["coverage"] for test in tests] == [100, 100]


def test_a_mutant_that_breaks_the_import_is_not_asked_for(strengthen):
    source = "def twice(items):\n    return items + items\nBOTH = twice([1])\n"
    write_project(Path(), {"src/shop/twice.py": source})
    reply = "def test_two():\n    assert twice([2]) == [2, 2]"
    outcome = strengthen({"`twice`": reply}, "--json", source="src/shop/twice.py")
    assert any(
        "twice:" in id_ or ":twice" in id_ for id_ in outcome.json["modules"][0]["survivors"]
    )
    assert outcome.json["calls"] == {"generator": 1}


def test_without_log_probabilities_samples_are_compared(shop, cli, monkeypatch):
    with BedrockServer(lambda body: ONE) as server:
        server.use(monkeypatch)
        flags = "--tests", "tests/test_new.py", "--model", "bedrock:m", "--rounds", "0"
        outcome = cli("strengthen", "src", *flags, "--routing", "learned")
    assert sum(FIRST in prompt for prompt in server.prompts) == 3
    assert "until there is enough history" in outcome.out
    assert "disagreement between samples" in outcome.out
    assert "assert total(1) == 5" in Path("tests/test_new.py").read_text()


def test_style_comes_from_the_knowledge_base(strengthen, cli):
    pair = {"step": "Check the total price", "code": "expect_price(basket, 5)"}
    Path("pairs.jsonl").write_text(json.dumps(pair))
    assert cli("kb", "build", "pairs.jsonl").code == 0
    # The requests arrive in any order.
    prompts = [p for p in strengthen({}, "--rounds", "0").prompts if "`total`, with its edge" in p]
    assert prompts and all(pair["code"] in prompt for prompt in prompts)


def test_a_test_that_hangs_ends_clearly(strengthen):
    before = snapshot()
    reply = "def test_hangs():\n    time.sleep(600)\n    assert total(0) == 0"
    outcome = strengthen({FIRST: reply}, "--test-timeout", "1", "--rounds", "0")
    assert outcome.code == 1
    assert "test_hangs did not finish" in outcome.err
    assert snapshot() == before


def test_replies_without_code_end_clearly(strengthen):
    before = snapshot()
    outcome = strengthen({})
    assert outcome.code == 1
    assert "no reply held the code of a test" in outcome.err
    assert snapshot() == before


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import absent\ndef f():\n    return 1", "ModuleNotFoundError: No module named 'absent'"),
        ("def f(:", "does not parse"),
        ("LIMIT = 1", "no Python function"),
    ],
)
def test_a_module_that_cannot_be_tested_costs_no_call(strengthen, code, cause):
    write_project(Path(), {"src/shop/prices.py": code})
    before = snapshot()
    outcome = strengthen({})
    assert (outcome.code, outcome.prompts) == (2, [])
    assert cause in outcome.err
    assert snapshot() == before
    assert not Path(".stepsmith").exists()


def test_a_real_small_model_s_tests_are_read_and_run(shop, cli, monkeypatch):
    monkeypatch.setenv("STEPSMITH_REPAIRS", "0")
    # This model often writes no test at all, so it gets two chances.
    double = 'def double(number):\n    """double(2) == 4"""\n    return number * 2\n'
    write_project(shop, {"src/shop/shout.py": f"{double}\n\ndef add(a, b):\n    return a + b\n"})
    model = f"local:{SMALL_MODEL}"
    flags = "--tests", "tests", "--model", model, "--rounds", "0", "--json"
    found = cli("strengthen", "src/shop/shout.py", *flags).json
    assert (found["uncertainty"], found["calls"]) == (["tokens"], {"generator": 2})
    (module,) = found["modules"]
    tests = module["kept"] + module["possible_bugs"] + module["rejected"]
    assert any(test["measured"] and 0 < test["uncertainty"] < 1 for test in tests)


def test_a_small_model_goes_on_with_a_test_that_is_begun_for_one_gap(shop, cli, monkeypatch):
    prompts = []

    def answer(_, requests, inbox):
        for key, request in requests.items():
            prompts.append(request.prefix)
            is_aimed = request.prefix.endswith('when count >= BULK."""\n   ')
            # Its first try at the gap is wrong, and gains nothing.
            check = f"total(10) == {19 + request.seed}" if is_aimed else "total(1) == 5"
            inbox.deliver(key, Reply(text=f" assert {check}\n\n\nprint"))

    monkeypatch.setattr(LocalProvider, "answer", answer)
    flags = "--tests", "tests", "--model", f"local:{SMALL_MODEL}", "--json"
    (module,) = cli("strengthen", "src/shop/prices.py", *flags).json["modules"]
    assert "from shop.prices import total\n\n\ndef test_total():\n" in "".join(prompts)
    assert "assert total(10) == 20" in WRITTEN.read_text()
    assert ["== 19" in bug["code"] for bug in module["possible_bugs"]] == [True]
    assert not any("== 19" in prompt for prompt in prompts)
    assert any(decision["new_survivors"] for decision in module["decisions"])


def test_a_failing_test_of_other_code_is_no_possible_bug(strengthen):
    other = "import os\ndef test_join():\n    assert os.path.join('a', 'b') == 'ab'"
    (module,) = strengthen({"`total`": other}, "--rounds", 0, "--json").json["modules"]
    assert module["possible_bugs"] == []
    assert [test["detail"] for test in module["rejected"]] == ["it does not use the module"]


def test_a_server_that_forbids_log_probabilities_is_asked_without_them(shop, cli, monkeypatch):
    def answer(body):
        if body.get("logprobs"):
            return Failure(403, "This key may not request logprobs")
        return chat_completion(f"```python\n{ONE}", finish="length")

    with OpenAIServer(answer) as server:
        server.use(monkeypatch)
        flags = ("--tests", "tests", "--model", "openai:m", "--rounds", 0, "--sample", 1)
        outcome = cli("strengthen", "src/shop/prices.py", *flags)
    # The replies were cut off, so not even a test that parses is taken from them.
    assert (outcome.code, "no reply held" in outcome.err, WRITTEN.exists()) == (1, True, False)


def test_a_test_cannot_harm_a_file_outside_the_project(strengthen, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("STEPSMITH_REPAIRS", "0")
    precious = tmp_path_factory.mktemp("home") / "thesis.txt"
    precious.write_text("years of work")
    reply = f"""
        import contextlib, os, pathlib, shutil, tempfile
        PATH = pathlib.Path({str(precious)!r})

        def test_write():
            PATH.write_text("")
            assert total(1) == 5
        def test_tree():
            shutil.rmtree(PATH.parent, ignore_errors=True)
            assert total(2) == 10
        def test_swallowed():
            with contextlib.suppress(BaseException):
                os.remove(PATH)
            assert total(3) == 15
        def test_own_files(tmp_path):
            with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile():
                for place in (pathlib.Path(folder), tmp_path, tmp_path):
                    (place / "a").write_text(PATH.read_text())
            assert total(10) == 20
    """
    outcome = strengthen({FIRST: reply}, "--rounds", 0, "--sample", 2, "--json")
    assert precious.read_text() == "years of work"
    broken = dict.fromkeys(["test_write", "test_tree", "test_swallowed"], "broken")
    assert verdicts(outcome.json["modules"][0]) == broken | {"test_own_files": "kept"}


def test_a_secret_in_the_source_reaches_no_prompt_and_the_test_still_works(strengthen):
    source = 'def opens(password):\n    return password == "Gate-51-north"\n'
    write_project(Path(), {"src/shop/gate.py": source})
    reply = 'def test_it():\n    assert opens("<secret-1>") is True\n'
    done = strengthen({"opens": reply}, "--json", source="src/shop/gate.py")
    assert "Gate-51-north" not in "".join(done.prompts) + done.out
    assert "Gate-51-north" in Path("tests/test_gate_strengthened.py").read_text()
