"""What both network providers promise, through their real clients."""

import _thread
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from stepsmith.errors import InputError, UnfinishedError
from stepsmith.llm import Reply, Token, Usage
from stepsmith.llm.cache import ReplyStore
from tests.llm.prompts import ask, texts
from tests.llm.servers import (
    DROP,
    HANG,
    TRICKLE,
    BedrockServer,
    Failure,
    OpenAIServer,
    Raw,
    chat_completion,
    converse_response,
    prompt_of,
)


def echo(body):
    return prompt_of(body).upper()


@pytest.fixture(params=["openai", "bedrock"])
def server(request, monkeypatch):
    # botocore's back-off is random, up to seconds.
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    kind = {"openai": OpenAIServer, "bedrock": BedrockServer}[request.param]
    with kind(echo) as running:
        running.spec = f"{request.param}:vendor.model-v1:0"
        yield running.use(monkeypatch)


only_openai = pytest.mark.parametrize("server", ["openai"], indirect=True)
only_bedrock = pytest.mark.parametrize("server", ["bedrock"], indirect=True)


def test_replies_come_in_order_and_are_paid_once(server, opened, tmp_path):
    model, seen = opened(server.spec), []
    assert not (tmp_path / "cache").exists()
    replies = model.complete([ask("a"), ask("b"), ask("a")], progress=lambda *p: seen.append(p[1:]))
    assert texts(replies) == ["A", "B", "A"]
    assert model.usage == Usage(calls=2, cached=1, input_tokens=20, output_tokens=6)
    assert seen == [(1, 2), (2, 2)]
    again = opened(server.spec)
    assert again.complete([ask("b")]) == [replies[1]]
    assert again.usage == Usage(cached=1)
    assert len(server.requests) == 2
    assert (tmp_path / "cache/.gitignore").exists()


def test_the_key_covers_settings_model_and_endpoint(server, opened, monkeypatch):
    changes = {"temperature": 1.5, "max_tokens": 5, "stop": ("x",), "seed": 1, "logprobs": True}
    opened(server.spec).complete([ask("a"), *(ask("a", **{k: v}) for k, v in changes.items())])
    opened(server.spec + "x").complete([ask("a")])
    assert len(server.requests) == 7
    with type(server)(lambda body: "other") as other:
        other.use(monkeypatch)
        assert texts(opened(server.spec).complete([ask("a")])) == ["other"]


@only_openai
@pytest.mark.parametrize(
    "damage",
    [lambda s: "", lambda s: s[:40], lambda s: "[]", lambda s: s.replace('"A"', '"B"')],
)
def test_a_damaged_entry_is_a_miss(server, opened, tmp_path, damage):
    opened(server.spec).complete([ask("a")])
    (entry,) = tmp_path.glob("cache/*/*.json")
    entry.write_text(damage(entry.read_text()))
    assert texts(opened(server.spec).complete([ask("a")])) == ["A"]
    assert len(server.requests) == 2


def test_threads_share_one_bound_and_one_payment(server, opened):
    server.answer = lambda body: time.sleep(0.05) or echo(body)
    model = opened(server.spec, jobs=3)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda n: model.complete([ask("same"), ask(f"q{n}")]), range(6)))
    assert [texts(result) for result in results] == [["SAME", f"Q{n}"] for n in range(6)]
    assert len(server.requests) == 7
    assert 1 < server.most_at_once <= 3


@only_openai
def test_a_failure_releases_the_threads_that_wait_for_it(server, opened):
    server.answer = lambda body: time.sleep(0.1) or Failure(500)
    model = opened(server.spec, retries=0)
    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(model.complete, [ask("a")]) for _ in range(3)]
    assert all(isinstance(future.exception(), UnfinishedError) for future in futures)
    server.answer = echo
    assert texts(model.complete([ask("a")])) == ["A"]


