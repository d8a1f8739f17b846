"""An HTTP endpoint as the target."""

import json
import os
import re
import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any

from stepsmith.cat.config import refuse_unknown
from stepsmith.cat.targets import TargetError
from stepsmith.errors import InputError, UnfinishedError
from stepsmith.llm.remote import RESUME, brief, public_url
from stepsmith.settings import Settings

_KEYS = ("url", "headers", "body", "field", "values", "statuses")
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_LARGEST_ANSWER = 16 * 2**20
_PASSING = (408, 429, 502, 503, 504)
_FIRST_PAUSE = 0.25


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    """A redirect would drop the body, and carry the credentials to another host."""

    def redirect_request(self, *arguments: Any) -> None:
        return None


class Endpoint:
    """Posts JSON, and reads the behaviour from the status or from one field of the answer."""

    def __init__(self, table: Mapping[str, Any], where: str, settings: Settings) -> None:
        refuse_unknown(table, _KEYS, where)
        self._where = where
        self._settings = settings
        self._secrets: list[str] = []
        self._url = self._expand(str(table.get("url", "")))
        self._name = brief(public_url(self._url, f"{where} url"), *self._secrets)
        if "@" in self._url.split("/")[2]:
            raise InputError(f"{where} url holds credentials. Put them in headers.")
        headers = {key: self._expand(text) for key, text in self._names(table, "headers").items()}
        self._headers = {"Content-Type": "application/json", **headers}
        self._body = table.get("body", {"input": "{input}"})
        if _filled(self._body, "") == self._body:
            raise InputError(f'{where} body never uses the input. Write "{{input}}" where it goes.')
        self._values = {key.lower(): name for key, name in self._names(table, "values").items()}
        self._statuses = self._names(table, "statuses")
        for status in self._statuses:
            if not re.fullmatch(r"[234]\d\d", status) or int(status) in _PASSING:
                raise InputError(
                    f"{where} statuses: {status} is a failure or no status, so it cannot stand "
                    "for a behaviour. Remove it."
                )
        self._field = str(table.get("field", ""))
        if not self._field and not self._statuses:
            raise InputError(
                f'{where} does not say how to read the answer. Add field = "result.action", '
                'or statuses = { 200 = "allowed", 403 = "blocked" }.'
            )

    def _names(self, table: Mapping[str, Any], key: str) -> dict[str, str]:
        value = table.get(key, {})
        if not isinstance(value, dict) or not all(isinstance(v, str) for v in value.values()):
            raise InputError(f"{self._where} {key} must be a table of texts in quotes.")
        return value

    def _expand(self, text: str) -> str:
        def value(match: re.Match[str]) -> str:
            if not (secret := os.environ.get(match[1], "").strip()):
                raise InputError(f"{self._where} uses {match[0]}, which is not set. Export it.")
            self._secrets.append(secret)
            return secret

        return _VARIABLE.sub(value, text)

    def __call__(self, text: str) -> str:
        status, body = self._post(json.dumps(_filled(self._body, text), default=str).encode())
        if str(status) in self._statuses:
            return self._statuses[str(status)]
        if not (200 <= status < 300 and self._field):
            raise TargetError(f"{self._name} answered with status {status}")
        try:
            value = json.loads(body)
            for key in self._field.split("."):
                value = value[int(key)] if isinstance(value, list) else value[key]
        except (ValueError, LookupError, TypeError, RecursionError):
            value = None
        if not isinstance(value, str | int):
            raise TargetError(f'{self._name} sent no JSON with a value at "{self._field}"')
        return self._values.get(str(value).lower(), str(value))

    def _post(self, data: bytes) -> tuple[int, bytes]:
        trouble = ""
        for attempt in range(self._settings.retries + 1):
            if attempt:
                time.sleep(min(_FIRST_PAUSE * 2 ** (attempt - 1), 20))
            try:
                status, body = self._post_once(data)
            except (OSError, HTTPException) as error:
                trouble = brief(getattr(error, "reason", error), *self._secrets)
                continue
            if status not in _PASSING:
                return status, body
            trouble = f"status {status}"
        raise UnfinishedError(f"cannot reach the target {self._name}: {trouble}. {RESUME}")

    def _post_once(self, data: bytes) -> tuple[int, bytes]:
        opener = urllib.request.build_opener(_NoRedirect)
        try:
            request = urllib.request.Request(self._url, data, self._headers)
            with opener.open(request, timeout=self._settings.timeout) as response:
                return response.status, response.read(_LARGEST_ANSWER)
        except urllib.error.HTTPError as error:
            error.close()
            return error.code, b""
        except ValueError:
            # Its message would quote the header, and so the secret.
            raise InputError(
                f"{self._where} has a character that HTTP does not allow in its url or headers. "
                "Remove it."
            ) from None


def _filled(template: object, text: str) -> object:
    if isinstance(template, dict):
        return {key: _filled(value, text) for key, value in template.items()}
    if isinstance(template, list):
        return [_filled(value, text) for value in template]
    return template.replace("{input}", text) if isinstance(template, str) else template
