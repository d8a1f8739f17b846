"""Replacing secrets with placeholders, and putting them back."""

import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from stepsmith.masking.calls import Signatures, by_position, signatures_in
from stepsmith.masking.formats import by_format, in_addresses
from stepsmith.masking.literals import Span, literal_around, opening_of
from stepsmith.masking.names import by_name
from stepsmith.masking.values import Sign, could_be_secret, is_distinctive, sign_of
from stepsmith.records import Procedure

# The first form is numbered within one request or report. The second stands in a knowledge base.
PLACEHOLDER = re.compile(r"<secret(?:-\d+|:[0-9a-f]{8})>")

_AFTER_PASSWORD = re.compile(r"""[Pp]assword:? (?:is )?["'`]?(\w+)""")
_Data = TypeVar("_Data")


@dataclass(frozen=True)
class Masked:
    """Texts that were masked together, so that one value has one placeholder in them all."""

    texts: list[str]
    values: dict[str, str]
    """The value of each placeholder."""

    def restore(self, text: str) -> str:
        """Put the values back into text that was written in answer, quoted as it quotes them."""

        def value_of(found: re.Match[str]) -> str:
            if found[0] not in self.values:
                return found[0]
            value = self.values[found[0]]
            prefix, quote = opening_of(literal_around(text, found.start()))
            if "f" in prefix:
                value = value.replace("{", "{{").replace("}", "}}")
            return re.sub(rf"(?<!\\){quote}", rf"\\{quote}", value) if quote else value

        return PLACEHOLDER.sub(value_of, text)


@dataclass(frozen=True)
class _Known:
    signatures: Signatures
    distinctive: frozenset[str]
    plain: frozenset[str]


class Masker:
    """Finds the secrets that a text shows itself, and those that it shares with the sources.

    `sources` gives the text of the team's files. It is called once, when they are first needed,
    so what is masked never depends on what was masked before. Safe to use from several threads.
    """

    def __init__(self, sources: Callable[[], Iterable[str]] = tuple) -> None:
        self._sources = sources
        self._found: _Known | None = None
        self._lock = threading.Lock()
        self._stated = ""

    def keep(self, procedures: Iterable[Procedure]) -> None:
        """Passwords that these state are data, unless the sources hold them as secrets too."""
        texts = [self._stated]
        for case in procedures:
            texts += [case.title, case.description, *case.preconditions, *case.expected]
            texts += (text for s in case.steps for text in (s.action, s.expected, s.data))
            texts += (value for row in case.parameters for value in row.values())
        self._stated = "\n".join(texts)

    def mask(self, text: str) -> str:
        """The text with placeholders. Its lines stay, and so does its syntax if it is code."""
        return self.mask_together([text]).texts[0]

    def mask_data(self, data: _Data) -> _Data:
        """Mask every text in dictionaries, lists and tuples. Keys are left as they are."""
        texts: dict[str, str] = {}
        map_texts(data, lambda text: texts.setdefault(text, text))
        masked = dict(zip(texts, self.mask_together(list(texts)).texts, strict=True))
        return map_texts(data, masked.__getitem__)

    def mask_together(self, texts: Sequence[str]) -> Masked:
        # Searching one long text is much quicker than searching many short ones.
        whole = "\n\0\n".join(texts)
        taken = set(PLACEHOLDER.findall(whole))
        numbered = (f"<secret-{number}>" for number in range(1, len(whole) + 2))
        unused = (placeholder for placeholder in numbered if placeholder not in taken)
        placeholders: dict[str, str] = {}

        def placeholder_of(value: str) -> str:
            if value not in placeholders:
                placeholders[value] = next(unused)
            return placeholders[value]

        masked = self.replace(texts, placeholder_of, also=_in_environment())
        return Masked(masked, {placeholder: v for v, placeholder in placeholders.items()})

    def replace(
        self, texts: Sequence[str], placeholder_of: Callable[[str], str], also: Iterable[str] = ()
    ) -> list[str]:
        """The texts with each secret replaced, and each of the values in `also`."""
        whole = "\n\0\n".join(texts)
        spans = self.find(whole, also)[::-1]
        results, start = [], 0
        for text in texts:
            pieces, end = [], start + len(text)
            while spans and spans[-1][0] < end:
                first, last = spans.pop()
                if start <= first and last <= end:
                    pieces += [whole[start:first], placeholder_of(whole[first:last])]
                    start = last
            results.append("".join([*pieces, whole[start:end]]))
            start = end + len("\n\0\n")
        return results

    def find(self, text: str, also: Iterable[str] = ()) -> list[Span]:
        """Where the secrets of a text are, in order, with none inside another."""
        known = self._known()
        named = [
            (start, end)
            for start, end in _named(text, known.signatures)
            if not any(_occurrences(self._stated, text[start:end]))
        ]
        spans = [*by_format(text), *named]
        for value in {*(text[start:end] for start, end in spans), *known.distinctive, *also}:
            places = _occurrences(text, value)
            spans += (s for s in places if is_distinctive(value) or _is_whole_literal(text, s))
        spans += (
            found.span(1)
            for found in _AFTER_PASSWORD.finditer(text)
            if found[1] in known.plain and not any(_occurrences(self._stated, found[1]))
        )
        return _merged(spans, [found.span() for found in PLACEHOLDER.finditer(text)])

    def _known(self) -> _Known:
        with self._lock:
            if self._found is None:
                texts = list(self._sources())
                signatures = signatures_in(texts)
                values = {
                    spelling
                    for text in texts
                    for start, end in (*by_format(text), *_named(text, signatures))
                    for spelling in _spellings(text[start:end])
                }
                distinctive = frozenset(filter(is_distinctive, values))
                self._found = _Known(signatures, distinctive, frozenset(values - distinctive))
            return self._found