def test_throttling_is_retried_and_then_reported(server, opened):
    server.answer = lambda body: Failure(429) if len(server.requests) < 3 else "ok"
    assert texts(opened(server.spec, retries=2).complete([ask("a")])) == ["ok"]
    server.answer = lambda body: Failure(429, "slow down")
    with pytest.raises(UnfinishedError, match=r"slow down. Lower --jobs"):
        opened(server.spec, retries=2).complete([ask("b")])
    assert len(server.requests) == 6


def test_a_hanging_server_times_out(server, opened):
    server.answer = lambda body: HANG
    with pytest.raises(UnfinishedError, match="timeout setting"):
        opened(server.spec, retries=0, timeout=0.2).complete([ask("a")])


def test_a_reply_that_trickles_for_ever_is_given_up(server, opened, monkeypatch):
    model = opened(server.spec, retries=0, timeout=1, jobs=1)
    server.answer = lambda body: TRICKLE if prompt_of(body) == "b" else echo(body)
    model.complete([ask("a")])
    with monkeypatch.context() as patch:
        patch.setattr("stepsmith.llm.remote._SECONDS_OF_GRACE", 0)
        with pytest.raises(UnfinishedError, match="did not finish its reply"):
            model.complete([ask("b"), ask("c")])
    server.answer = echo
    assert texts(model.complete([ask(letter) for letter in "abc"])) == list("ABC")
    assert server.prompts == list("abbc")


def test_a_run_that_dies_midway_resumes(server, opened):
    requests = [ask(letter) for letter in "abcde"]
    server.answer = lambda body: DROP if prompt_of(body) == "c" else echo(body)
    with pytest.raises(UnfinishedError, match="cannot reach"):
        opened(server.spec, retries=0, jobs=1).complete(requests)
    server.answer = echo
    assert texts(opened(server.spec, jobs=1).complete(requests)) == list("ABCDE")
    assert server.prompts == list("abccde")


def test_a_slow_reply_is_kept_when_its_sibling_fails(server, opened):
    both = threading.Barrier(2, timeout=30)

    def answer(body):
        both.wait()
        return Failure(500) if prompt_of(body) == "b" else time.sleep(0.1) or "slow"

    server.answer = answer
    with pytest.raises(UnfinishedError):
        opened(server.spec, retries=0).complete([ask("a"), ask("b")])
    assert texts(opened(server.spec).complete([ask("a")])) == ["slow"]
    assert len(server.requests) == 2


@only_openai
def test_ctrl_c_keeps_the_reply_on_its_way(server, opened, caplog):
    def answer(body):
        _thread.interrupt_main()
        deadline = time.monotonic() + 30
        while "Ctrl-C" not in caplog.text and time.monotonic() < deadline:
            time.sleep(0.01)
        return "late"

    caplog.set_level("INFO", "stepsmith")
    server.answer = answer
    with pytest.raises(KeyboardInterrupt):
        opened(server.spec, jobs=1).complete([ask("a"), ask("b")])
    server.answer = echo
    assert texts(opened(server.spec).complete([ask("a"), ask("b")])) == ["late", "B"]


@pytest.mark.parametrize(
    "words",
    [
        "This model's maximum context length is 8192 tokens, counting max_tokens",
        "Input is too long for requested model.",
        "the request exceeds the available context size",
    ],
)
def test_a_long_prompt_is_refused_alone_and_asked_again_later(server, opened, caplog, words):
    server.answer = lambda body: Failure(400, words) if prompt_of(body) == "long" else echo(body)
    replies = opened(server.spec, jobs=1).complete([ask("long"), ask("b")])
    assert [(reply.finish, reply.text) for reply in replies] == [("refused", ""), ("stop", "B")]
    assert "Lower -k" in caplog.text
    server.answer = echo
    assert texts(opened(server.spec).complete([ask("long")])) == ["LONG"]


@pytest.mark.parametrize("server", ["openai"], indirect=True)
def test_a_prompt_that_a_content_filter_stops_is_refused_alone(server, opened):
    filtered = Failure(400, "The response was filtered", "content_filter")
    server.answer = lambda body: filtered if prompt_of(body) == "kill" else echo(body)
    replies = opened(server.spec, jobs=1).complete([ask("kill"), ask("b")])
    assert [(reply.finish, reply.text) for reply in replies] == [("refused", ""), ("stop", "B")]


