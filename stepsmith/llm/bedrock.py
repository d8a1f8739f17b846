"""Amazon Bedrock's Converse API."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Literal

from stepsmith.credentials import conceal
from stepsmith.errors import InputError, StepsmithError, UnfinishedError
from stepsmith.llm.answers import Answer, judged
from stepsmith.llm.protocol import Reply, Request
from stepsmith.llm.rejections import names_a_field
from stepsmith.llm.remote import (
    RESUME,
    RejectedError,
    RemoteProvider,
    TimedOutError,
    UnservedError,
    brief,
    conversation,
    public_url,
)
from stepsmith.llm.text import estimate_tokens
from stepsmith.settings import Settings

_MOST_STOPS = 4
# The models that cache a prompt's beginning when they are told to, and the least that they cache.
_CACHING = re.compile(r"anthropic\.claude|amazon\.nova")
_LEAST_CACHED_TOKENS = 1024
# Any other reason, such as "malformed_model_output", means that the reply broke off.
_FINISH: dict[str, Literal["stop", "length", "refused"]] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "guardrail_intervened": "refused",
    "content_filtered": "refused",
}
_BAD_CREDENTIALS = re.compile("UnrecognizedClient|Signature|Token|InvalidClient")
_SECRET_HEADERS = {
    "Authorization": r"(?<=Credential=)\w+|(?<=Bearer ).+",
    "X-Amz-Security-Token": ".+",
}
_SIGN_IN = "Run `aws configure` or `aws sso login`, or set AWS_PROFILE."


def bedrock_client(settings: Settings) -> Any:
    """A bedrock-runtime client with our time-out and retries. Call it inside `bedrock_errors`."""
    import boto3
    from botocore.config import Config

    config = Config(
        retries={"mode": "standard", "total_max_attempts": settings.retries + 1},
        connect_timeout=min(settings.timeout, 20),
        read_timeout=settings.timeout,
        max_pool_connections=settings.jobs,
    )
    _custom_endpoint()
    with bedrock_errors("Bedrock"):
        # boto3 itself reads only AWS_DEFAULT_REGION, unlike the other AWS tools.
        session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
        client = session.client("bedrock-runtime", config=config)
    client.meta.events.register("before-send", _conceal_credentials)
    return client


def _conceal_credentials(request: Any, **_: object) -> None:
    """Wherever boto3 found them, an error may quote the headers that they went into."""
    for name, pattern in _SECRET_HEADERS.items():
        value = request.headers.get(name, "")
        conceal(*re.findall(pattern, value.decode() if isinstance(value, bytes) else value))


@contextmanager
def bedrock_errors(subject: str) -> Iterator[None]:
    """Turn boto3's errors into ours. `subject` names the model or guardrail in messages."""
    from botocore import exceptions as aws
    from botocore.parsers import ResponseParserError

    try:
        yield
    except aws.ClientError as error:
        raise _translate(error.response, subject) from None
    except aws.NoRegionError:
        raise InputError("Bedrock needs a region. Set AWS_REGION, such as us-east-1.") from None
    except (aws.NoCredentialsError, aws.PartialCredentialsError):
        raise InputError(f"{subject} has no AWS credentials. {_SIGN_IN}") from None
    except aws.ReadTimeoutError:
        raise TimedOutError(
            f"{subject} did not answer in time. Raise the timeout setting. {RESUME}"
        ) from None
    except (aws.ConnectionError, aws.HTTPClientError, ResponseParserError) as error:
        raise UnfinishedError(
            f"cannot reach Bedrock: {brief(error)}. Check the network and the region. {RESUME}"
        ) from None
    except aws.BotoCoreError as error:
        raise InputError(f"{subject}: {brief(error)}. Check your AWS settings.") from None