def map_texts(data: _Data, change: Callable[[str], str]) -> _Data:
    """A copy of JSON-like data, with each text but the keys changed."""
    result: Any = data
    if isinstance(data, str):
        result = change(data)
    elif isinstance(data, dict):
        result = {key: map_texts(value, change) for key, value in data.items()}
    elif isinstance(data, list | tuple):
        result = [map_texts(item, change) for item in data]
        result = tuple(result) if isinstance(data, tuple) else result
    return cast(_Data, result)


def _named(text: str, signatures: Signatures) -> Iterator[Span]:
    yield from by_name(text)
    yield from by_position(text, signatures)
    yield from in_addresses(text)


def _spellings(written: str) -> set[str]:
    """A value as its literal spells it, and as a test's output would."""
    return {written, re.sub(r"""\\([\\"'])""", r"\1", written)}


def _in_environment() -> Iterator[str]:
    """A failing test may print the password that it was given through a variable."""
    for name, value in os.environ.items():
        if sign_of(name) > Sign.WEAK and could_be_secret(value, Sign.WEAK):
            yield value


def _occurrences(text: str, value: str) -> Iterator[Span]:
    """Where a value stands, other than as a part of a longer word."""
    end = 0
    while (start := text.find(value, end)) >= 0:
        end = start + len(value)
        before, after = text[max(start - 2, 0) : start], text[end : end + 1]
        is_joined = re.search(r"(?<!\\)\w$", before) or re.match(r"\w", after)
        # No other word holds a long random value by chance.
        if not is_joined or (len(value) >= 12 and not value.replace("_", "").isalpha()):
            yield start, end


def _is_whole_literal(text: str, span: Span) -> bool:
    return text[span[0] - 1 : span[0]] + text[span[1] : span[1] + 1] in ('""', "''")


def _merged(spans: Iterable[Span], placeholders: Sequence[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(set(spans)):
        if any(start < last and first < end for first, last in placeholders):
            continue
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