def test_rejected_fields_are_given_up_for_the_whole_run(server, opened):
    def answer(body):
        for field in ("temperature", "system", "max_tokens", "maxTokens", "logprobs"):
            if f'"{field}"' in json.dumps(body):
                return Failure(400, f"This model doesn't support {field}.")
        return echo(body)

    server.answer = answer
    model = opened(server.spec)
    assert texts(model.complete([ask("a", system="rules", logprobs=True)])) == ["RULES\n\nA"]
    tries = len(server.requests)
    model.complete([ask("b", system="rules", logprobs=True)])
    assert len(server.requests) == tries + 1
    if isinstance(server, OpenAIServer):
        assert server.requests[-1]["max_completion_tokens"] == 8192


@pytest.mark.parametrize(
    ("failure", "kind", "cure"),
    [
        (Failure(404, "no such model"), InputError, "no such model. Check"),
        (Failure(403, "denied"), InputError, "denied"),
        (Failure(400, "temperature, whatever you send"), InputError, "Check --model"),
        (Failure(401, "bad key", "UnrecognizedClientException"), InputError, "credentials"),
        (Failure(503, "down"), UnfinishedError, "same command"),
        (Raw(b"<html>Sign in</html>"), UnfinishedError, "same command"),
        (Raw(b"<html>Bad gateway</html>", 502), UnfinishedError, "same command"),
    ],
)
def test_failures_name_their_cure(server, opened, capfd, failure, kind, cure):
    server.answer = lambda body: failure
    with pytest.raises(kind, match=cure):
        opened(server.spec, retries=0).complete([ask("a")])
    assert capfd.readouterr().err == ""


def test_credentials_reach_no_message_and_no_file(server, opened, monkeypatch, tmp_path):
    url = server.environment.get("OPENAI_BASE_URL", "")
    monkeypatch.setenv("OPENAI_BASE_URL", url.replace("//", "//me:url-secret@"))
    opened(server.spec).complete([ask("a")])
    key = server.environment.get("OPENAI_API_KEY", "dummy-secret")
    server.answer = lambda body: Failure(500, f"you sent {key}")
    with pytest.raises(UnfinishedError, match="you sent") as caught:
        opened(server.spec, retries=0).complete([ask("b")])
    assert "secret" not in str(caught.value)
    assert not any("secret" in path.read_text() for path in tmp_path.glob("cache/*/*"))


def test_stop_strings_hold_where_the_server_ignores_them(server, opened):
    (reply,) = opened(server.spec).complete([ask("a;b", stop=("1", "2", "3", "4", ";"))])
    assert reply.text == "A"


@only_openai
def test_log_probabilities_survive_the_cache(server, opened):
    top = [{"token": "n", "logprob": -2.0}, {"token": "y", "logprob": -0.5}]
    entries = {"content": [{"token": "y", "logprob": -0.5, "top_logprobs": top}]}
    server.answer = lambda body: chat_completion("y", logprobs=entries)
    for _ in range(2):
        (reply,) = opened(server.spec).complete([ask("a", logprobs=True)])
        assert (reply.finish, reply.tokens) == ("stop", (Token("y", -0.5, (-0.5, -2.0)),))