def _translate(response: Any, subject: str) -> StepsmithError:
    code = str(response["Error"].get("Code", ""))
    words = brief(response["Error"].get("Message") or "no reason")
    status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    said = f"{subject} answered {code}: {words}"
    if _BAD_CREDENTIALS.search(code) or status == 401:
        # These messages may quote the signed request, session token included.
        return InputError(f"AWS rejects the credentials ({code}). {_SIGN_IN}")
    if status == 403 and names_a_field(words):
        return RejectedError(words, said)
    if status == 403:
        return InputError(f"{said}. Ask for access to it in this account and region.")
    if "on-demand throughput" in words:
        return InputError(f"{said}. Use its inference profile: put us. or eu. before the ID.")
    if status == 404 or "identifier is invalid" in words:
        return InputError(f"{said}. Check the ID, and that this region has it.")
    if code == "ValidationException":
        return RejectedError(words, said)
    if code == "ModelErrorException":
        return UnservedError(f"{said}. The next run asks again.")
    if code == "ModelTimeoutException":
        return TimedOutError(f"{said}. Lower the reply_tokens setting, or try later. {RESUME}")
    cure = "Lower --jobs or wait" if status == 429 else "Try again later"
    return UnfinishedError(f"{said}. {cure}. {RESUME}")


def _custom_endpoint() -> str:
    for variable in ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL"):
        if url := os.environ.get(variable):
            return public_url(url, variable)
    return ""


def converse_body(request: Request, omit: Collection[str] = ()) -> dict[str, Any]:
    config: dict[str, Any] = {}
    if "max_tokens" not in omit:
        config["maxTokens"] = request.max_tokens
    if "temperature" not in omit:
        config["temperature"] = min(request.temperature, 1.0)
    if "stop" not in omit and (stops := [stop for stop in request.stop if stop.strip()]):
        config["stopSequences"] = stops[:_MOST_STOPS]
    body: dict[str, Any] = {"messages": [], "inferenceConfig": config}
    turns = body["messages"]
    for message in conversation(request, system="system" not in omit):
        # Bedrock rejects blank text, and two turns of one role in a row.
        block = {"text": message.content if message.content.strip() else "(empty)"}
        if message.role == "system":
            body["system"] = [block]
        elif turns and turns[-1]["role"] == message.role:
            turns[-1]["content"].append(block)
        else:
            turns.append({"role": message.role, "content": [block]})
    return body


def converse_answer(body: Any) -> Answer:
    """Raises ValueError where the body is no Converse response."""
    try:
        blocks, usage = body["output"]["message"]["content"], body.get("usage") or {}
        reason = body.get("stopReason")
        read = ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens")
        reply = Reply(
            text="".join(block.get("text") or "" for block in blocks),
            finish=_FINISH.get(reason, "stop"),
            input_tokens=sum(int(usage.get(name) or 0) for name in read),
            output_tokens=int(usage.get("outputTokens") or 0),
        )
        return judged(reply, reason, reason in _FINISH)
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError("not a Converse response") from error


class BedrockProvider(RemoteProvider):
    @cached_property
    def identity(self) -> object:
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        # Without a region here, the profile's own decides the endpoint.
        return ("bedrock", _custom_endpoint(), region or os.environ.get("AWS_PROFILE"), self.model)

    def connect(self) -> None:
        self._client = bedrock_client(self.settings)

    def send(self, request: Request, omit: Collection[str]) -> Answer:
        body = converse_body(request, omit)
        # Marked text costs more the first time, so only what all requests share is marked.
        shared = body["system"][0]["text"] if "system" in body else ""
        is_long = estimate_tokens(shared) >= _LEAST_CACHED_TOKENS
        if is_long and _CACHING.search(self.model) and "cachePoint" not in omit:
            body["system"].append({"cachePoint": {"type": "default"}})
        with bedrock_errors(f"bedrock:{self.model}"):
            response = self._client.converse(modelId=self.model, **body)
        try:
            return converse_answer(response)
        except ValueError:
            raise UnfinishedError(
                f"bedrock:{self.model} sent no message. Check the endpoint and any proxy. {RESUME}"
            ) from None
