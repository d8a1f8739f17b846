import json
from pathlib import Path

import pytest

from stepsmith.errors import InputError, UnfinishedError
from tests.llm.prompts import ask, texts
from tests.llm.servers import chat_completion, converse_response, converse_violations, prompt_of

REQUESTS, RESPONSES = Path("job/requests.jsonl"), Path("job/responses.jsonl")


@pytest.fixture(params=["openai", "bedrock"])
def run(request, opened):
    def complete(letters):
        model = opened("batch:job", batch_format=request.param, batch_model="big")
        return model.complete([ask(letter) for letter in letters])

    return complete


def waiting():
    records = map(json.loads, REQUESTS.read_text().splitlines())
    return {prompt_of(r.get("body") or r["modelInput"]): r for r in records}


def output(record, text="", error=""):
    if "recordId" in record:
        assert not converse_violations(record["modelInput"])
        outcome = {"modelOutput": converse_response(text)}
        failure = {"error": {"errorCode": 400, "errorMessage": error}}
        return json.dumps({**record, **(failure if error else outcome)}) + "\n"
    assert (record["url"], record["body"]["model"]) == ("/v1/chat/completions", "big")
    body = {"error": {"message": error}} if error else chat_completion(text)
    response = {"status_code": 400 if error else 200, "body": body}
    return (
        json.dumps({"custom_id": record["custom_id"], "response": response, "error": None}) + "\n"
    )


def start(run, letters):
    with pytest.raises(UnfinishedError, match=r"save the output as job.responses.jsonl"):
        run(letters)
    return waiting()


@pytest.mark.parametrize("mode", ["w", "a"])
def test_rounds_with_partial_and_failed_answers(run, mode):
    first = start(run, "abcd")
    RESPONSES.write_text(
        output(first["c"], "C") + output(first["b"], error="overloaded") + output(first["a"], "A")
    )
    with pytest.raises(UnfinishedError, match=r"2 requests await.*1 failed.*overloaded"):
        run("abcd")
    assert waiting() == {"b": first["b"], "d": first["d"]}
    with RESPONSES.open(mode) as stream:
        stream.write(output(first["d"], "D") + output(first["b"], "B"))
    assert texts(run("abcd")) == list("ABCD")
    assert waiting() == {}


def test_an_answer_that_this_run_does_not_need_is_kept(run):
    first = start(run, "ab")
    RESPONSES.write_text(output(first["a"], "A") + output(first["b"], "B"))
    run("a")
    RESPONSES.unlink()
    assert texts(run("b")) == ["B"]


def test_the_calls_of_one_run_add_up(opened):
    model = opened("batch:job")
    for letter in "ab":
        with pytest.raises(UnfinishedError):
            model.complete([ask(letter)])
    assert list(waiting()) == ["a", "b"]


def test_the_next_round_leaves_out_a_rejected_field(run):
    first = start(run, "a")
    assert "temperature" in REQUESTS.read_text()
    RESPONSES.write_text(output(first["a"], error="Unsupported value: 'temperature'"))
    start(run, "a")
    assert "temperature" not in REQUESTS.read_text()


def test_a_long_prompt_does_not_wait_for_ever(run):
    first = start(run, "ab")
    RESPONSES.write_text(output(first["a"], error="Input is too long") + output(first["b"], "B"))
    assert [reply.finish for reply in run("ab")] == ["refused", "stop"]


@pytest.mark.parametrize(
    "save",
    [
        lambda lines: "".join(lines).encode("utf-16"),
        lambda lines: "\r\n".join(lines).encode("utf-8-sig"),
        lambda lines: "".join(f"\ufeff{line.strip()}" for line in lines).encode(),
        lambda lines: json.dumps([json.loads(line) for line in lines], indent=2).encode(),
    ],
)
def test_responses_as_people_save_them(run, save):
    first = start(run, "ab")
    RESPONSES.write_bytes(save([output(first["a"], "é\u2028"), output(first["b"], "B")]))
    assert texts(run("ab")) == ["é\u2028", "B"]


def test_damaged_records_are_reported_and_asked_again(run, caplog):
    first = start(run, "ab")
    RESPONSES.write_text(f"\n{output(first['a'], 'A')[:90]}\n7\n{output(first['b'], 'B')}")
    assert list(start(run, "ab")) == ["a"]
    assert "skipped 2 record(s)" in caplog.text
    assert "line 2" in caplog.text


def test_bad_settings(opened):
    with pytest.raises(InputError, match="openai or bedrock"):
        opened("batch:job", batch_format="csv")
    Path("file").touch()
    with pytest.raises(InputError, match="Name a folder"):
        opened("batch:file")


def test_rejected_fields_do_not_come_back_when_the_responses_are_overwritten(opened):
    def run(_):
        opened("batch:job", batch_model="big").complete([ask("a", logprobs=True)])

    for field in ("temperature", "logprobs"):
        RESPONSES.write_text(output(start(run, "")["a"], error=f"'{field}' is not supported"))
    assert not {"temperature", "logprobs", "top_logprobs"} & set(start(run, "")["a"]["body"])


@pytest.mark.parametrize("damage", [b"", b"[]", b'{"format": 1, "pending": 3}', b"\xff\xfe{"])
def test_a_damaged_memory_loses_no_answer(run, damage):
    first = start(run, "ab")
    Path("job/stepsmith-rounds.json").write_bytes(damage)
    RESPONSES.write_text(output(first["a"], "A"))
    assert start(run, "ab") == {"b": first["b"]}
