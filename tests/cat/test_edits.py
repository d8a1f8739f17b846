import random
import re

import pytest

from stepsmith.cat.edits import mend
from stepsmith.llm import Reply
from stepsmith.llm.local.provider import LocalProvider
from tests.llm.servers import SMALL_MODEL


def label(text):
    """An order number, a staff ID, and an account whose six digits add up to a multiple of ten."""
    accounts = re.findall(r"account (\d{6})\b", text)
    found = {
        "order": re.search(r"ORD-\d{8}\b", text),
        "staff": re.search(r"\b[A-Z]{3}\d{4}\b", text),
        "account": any(sum(map(int, digits)) % 10 == 0 for digits in accounts),
    }
    return frozenset(name for name, is_found in found.items() if is_found)


@pytest.mark.parametrize(
    ("written", "aim", "mended"),
    [
        ("ORD-1234567.", {"order"}, "ORD-12345671."),
        ("ORD-1234-5678", {"order"}, "ORD-12345678"),
        ("ID A1234", {"staff"}, "ID AAA1234"),
        ("account 123456", {"account"}, "account 123455"),
        ("ORD-123456789, account 12345", {"order", "account"}, "ORD-12345678, account 123455"),
        ("ORD-1234567, account 12345", {"account"}, "ORD-1234567, account 123455"),
        ("ORD-123, 注文", {"order"}, "ORD-123, 注文"),
    ],
)
def test_numbers_are_mended_towards_the_aim(written, aim, mended):
    assert mend(written, frozenset(aim), label, 300) == mended


def test_mending_keeps_the_words_and_the_categories_and_stays_within_its_tries():
    chance, aim = random.Random(0), frozenset({"order", "staff", "account"})
    asked = []
    for _ in range(200):
        numbers = [chance.randrange(10 ** chance.randint(3, 9)) for _ in range(3)]
        text, tries = "ORD-{}, by ABC{} on account {}".format(*numbers), chance.randrange(120)
        asked.clear()
        mended = mend(text, aim, lambda edited: asked.append(edited) or label(edited), tries)
        assert len(asked) <= tries + 1
        assert mended == text or label(mended) > label(text)
        assert re.fullmatch(r"ORD-\d+, by [A-C]+\d+ on account \d+", mended)


def test_only_the_mended_input_reaches_the_target(project):
    project.server.answer = lambda body: '["about k7"]'
    assert project.configure(2, candidates=1).run().json["uncovered"] == ["k1"]
    assert project.configure(2, candidates=1, edits=9).run("--method", "paper").json["uncovered"]

    (project.folder / "sent.jsonl").unlink()
    result = project.run().json
    assert (result["uncovered"], result["runs"][0]["counts"]["edited"]) == ([], 1)
    assert set(project.sent) == {"seed k0", "about k1"}


def test_a_judge_may_raise_on_an_edit(project):
    project.code("def strict(text):\n    return {'seed k0': ['k0'], 'k1': ['k1']}[text]")
    project.server.answer = lambda body: '["k7"]'
    result = project.configure(2, judge="python:desk:strict", candidates=1, edits=9).run()
    assert (result.code, result.json["uncovered"]) == (0, [])


@pytest.mark.parametrize(("edits", "uncovered"), [(None, []), (0, ["k1"])])
def test_a_small_model_gets_edits_unless_they_are_switched_off(
    project, monkeypatch, edits, uncovered
):
    monkeypatch.setattr("stepsmith.cat.search.read_inputs", lambda *_, **__: ["about k7"])
    project.configure(
        2, generator=f"local:{SMALL_MODEL}", edits=edits, candidates=1, max_rounds=1, max_length=9
    )
    assert project.run().json["uncovered"] == uncovered


def test_an_unreadable_reply_does_not_shift_later_inputs_to_other_aims(project, monkeypatch):
    def answer(_, requests, inbox):
        for place, key in enumerate(requests):
            inbox.deliver(key, Reply(text="" if place == 0 else "about k7"))

    aims = []
    monkeypatch.setattr(LocalProvider, "answer", answer)
    monkeypatch.setattr("stepsmith.cat.search.mend", lambda text, aim, *_: aims.append(aim) or text)
    project.configure(3, generator=f"local:{SMALL_MODEL}", candidates=2, max_rounds=1).run()
    assert aims == [{"k2"}]
