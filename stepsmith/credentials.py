"""Keeping credentials out of messages and child processes."""

import base64
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from urllib.parse import unquote, urlsplit

# The variables that a child process does not get. Some, such as AWS_REGION, are no secret.
CREDENTIALS = (
    "AWS_*",
    "OPENAI_*",
    "AZURE_OPENAI_*",
    "ANTHROPIC_*",
    "HF_TOKEN*",
    "HUGGING*TOKEN",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "*_API_KEY",
)
_SECRET_NAME = re.compile("(KEY|KEY_ID|TOKEN|TOKEN_BEDROCK|SECRET)$", re.IGNORECASE)
_URL_NAME = re.compile("URL|ENDPOINT|PROXY", re.IGNORECASE)
# Servers that need no key are given words such as "test" or "EMPTY", which any text may hold.
_SHORTEST_SECRET = 8
_from_elsewhere: set[str] = set()


def conceal(*secrets: str) -> None:
    """Redact these too from now on. A client found them outside the environment."""
    _from_elsewhere.update(secrets)


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name.upper(), pattern.upper()) for pattern in patterns)


def tool_environment() -> dict[str, str]:
    """For a tool such as ruff or git, which needs neither a provider nor the network."""
    return {
        name: value
        for name, value in os.environ.items()
        if not matches(name, CREDENTIALS) and not any(_secrets_in(name, value))
    }


def redacted(text: str, *known: str | None) -> str:
    """The text without any secret. The `known` ones go however short they are."""
    found = [*_from_elsewhere, *(s for item in os.environ.items() for s in _secrets_in(*item))]
    secrets = {*filter(None, known), *(s for s in found if len(s) >= _SHORTEST_SECRET)}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
        else:
            text = re.sub(rf"\b{re.escape(secret)}\b", "***", text)
    return text


def login_of(url: str) -> tuple[str, str]:
    """A URL's password, and its user and password as Basic authentication sends them."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.username or parts.password:
            password = unquote(parts.password or "")
            login = f"{unquote(parts.username or '')}:{password}"
            return password, base64.b64encode(login.encode(errors="replace")).decode()
    return "", ""


def _secrets_in(name: str, value: str) -> Iterator[str]:
    if _SECRET_NAME.search(name) and matches(name, CREDENTIALS):
        # A key that was pasted with a line break in it is quoted piece by piece.
        yield from value.split()
    elif "@" in value and _URL_NAME.search(name):
        yield from re.findall("://[^:/]*:(.+)@", value)
        yield from filter(None, login_of(value.strip()))
