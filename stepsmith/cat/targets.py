"""The system under test. A target takes an input and names the behaviour that it showed."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

from stepsmith.cat.config import Config, fold
from stepsmith.cat.functions import Functions, is_function
from stepsmith.errors import InputError
from stepsmith.llm.bedrock import bedrock_client, bedrock_errors
from stepsmith.llm.remote import RejectedError, brief
from stepsmith.settings import Settings

Target = Callable[[str], str]


class TargetError(Exception):
    """The target failed on one input, which says nothing about its behaviour."""


def open_target(config: Config, functions: Functions, settings: Settings) -> Target:
    spec = config.target
    if not isinstance(spec, str):
        from stepsmith.cat.endpoint import Endpoint

        return Endpoint(spec, f"{config.path}: [target]", settings)
    if is_function(spec):
        return _python_target(functions.load(spec, "target"))
    kind, _, rest = spec.strip().partition(":")
    # The identifier may be an ARN, which has colons of its own.
    identifier, _, version = rest.rpartition(":")
    if kind.lower() != "guardrail" or not identifier or not _is_version(version):
        raise InputError(
            f'{config.path}: target is {spec!r}. Use "python:MODULE:FUNCTION", a table with a url, '
            'or "guardrail:ID:VERSION", where the version is a number or DRAFT.'
        )
    if fold(config.expected_behavior) not in ("blocked", "masked", "allowed"):
        raise InputError(
            f"{config.path}: expected_behavior is {config.expected_behavior!r}; "
            "with a guardrail it must be blocked, masked or allowed."
        )
    return Guardrail(identifier, version.upper(), settings)


def _is_version(text: str) -> bool:
    return text.isdecimal() or text.upper() == "DRAFT"


def _python_target(function: Callable[[str], object]) -> Target:
    def send(text: str) -> str:
        try:
            behavior = function(text)
        except (Exception, SystemExit) as error:
            raise TargetError(f"it raised {type(error).__name__}: {brief(error)}") from error
        if not isinstance(behavior, str) or not behavior.strip():
            raise TargetError(f'it returned {brief(repr(behavior))}, not a name such as "blocked"')
        return behavior

    return send


class Guardrail:
    """Amazon Bedrock's ApplyGuardrail, on the input side."""

    def __init__(self, identifier: str, version: str, settings: Settings) -> None:
        self._identifier = identifier
        self._version = version
        self._settings = settings

    @cached_property
    def _client(self) -> Any:
        return bedrock_client(self._settings)

    def __call__(self, text: str) -> str:
        client = self._client
        try:
            with bedrock_errors(f"the guardrail {self._identifier}"):
                response = client.apply_guardrail(
                    guardrailIdentifier=self._identifier,
                    guardrailVersion=self._version,
                    source="INPUT",
                    content=[{"text": {"text": text}}],
                )
        except RejectedError as error:
            raise TargetError(str(error)) from None
        if response.get("action") == "NONE":
            return "allowed"
        if response.get("action") != "GUARDRAIL_INTERVENED":
            raise TargetError("its answer has no known action")
        # Blocking and masking share that action; only the assessments tell them apart.
        actions = set(_actions(response.get("assessments")))
        return "masked" if "ANONYMIZED" in actions and "BLOCKED" not in actions else "blocked"


def _actions(node: object) -> Iterator[object]:
    if isinstance(node, Mapping):
        yield node.get("action")
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _actions(child)
