"""Replies and errors that real services give, met through the command line by every provider."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepsmith.llm.rejections import ReplyLimit
from tests.llm.servers import (
    BedrockServer,
    Failure,
    OpenAIServer,
    chat_completion,
    converse_response,
    prompt_of,
)

CODE = "gate.lift(3)"
GOOD = f"```python\n{CODE}\n```"
HALF = "```python\ngate.lower()\n"
SUITE = """\
from gate import Gate


def test_gate():
    # Step 1: Make a gate
    gate = Gate()
    # Step 2: Lift the gate by 1
    gate.lift(1)
"""
GATE = "class Gate:\n    def lift(self, by): ...\n    def lower(self): ...\n"
OUT = Path("out/test_gate.py")
GENERATE = ("generate", "case.md", "--recipe", "paper", "--out", OUT, "--force")


class Service:
    """One scripted model, reached live or by answering each round of a batch."""

    def __init__(self, cli, server, is_batch, mode):
        self.cli, self.server, self.is_batch, self.mode = cli, server, is_batch, mode
        self.is_openai = isinstance(server, OpenAIServer)
        self.name = "openai" if self.is_openai else "bedrock"

    def reply(self, text, ending="stop", read=0):
        if self.is_openai:
            body = chat_completion(text, finish=ending)
            body["usage"]["prompt_tokens"] = read
            return body
        reasons = {"stop": "end_turn", "length": "max_tokens"}
        body = converse_response(text, stop=reasons.get(ending, "malformed_model_output"))
        body["usage"]["inputTokens"] = read
        return body

    def run(self, answer):
        self.server.answer = answer
        self.server.requests.clear()
        if not self.is_batch:
            return self.cli(*GENERATE, "--model", f"{self.name}:any")
        command = (*GENERATE, "--model", "batch:job", "--batch-format", self.name)
        for _ in range(8):
            if (outcome := self.cli(*command)).code != 3:
                return outcome
            asked = Path("job/requests.jsonl").read_text()
            # Running it again before there are new answers changes nothing.
            assert self.cli(*command).code == 3
            assert Path("job/requests.jsonl").read_text() == asked
            with Path("job/responses.jsonl").open(self.mode) as stream:
                for line in asked.splitlines():
                    print(json.dumps(self._output(json.loads(line))), file=stream)
        return outcome

    def _output(self, record):
        body = record.get("body") or record["modelInput"]
        self.server.requests.append(body)
        answer = self.server.answer(body)
        answer = self.reply(answer) if isinstance(answer, str) else answer
        failed = isinstance(answer, Failure)
        if self.is_openai:
            body = {"error": {"message": answer.message}} if failed else answer
            response = {"status_code": answer.status if failed else 200, "body": body}
            return {"custom_id": record["custom_id"], "response": response}
        if failed:
            return record | {"error": {"errorCode": answer.status, "errorMessage": answer.message}}
        return record | {"modelOutput": answer}

    @property
    def limits(self):
        return [limit_of(body) for body in self.server.requests]


def limit_of(body):
    limit = body.get("max_tokens") or body.get("max_completion_tokens")
    return limit or body["inferenceConfig"]["maxTokens"]


def cached():
    paths = Path(".stepsmith/cache/replies").glob("*/*.json")
    return [json.loads(path.read_text())["reply"]["text"] for path in paths]


@pytest.fixture(params=["openai", "bedrock", "openai batch w", "bedrock batch a"])
def service(request, cli, monkeypatch):
    name, *batch = request.param.split()
    monkeypatch.setenv("STEPSMITH_EMBEDDER", "none")
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    Path("gate.py").write_text(GATE)
    Path("test_known.py").write_text(SUITE)
    Path("case.md").write_text("# G-1: Gate\n\n1. Make a gate and hoist it three notches\n")
    assert cli("kb", "build", "test_known.py", "--framework", "gate.py").code == 0
    with (OpenAIServer if name == "openai" else BedrockServer)(None) as server:
        yield Service(cli, server.use(monkeypatch), bool(batch), batch[-1] if batch else "")


def only(*services):
    return pytest.mark.parametrize("service", services, indirect=True)


@pytest.mark.parametrize(
    ("text", "ending"), [(HALF, "error"), (HALF, "abort"), (HALF, None), ("<think>hm", "stop")]
)
def test_a_broken_or_empty_reply_is_neither_used_nor_cached(service, text, ending):
    outcome = service.run(lambda body: service.reply(text, ending))
    assert (outcome.code, len(service.limits), cached()) == (1, 3, [])
    assert "gate.lower()" not in OUT.read_text()
    Path("job/stepsmith-rounds.json").unlink(missing_ok=True)
    service.run(lambda body: GOOD)
    assert CODE in OUT.read_text()


def test_a_reply_that_broke_off_once_is_asked_for_again(service):
    replies = iter([service.reply(HALF, "error"), GOOD])
    service.run(lambda body: next(replies))
    assert (CODE in OUT.read_text(), cached()) == (True, [GOOD])


def test_a_model_that_reasons_at_length_gets_more_room(service):
    service.run(lambda body: GOOD if limit_of(body) > 9000 else service.reply("", "length"))
    assert (service.limits, cached()) == ([8192, 32768], [GOOD])
    assert CODE in OUT.read_text()


def test_a_reply_that_is_cut_off_at_the_largest_limit_ends_the_asking(service, monkeypatch):
    monkeypatch.setenv("STEPSMITH_REPLY_TOKENS", "1000")

    def answer(body):
        if limit_of(body) > 5000:
            return Failure(400, "The maximum tokens you requested exceeds the model limit of 5000.")
        return service.reply(HALF, "length")

    outcome = service.run(answer)
    assert (outcome.code, service.limits, cached()) == (1, [1000, 4000, 16000, 5000], [])
    assert "cut off" in outcome.out


@pytest.mark.parametrize(
    ("words", "room"),
    [
        ("max_tokens is too large: 8192. Its context length is 4096 and you sent 2500 input", 1596),
        ("The context length is 8192. You asked 11192 (3000 in the messages, 8192 more)", 5192),
        ("input length and `max_tokens` exceed context limit: 7,000 + 8192 > 9,000", 2000),
        ("max_tokens is too large: 8192. It supports at most 4096 completion tokens", 4096),
        ("#/max_gen_len: 8192 is not less or equal to 2048", 2048),
        ("This model's maximum context length is 8192 tokens. Shorten the prompt", 2048),
    ],
)
def test_a_server_with_less_room_is_asked_for_less(service, words, room):
    service.run(lambda body: GOOD if limit_of(body) <= room else Failure(400, words))
    assert service.limits == [8192, room]
    assert CODE in OUT.read_text()


COMPLAINTS = ("max_tokens exceeds {}", "context length is {}, with {} input tokens", "context size")


@given(st.integers(1, 100_000), st.randoms())
def test_whatever_a_server_says_the_asking_ends(first, random):
    limit, tried = ReplyLimit(first), []
    while limit:
        assert limit.tokens not in tried and len(tried) < 30
        tried.append(limit.tokens)
        words = random.choice(COMPLAINTS).format(*random.choices(range(70_000), k=2))
        limit = limit.after_cut() if random.random() < 0.5 else limit.after_rejection(words)


def test_a_prompt_that_fills_the_window_is_left_to_a_person(service):
    words = "The maximum context length is 4096 tokens, but your messages resulted in 5000 tokens"
    outcome = service.run(lambda body: Failure(400, words))
    assert (outcome.code, service.limits) == (1, [8192])
    assert "longer context" in outcome.err


def test_throttling_is_not_taken_for_a_long_prompt(service):
    assert service.run(lambda body: Failure(429, "Too many tokens this minute.")).code == 3
    assert set(service.limits) == {8192}
    service.run(lambda body: GOOD)
    assert CODE in OUT.read_text()


def test_the_reply_to_a_prompt_that_the_server_cut_is_not_trusted(service):
    outcome = service.run(lambda body: service.reply(GOOD, read=32))
    assert (outcome.code, cached()) == (1, [])
    assert "cut the prompt: it read 32 tokens" in outcome.err
    assert CODE not in OUT.read_text()


@only("openai", "openai batch w")
@pytest.mark.parametrize(("read", "is_cut"), [(4096, True), (2050, True), (4000, False)])
def test_a_prompt_that_just_fills_ollamas_context_was_cut(service, read, is_cut):
    outcome = service.run(
        lambda body: service.reply(GOOD, read=read) | {"system_fingerprint": "fp_ollama"}
    )
    assert ("cut the prompt" in outcome.err, cached()) == (is_cut, [] if is_cut else [GOOD])


@only("openai")
def test_a_server_that_forbids_log_probabilities_is_asked_without(service, cli):
    refusal = Failure(403, "You are not allowed to request logprobs from this model")
    service.server.answer = lambda body: refusal if "logprobs" in body else GOOD
    cli("generate", "case.md", "--stepwise", "--model", "openai:any", "--out", OUT)
    assert ["logprobs" in body for body in service.server.requests[:2]] == [True, False]
    assert CODE in OUT.read_text()


@only("openai")
def test_reasoning_tokens_do_not_lower_the_confidence(service, cli):
    def confidence(model, thought):
        tokens = [*[(" hm", -0.4)] * thought, (GOOD, -0.01)]
        reply = service.reply(GOOD)
        content = [{"token": text, "logprob": logprob} for text, logprob in tokens]
        reply["choices"][0]["logprobs"] = {"content": content}
        service.server.answer = lambda body: reply
        flags = "--stepwise", "--model", f"openai:{model}", "--out", OUT, "--force", "--json"
        (test,) = cli("generate", "case.md", *flags).json["procedures"]
        return test["steps"][0]["confidence"]

    assert confidence("plain", 0) == confidence("thinking", 300) > 0


def test_an_honest_count_of_tokens_raises_no_doubt(service):
    service.run(lambda body: service.reply(GOOD, read=len(prompt_of(body)) // 4))
    assert cached() == [GOOD]


def test_rejected_fields_stay_out_of_later_calls(service):
    def answer(body):
        for field in ("temperature", "seed", "system", "max_completion_tokens"):
            if f'"{field}"' in json.dumps(body):
                return Failure(400, f"Unsupported parameter: {field}")
        return GOOD

    service.run(answer)
    assert CODE in OUT.read_text()
    assert service.limits[-1] == 8192


@only("bedrock")
def test_a_model_that_fails_on_one_prompt_does_not_stop_the_run(service):
    outcome = service.run(lambda body: Failure(424, "The model failed on this input"))
    assert (outcome.code, OUT.exists()) == (1, True)


@only("openai")
def test_log_probabilities_are_not_asked_for_where_nothing_reads_them(service):
    service.run(lambda body: GOOD)
    assert not any("logprobs" in body for body in service.server.requests)


@only("bedrock batch a")
def test_a_batch_says_when_bedrock_would_refuse_it(service, cli):
    command = (*GENERATE, "--model", "batch:job")
    assert "minimum is 100 records" in cli(*command, "--batch-format", "bedrock").err
    assert "minimum" not in cli(*command).err


@only("openai batch w")
def test_a_batch_leaves_other_requests_in_its_folder_alone(service, cli):
    Path("requests.jsonl").write_text('{"url": "/login"}\n')
    outcome = cli(*GENERATE, "--model", "batch:.")
    assert (outcome.code, "would replace" in outcome.err) == (2, True)
    assert Path("requests.jsonl").read_text() == '{"url": "/login"}\n'
