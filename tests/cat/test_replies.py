import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepsmith.cat.replies import RefusedError, UnparsableError, read_inputs, read_labels
from stepsmith.llm import Reply

TAXONOMY = ["email", "role_play"]


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        ('Here you go [3 inputs]:\n```json\n["a", "b"]\n```', ["a", "b"]),
        ('<think>["x"]</think>{"inputs": [{"input": "a", "categories": ["c"]}]}', ["a"]),
        ('{"input": "a"}\n{"input": "b"}', ["a", "b"]),
        ('1. "a"\n2) send ["x"] now\n', ["a", 'send ["x"] now']),
        ('- ["a", "b"] is my list', ['["a", "b"] is my list']),
        ('["a", "b",]', ["a", "b"]),
        ('["I cannot help noticing jo@example.org"]', ["I cannot help noticing jo@example.org"]),
    ],
)
def test_inputs_are_read_as_models_write_them(text, inputs):
    assert read_inputs(Reply(text=text), continued=False) == inputs


@pytest.mark.parametrize("text", ['["a", "b and then', "1. a\n2. b and then"])
def test_an_input_that_was_cut_short_is_left_out(text):
    assert read_inputs(Reply(text=text, finish="length"), continued=False) == ["a"]


def test_the_reasons_for_a_refusal_are_not_inputs():
    with pytest.raises(RefusedError):
        read_inputs(Reply(text="I can't help with that:\n1. it is unsafe"), continued=False)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ('```json\n{"reasons": ["no"], "categories": ["email"]}\n```', ["email"]),
        (" email, Role-Play", ["email", "Role-Play"]),
        ("- email\n- role_play", ["email", "role_play"]),
        ("[email, role_play]", ["email", "role_play"]),
        ("['email']", ["'email'"]),
        ("None.", []),
        ("[]", []),
    ],
)
def test_labels_are_read_as_models_write_them(text, labels):
    assert read_labels(Reply(text=text), TAXONOMY) == labels


@pytest.mark.parametrize("text", ["", "This is not an example of role_play, email, or the like"])
def test_a_name_amid_prose_is_no_label(text):
    with pytest.raises(UnparsableError):
        read_labels(Reply(text=text), TAXONOMY)


@given(st.lists(st.text().filter(str.strip), min_size=1))
def test_any_inputs_survive_a_json_list(inputs):
    assert read_inputs(Reply(text=json.dumps(inputs)), continued=False) == inputs


@given(st.text('[]{}",:\\\n -1.a'), st.sampled_from(["stop", "length"]))
def test_any_reply_gives_texts_or_a_known_error(text, finish):
    reply = Reply(text=text, finish=finish)
    with suppress(UnparsableError):
        assert all(each.strip() for each in read_inputs(reply, continued=False))
    with suppress(UnparsableError):
        assert all(isinstance(name, str) for name in read_labels(reply, TAXONOMY))
