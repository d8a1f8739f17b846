"""Any server that speaks OpenAI's chat protocol."""

import json
import os
import re
from collections.abc import Collection
from functools import cached_property
from typing import Any, Literal
from urllib.parse import parse_qsl, urlsplit

from stepsmith.credentials import login_of
from stepsmith.errors import InputError, StepsmithError, UnfinishedError
from stepsmith.llm.answers import Answer, judged
from stepsmith.llm.protocol import TOP_LOGPROBS, Reply, Request, Token
from stepsmith.llm.rejections import is_too_long, names_a_field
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

_OPENAI = "https://api.openai.com/v1"
_MOST_STOPS = 4
FILTERED = ("content_filter", "content_policy_violation", "invalid_prompt")
# Any other reason, such as "error" or "abort", means that the reply broke off.
_FINISH: dict[str, Literal["stop", "length", "refused"]] = {
    **dict.fromkeys(("stop", "stop_sequence", "eos", "eos_token", "end_turn", "complete"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "length"),
    "content_filter": "refused",
}


def chat_body(model: str, request: Request, omit: Collection[str] = ()) -> dict[str, Any]:
    messages = conversation(request, system="system" not in omit)
    body: dict[str, Any] = {
        "model": model,
        "messages": [{"role": message.role, "content": message.content} for message in messages],
        "temperature": request.temperature,
        "seed": request.seed,
        # Ollama knows only the old name, and OpenAI's reasoning models only the new.
        "max_completion_tokens" if "max_tokens" in omit else "max_tokens": request.max_tokens,
    }
    if request.stop:
        body["stop"] = list(request.stop[:_MOST_STOPS])
    if request.logprobs and "logprobs" not in omit:
        body.update(logprobs=True, top_logprobs=TOP_LOGPROBS)
    return {name: value for name, value in body.items() if name not in omit}


def chat_answer(body: Any) -> Answer:
    """Raises ValueError where the body is no chat completion."""
    try:
        choice, usage = body["choices"][0], body.get("usage") or {}
        text = choice["message"].get("content") or ""
        if isinstance(text, list):
            text = "".join(part["text"] for part in text if part.get("type") == "text")
        if not isinstance(text, str):
            raise TypeError(text)
        refused = choice["message"].get("refusal")
        reason = str(choice.get("finish_reason") or "").lower()
        if error := choice.get("error") or body.get("error"):
            reason = f"error: {brief(error.get('message') if isinstance(error, dict) else error)}"
        reply = Reply(
            text=text,
            finish="refused" if refused else _FINISH.get(reason, "stop"),
            input_tokens=int(usage.get("prompt_tokens") or 0),
            output_tokens=int(usage.get("completion_tokens") or 0),
            tokens=tuple(map(_token, (choice.get("logprobs") or {}).get("content") or ())),
        )
        is_ollama = body.get("system_fingerprint") == "fp_ollama"
        return judged(reply, reason, reason in _FINISH, counts_exactly=is_ollama)
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError("not a chat completion") from error


def _token(entry: Any) -> Token:
    top = sorted((float(t["logprob"]) for t in entry.get("top_logprobs") or ()), reverse=True)
    return Token(str(entry["token"]), float(entry["logprob"]), tuple(top))


class OpenAIProvider(RemoteProvider):
    @cached_property
    def _url(self) -> str:
        return os.environ.get("OPENAI_BASE_URL", "").strip() or _OPENAI

    @cached_property
    def _endpoint(self) -> str:
        return public_url(self._url, "OPENAI_BASE_URL")

    @cached_property
    def _query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self._url).query))

    @property
    def identity(self) -> object:
        return ("openai", self._endpoint, self.model)

    def connect(self) -> None:
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not self._key and self._endpoint == _OPENAI:
            raise InputError(
                f"openai:{self.model} has no credentials. Set OPENAI_API_KEY, "
                "or OPENAI_BASE_URL for a server of your own."
            )
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("OPENAI_API_KEY holds characters that no key has. Copy it again.")
        import openai

        # The client logs its URL, so a login in it goes into the header that it stands for.
        _, login = login_of(self._url)
        self._client = openai.OpenAI(
            base_url=self._endpoint,
            default_headers={"Authorization": f"Basic {login}"} if login else None,
            default_query=self._query,
            api_key=self._key or "unused",
            timeout=self.settings.timeout,
            max_retries=self.settings.retries,
        )

    def send(self, request: Request, omit: Collection[str]) -> Answer:
        import openai

        create = self._client.chat.completions.with_raw_response.create
        try:
            content = create(**chat_body(self.model, request, omit)).content
        except openai.APITimeoutError:
            raise TimedOutError(
                f"{self._endpoint} did not answer within {self.settings.timeout:g} s. "
                f"Raise the timeout setting or lower --jobs. {RESUME}"
            ) from None
        except openai.APIStatusError as error:
            raise self._translate(error.status_code, error.body) from None
        except openai.APIError as error:
            raise UnfinishedError(
                f"cannot reach {self._endpoint}: {self._brief(error.__cause__ or error)}. "
                f"Check the server and OPENAI_BASE_URL. {RESUME}"
            ) from None
        try:
            return chat_answer(json.loads(content))
        except ValueError:
            raise UnfinishedError(
                f"{self._endpoint} sent no chat completion but: "
                f"{self._brief(content.decode(errors='replace'))}. "
                f"Check the server and OPENAI_BASE_URL. {RESUME}"
            ) from None

    def _brief(self, message: object) -> str:
        return brief(message, self._key, *login_of(self._url), *self._query.values())

    def _translate(self, status: int, body: object) -> StepsmithError:
        if isinstance(body, list) and body and isinstance(body[0], dict):
            body = body[0].get("error", body[0])  # Gemini sends a list of errors.
        fields = body if isinstance(body, dict) else {}
        words = self._brief(fields.get("message") or fields.get("detail") or body or "no reason")
        said = f"{self._endpoint} answered {status}: {words}"
        if status == 401:
            # The server's words may quote a part of the key.
            return InputError(f"{self._endpoint} rejects the credentials. Check OPENAI_API_KEY.")
        if status == 429 and "request too large" not in words.lower():
            is_spent = fields.get("code") == "insufficient_quota"
            cure = "Raise the account's quota" if is_spent else "Lower --jobs or wait"
            return UnfinishedError(f"{said}. {cure}. {RESUME}")
        complaint = re.sub(rf"(?<![\w-]){re.escape(self.model)}(?![\w-])", "", words)
        if names_a_field(complaint):
            return RejectedError(complaint, said)
        if status == 403:
            return InputError(f"{said}. Check that OPENAI_API_KEY may use {self.model}.")
        if status in (404, 405):
            return InputError(
                f"{said}. Check that it serves {self.model}, and that OPENAI_BASE_URL has "
                "its whole path, which usually ends in /v1."
            )
        if status == 400 and fields.get("code") in FILTERED:
            return UnservedError(f"{said}. Reword the step, or write it by hand.")
        if status == 413:
            return RejectedError(f"the prompt is too large: {complaint}", said)
        if status in (400, 422) or is_too_long(complaint):
            return RejectedError(complaint, said)
        return UnfinishedError(f"{said}. Check the server. {RESUME}")
