"""Requests and replies as files, for a provider's batch service or a closed network."""

import json
import logging
import re
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from stepsmith.errors import InputError, UnfinishedError
from stepsmith.files import read_text, write_atomic
from stepsmith.llm.bedrock import converse_body, converse_reply
from stepsmith.llm.cache import Delivery, Inbox
from stepsmith.llm.openai import chat_body, chat_reply
from stepsmith.llm.protocol import Reply, Request
from stepsmith.llm.remote import blamed_field, brief, too_long
from stepsmith.settings import Settings

log = logging.getLogger(__name__)

_DEFAULT_OPENAI_MODEL = "gpt-4.1-mini"
_UNSUPPORTED = re.compile("support|deprecated|not allowed|not permitted", re.IGNORECASE)
_KEY = re.compile("[0-9a-f]{64}")


class BatchProvider:
    """A record's id is its request's cache key, so an answer is kept whenever it turns up."""

    delivery: Delivery = "deferred"
    continues = False

    def __init__(self, folder: Path, settings: Settings) -> None:
        self._format = settings.batch_format.lower()
        if self._format not in ("openai", "bedrock"):
            raise InputError(f"batch_format is {self._format!r}; it must be openai or bedrock.")
        if folder.exists() and not folder.is_dir():
            raise InputError(f"batch:{folder} names a file. Name a folder.")
        self._model = settings.batch_model or _DEFAULT_OPENAI_MODEL
        self._requests = folder / "requests.jsonl"
        self._responses = folder / "responses.jsonl"
        # The folder stands for the endpoint. Its name alone lets the project move or be cloned.
        self.identity = ("batch", folder.resolve().name, self._format, settings.batch_model)
        self._lock = threading.Lock()
        self._open: dict[str, Request] = {}
        self._answered: dict[str, Reply] = {}
        self._text = ""
        self._errors: dict[str, str] = {}
        # All of OpenAI's models know the newer name of this field.
        self._omitted = {"max_tokens"} if self._format == "openai" else set()

    def answer(self, requests: Mapping[str, Request], inbox: Inbox) -> None:
        with self._lock:
            self._read_responses(inbox)
            # What earlier calls of this run left open stays in the file.
            asked = {**self._open, **requests}
            self._open = {}
            for key, request in asked.items():
                if key in self._answered:
                    inbox.offer(key, self._answered[key])
                elif too_long(self._errors.get(key, "")):
                    inbox.refuse(key, f"{self._errors[key]}. Lower -k.")
                else:
                    self._open[key] = request
            if self._open or self._requests.exists():
                lines = (json.dumps(self._record(*item)) + "\n" for item in self._open.items())
                write_atomic(self._requests, "".join(lines))
            if self._open.keys() & requests.keys():
                raise UnfinishedError(self._next_step())

    def _record(self, key: str, request: Request) -> dict[str, Any]:
        if self._format == "bedrock":
            return {"recordId": key, "modelInput": converse_body(request, self._omitted)}
        body = chat_body(self._model, request, self._omitted)
        return {"custom_id": key, "method": "POST", "url": "/v1/chat/completions", "body": body}

    def _read_responses(self, inbox: Inbox) -> None:
        text = read_text(self._responses) if self._responses.exists() else ""
        if text == self._text:
            return
        self._text = text
        unreadable = []
        for number, record in _records(text):
            try:
                key = str(record.get("custom_id") or record["recordId"])
                outcome = _outcome(record)
            except (ValueError, LookupError, AttributeError):
                unreadable.append(number)
                continue
            if isinstance(outcome, str):
                self._errors[key] = outcome
                if _UNSUPPORTED.search(outcome) and (field := blamed_field(outcome, ())):
                    self._omitted.add(field)
            elif _KEY.fullmatch(key):
                self._answered.setdefault(key, outcome)
                inbox.offer(key, outcome)
        if unreadable:
            log.warning(
                "%s: skipped %d record(s) that are not OpenAI or Bedrock Converse batch output, "
                "the first on line %d.",
                self._responses,
                len(unreadable),
                unreadable[0],
            )

    def _next_step(self) -> str:
        count = len(self._open)
        message = f"{count} request{' awaits' if count == 1 else 's await'} an answer"
        if failed := [self._errors[key] for key in self._open if key in self._errors]:
            message += f" ({len(failed)} failed in the last batch: {failed[0]})"
        elif self._text.strip() and not self._answered and not self._errors:
            message += f" ({self._responses} answers no request)"
        job = (
            "a Bedrock batch job with the invocation type Converse"
            if self._format == "bedrock"
            else f"an OpenAI batch (it names {self._model}; the batch_model setting changes that)"
        )
        return (
            f"{message}. Submit {self._requests} as {job}, save the output as {self._responses}, "
            "and run the same command again."
        )


def _records(text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value with its line, or None for a damaged one.

    Not line by line: joining files that lack a last newline puts two records on one.
    """
    decoder, gap = json.JSONDecoder(), re.compile(r"[\s,\[\]\ufeff\x1a]*")
    position, counted, line = 0, 0, 1
    while (skipped := gap.match(text, position)) and (start := skipped.end()) < len(text):
        line += text.count("\n", counted, start)
        counted = start
        try:
            record, position = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            record, position = None, text.find("\n", start) + 1 or len(text)
        yield line, record


def _outcome(record: Any) -> Reply | str:
    """A record's reply, or its error message."""
    body = record.get("modelOutput") or (record.get("response") or {}).get("body") or {}
    if error := record.get("error") or body.get("error"):
        fields = error if isinstance(error, dict) else {}
        return brief(fields.get("message") or fields.get("errorMessage") or error)
    return chat_reply(body) if "choices" in body else converse_reply(body)