@only_openai
def test_a_server_of_ones_own_needs_no_key(server, opened, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    server.answer = lambda body: chat_completion(None, finish="content_filter")
    assert opened(server.spec).complete([ask("a")])[0].finish == "refused"


@only_bedrock
def test_converse_joins_text_around_reasoning(server, opened):
    thought = {"reasoningContent": {"reasoningText": {"text": "hm"}}}
    server.answer = lambda body: converse_response(thought, "a", thought, "b", stop="max_tokens")
    request = ask("q", system="rules", temperature=2)
    (reply,) = opened(server.spec).complete([replace(request, messages=request.messages * 2)])
    assert (reply.text, reply.finish) == ("ab", "length")
    assert set(server.paths) == {"/model/vendor.model-v1:0/converse"}
    assert len(server.requests[0]["messages"]) == 1


@only_bedrock
@pytest.mark.parametrize(
    ("missing", "cure"),
    [(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "aws configure"), (["AWS_REGION"], "region")],
)
def test_bedrock_without_its_settings(server, opened, monkeypatch, missing, cure):
    for name in missing:
        monkeypatch.delenv(name)
    with pytest.raises(InputError, match=cure):
        opened(server.spec).complete([ask("a")])


def test_openai_without_a_key(opened):
    model = opened("openai:any")
    with pytest.raises(InputError, match="Set OPENAI_API_KEY"):
        model.complete([ask("a")])


@pytest.mark.parametrize("spec", ["", "gpt-4", "openai:", "other:x", "local:./no/such/folder"])
def test_a_bad_spec_fails_at_once(opened, spec):
    with pytest.raises(InputError):
        opened(spec)


def test_none_is_no_model(opened):
    assert opened("none") is None


def test_a_cached_run_loads_no_client(server, opened):
    opened(server.spec).complete([ask("a")])
    probe = f"""
import pathlib, sys
from stepsmith.llm import *
from stepsmith.settings import Settings
open_model(Settings(), pathlib.Path("cache"))
model = open_model(Settings(model={server.spec!r}), pathlib.Path("cache"))
assert model.complete([Request(messages=(Message("user", "a"),))])[0].text == "A"
assert not {{"torch", "transformers", "openai", "botocore"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", probe], check=True)


@only_openai
@pytest.mark.parametrize("inline", ["", "<think> hm hm</think>\n"])
def test_the_tokens_of_the_reasoning_are_left_out(server, opened, inline):
    listed = [("<think>", -1), (" hm", -1), (" hm", -1), ("</think>\n", -1), ("x", -0.1), ("=1", 0)]
    entries = {"content": [{"token": text, "logprob": logprob} for text, logprob in listed]}
    server.answer = lambda body: chat_completion(f"{inline}x=1", logprobs=entries)
    (reply,) = opened(server.spec).complete([ask("a", logprobs=True)])
    assert reply.tokens == (Token("x", -0.1), Token("=1", 0))


@only_openai
def test_a_limit_that_was_learned_serves_the_rest_of_the_run(server, opened):
    capped = Failure(400, "max_tokens must be at most 4096")
    server.answer = lambda body: capped if body["max_tokens"] > 4096 else "ok"
    opened(server.spec, jobs=1).complete([ask("a", max_tokens=9), ask("b")])
    assert [body["max_tokens"] for body in server.requests] == [8192, 4096, 4096]


@pytest.mark.parametrize("reply", [Reply(text="x", finish="length"), Reply(text="")])
def test_a_stored_reply_that_is_not_whole_is_asked_for_again(server, opened, tmp_path, reply):
    opened(server.spec).complete([ask("a")])
    (entry,) = tmp_path.glob("cache/*/*.json")
    ReplyStore(tmp_path / "cache").put(entry.stem, reply)
    assert texts(opened(server.spec).complete([ask("a")])) == ["A"]


@only_bedrock
def test_a_long_system_text_is_marked_for_the_cache_where_that_is_allowed(server, opened):
    def marked():
        return ["cachePoint" in body["system"][-1] for body in server.requests]

    rules = "Keep to the rules. " * 400
    model = opened("bedrock:us.amazon.nova-pro-v1:0", jobs=1)
    model.complete([ask("a", system=rules), ask("a", system="Be brief.")])
    opened(server.spec).complete([ask("a", system=rules)])
    denied = Failure(403, "Your request did not allow prompt caching.")
    server.answer = lambda body: denied if marked()[-1] else "ok"
    model.complete([ask("b", system=rules), ask("c", system=rules)])
    assert marked() == [True, False, False, True, False, False]
