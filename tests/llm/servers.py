"""Model servers on loopback, for tests. Scripted replies test plumbing, never quality.

with OpenAIServer(lambda body: "x = 1") as server:
    server.use(monkeypatch)
    ...  # run with the model "openai:any"
    assert "Open the valve" in server.prompts[0]
"""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

HANG = object()
"""As an answer: say nothing until the server closes."""
TRICKLE = object()
"""As an answer: send blanks, and no reply, until the server closes."""
DROP = object()
"""As an answer: close the connection without a word."""


@dataclass
class Failure:
    """As an answer: an error in the provider's own shape."""

    status: int
    message: str = "failed"
    code: str = ""


@dataclass
class Raw:
    """As an answer: exactly this body."""

    body: bytes
    status: int = 200
    headers: dict = field(default_factory=dict)


def prompt_of(body):
    """All the text of an OpenAI or a Converse request."""
    texts = [block["text"] for block in body.get("system", []) if "text" in block]
    for content in (message["content"] for message in body["messages"]):
        texts += [content] if isinstance(content, str) else [block["text"] for block in content]
    return "\n".join(texts)


def chat_completion(text, *, finish="stop", logprobs=None):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "model": "scripted",
        "choices": [{**choice, "finish_reason": finish, "logprobs": logprobs}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 13},
    }


def converse_response(*blocks, stop="end_turn"):
    content = [{"text": block} if isinstance(block, str) else block for block in blocks]
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": stop,
        "usage": {"inputTokens": 10, "outputTokens": 3, "totalTokens": 13},
        "metrics": {"latencyMs": 1},
    }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = self.server.owner.handle(self.path, self.headers, body)
        if answer is DROP:
            return
        with suppress(ConnectionError):
            if answer is TRICKLE:
                self.send_response(200)
                self.end_headers()
                while not self.server.owner._closed.wait(0.01):
                    self.wfile.write(b"\n")
                return
            self.send_response(answer.status)
            usual = {"Content-Type": "application/json", "Content-Length": str(len(answer.body))}
            for name, value in (usual | answer.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.body)

    def log_message(self, *arguments):
        pass


class _Listener(ThreadingHTTPServer):
    request_queue_size = 128


class _Server:
    """`answer(body)` gives a text, a whole response as a dict, or one of the answers above."""

    def __init__(self, answer):
        self.answer = answer
        self.requests = []
        self.paths = []
        self.headers = []
        self.most_at_once = 0
        self._active = 0
        self._bugs = []
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._listener = _Listener(("127.0.0.1", 0), _Handler)
        self._listener.owner = self
        self.url = f"http://127.0.0.1:{self._listener.server_port}"

    @property
    def prompts(self):
        return [prompt_of(body) for body in self.requests]

    def __enter__(self):
        threading.Thread(target=self._listener.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._closed.set()
        self._listener.shutdown()
        self._listener.server_close()
        if self._bugs:
            raise self._bugs[0]

    def use(self, monkeypatch):
        for name, value in self.environment.items():
            monkeypatch.setenv(name, value)
        return self

    def handle(self, path, headers, body):
        with self._lock:
            self.requests.append(body)
            self.paths.append(unquote(path))
            self.headers.append(headers)
            self._active += 1
            self.most_at_once = max(self.most_at_once, self._active)
        try:
            answer = self.respond(path, body)
        except Exception as error:
            self._bugs.append(error)
            answer = Failure(400, "the test's own answer failed")
        finally:
            with self._lock:
                self._active -= 1
        if answer is HANG:
            self._closed.wait()
            return DROP
        if isinstance(answer, Failure):
            return self.failure(answer)
        return Raw(json.dumps(answer).encode()) if isinstance(answer, dict) else answer


class OpenAIServer(_Server):
    @property
    def environment(self):
        return {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": "sk-dummy-secret"}

    def respond(self, path, body):
        if path != "/v1/chat/completions":
            return Failure(404, "no such path")
        answer = self.answer(body)
        return chat_completion(answer) if isinstance(answer, str) else answer

    def failure(self, failure):
        body = {"error": {"message": failure.message, "code": failure.code or None}}
        return Raw(json.dumps(body).encode(), failure.status, {"retry-after-ms": "1"})


@cache
def _bedrock_operation(name):
    import botocore.session

    return botocore.session.get_session().get_service_model("bedrock-runtime").operation_model(name)


def violations(value, shape):
    """How a value departs from botocore's service model, with the limits its client skips."""
    from botocore.validate import ParamValidator

    report = ParamValidator().validate(value, shape)
    return [report.generate_report()] if report.has_errors() else list(_excesses(value, shape))


def _excesses(value, shape):
    size = value if isinstance(value, int | float) else len(value)
    if size > shape.metadata.get("max", size):
        yield f"{shape.name} is above {shape.metadata['max']}"
    if value not in shape.metadata.get("enum", [value]):
        yield f"{value} is no {shape.name}"
    if shape.type_name == "structure" and not shape.is_document_type:
        for name, member in value.items():
            yield from _excesses(member, shape.members[name])
    elif shape.type_name == "list":
        for member in value:
            yield from _excesses(member, shape.member)


def converse_violations(body, model="model"):
    return violations({**body, "modelId": model}, _bedrock_operation("Converse").input_shape)


class BedrockServer(_Server):
    """Converse and ApplyGuardrail. Requests and responses must fit botocore's service model."""

    @property
    def environment(self):
        return {
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": self.url,
            "AWS_ACCESS_KEY_ID": "AKIADUMMY",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def respond(self, path, body):
        match [unquote(part) for part in path.split("/")[1:]]:
            case ["model", model, "converse"]:
                name, address = "Converse", {"modelId": model}
            case ["guardrail", guardrail, "version", version, "apply"]:
                name = "ApplyGuardrail"
                address = {"guardrailIdentifier": guardrail, "guardrailVersion": version}
            case _:
                return Failure(404, "no such path", "UnknownOperationException")
        operation = _bedrock_operation(name)
        assert not (wrong := violations({**body, **address}, operation.input_shape)), wrong
        answer = self.answer(body)
        answer = converse_response(answer) if isinstance(answer, str) else answer
        if isinstance(answer, dict):
            assert not (wrong := violations(answer, operation.output_shape)), wrong
        return answer

    def failure(self, failure):
        errors = _bedrock_operation("Converse").error_shapes
        named = (e.name for e in errors if e.metadata["error"]["httpStatusCode"] == failure.status)
        code = failure.code or ("ThrottlingException" if failure.status == 429 else next(named))
        body = json.dumps({"message": failure.message}).encode()
        return Raw(body, failure.status, {"x-amzn-errortype": code})


@contextmanager
def transformers_serve(model, log):
    """A real `transformers serve`. Yields its base URL."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", str(model)]
    with log.open("wb") as stream:
        process = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)],
            stdout=stream,
            stderr=stream,
            env={**os.environ, "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"},
        )

    def wait():
        deadline = time.monotonic() + 180
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
                return f"http://127.0.0.1:{port}/v1"
            time.sleep(0.1)
        raise AssertionError(f"transformers serve did not start:\n{log.read_text()}")

    try:
        yield wait()
    finally:
        process.kill()
        process.wait()
