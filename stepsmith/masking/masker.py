"""Replacing secrets with placeholders, and putting them back."""

import os
import re
import threading
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from itertools import accumulate, count
from typing import Any, TypeVar, cast

from stepsmith.masking.calls import Signatures, by_position, signatures_in
from stepsmith.masking.formats import by_format, in_addresses
from stepsmith.masking.literals import Span, literal_around, opening_of
from stepsmith.masking.names import by_name
from stepsmith.masking.values import Sign, could_be_secret, is_distinctive, looks_random, sign_of
from stepsmith.records import Procedure

# The first form is numbered within one request or report. The second stands in a knowledge base.
PLACEHOLDER = re.compile(r"<secret(?:-\d+|:[0-9a-f]{8})>")
# Between texts that are searched as one. No pattern reaches across it.
SEPARATOR = "\n\0\n"

_AFTER_PASSWORD = re.compile(r"""[Pp]assword:? (?:is )?["'`]?(\w+)""")
_SHORTEST_BEGINNING = 8
_Texts = Callable[[], Iterable[str]]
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


class _Known:
    """What the sources show: which functions take secrets, and the secrets themselves."""

    def __init__(self, sources: _Texts) -> None:
        self._sources: _Texts | None = sources
        self._lock = threading.Lock()
        self.signatures: Signatures = {}
        self.distinctive: set[str] = set()
        self.plain: set[str] = set()

    def loaded(self) -> "_Known":
        with self._lock:
            if self._sources:
                texts = list(self._sources())
                self.signatures = signatures_in(texts)
                for text in texts:
                    for start, end in (*by_format(text), *_named(text, self.signatures)):
                        for value in spellings(text[start:end]):
                            (self.distinctive if is_distinctive(value) else self.plain).add(value)
                variables = {value for value in self.distinctive if _is_variable(value, texts)}
                self.distinctive -= variables
                self.plain |= variables
                self._sources = None
        return self


class Masker:
    """Finds the secrets that a text shows itself, and those that it shares with the sources.

    `sources` gives the text of the team's files. It is called once, when they are first needed,
    so what is masked never depends on what was masked before. `local` gives the files that only
    this machine has, whose secrets a failing test may print. `nearby` gives other such files, and
    a procedure may be among them. Safe to use from several threads.
    """

    def __init__(
        self, sources: _Texts = tuple, local: _Texts = tuple, nearby: _Texts = tuple
    ) -> None:
        self._known = _Known(sources)
        self._local = _Known(lambda: [*local(), *_environment()])
        self._nearby = _Known(nearby)
        self._stated = ""

    def keep(self, procedures: Iterable[Procedure]) -> None:
        """Passwords that these state are data, unless the sources hold them as secrets too."""
        texts = [self._stated]
        for case in procedures:
            texts += [case.title, case.description, *case.preconditions, *case.expected]
            texts += (text for s in case.steps for text in (s.action, s.expected, s.data))
            texts += (value for row in case.parameters for value in row.values())
        self._stated = "\n".join(texts)

    def stating_nothing(self) -> "Masker":
        """A masker for the same sources, which `keep` on this one does not affect."""
        other = Masker()
        other._known, other._local, other._nearby = self._known, self._local, self._nearby
        return other

    def mask(self, text: str) -> str:
        """The text with placeholders. Its lines stay, and so does its syntax if it is code."""
        return self.mask_together([text]).texts[0]

    def mask_data(self, data: _Data) -> _Data:
        """A copy of dataclasses or JSON-like data, with every text but the keys masked."""
        texts = list(dict.fromkeys(texts_in(data)))
        masked = dict(zip(texts, self.mask_together(texts).texts, strict=True))
        is_clean = all(text == hidden for text, hidden in masked.items())
        return data if is_clean else map_texts(data, masked.__getitem__)

    def mask_together(self, texts: Sequence[str]) -> Masked:
        taken = {placeholder for text in texts for placeholder in PLACEHOLDER.findall(text)}
        unused = (name for number in count(1) if (name := f"<secret-{number}>") not in taken)
        placeholders: dict[str, str] = {}
        results = []
        nearby = (value for value in self._nearby.loaded().distinctive if value not in self._stated)
        also = {*self._local.loaded().distinctive, *nearby}
        found = self.find_in_each(texts, {*also, *self._beginnings(texts, also)})
        for text, spans in zip(texts, found, strict=True):
            pieces, done = [], 0
            for start, end in spans:
                if (value := text[start:end]) not in placeholders:
                    placeholders[value] = next(unused)
                pieces += [text[done:start], placeholders[value]]
                done = end
            results.append("".join([*pieces, text[done:]]))
        return Masked(results, {name: value for value, name in placeholders.items()})

    def _beginnings(self, texts: Sequence[str], also: Iterable[str]) -> Iterator[str]:
        """What is left of a secret at the end of a message that was cut to length."""
        text = SEPARATOR.join(texts)
        for value in (*self._known.loaded().distinctive, *also):
            if len(value) > _SHORTEST_BEGINNING and (start := value[:_SHORTEST_BEGINNING]) in text:
                for rest in re.findall(rf"(?m){re.escape(start)}\S*$", text):
                    if value.startswith(rest := rest.rstrip(".")) and looks_random(rest):
                        yield rest

    def find_in_each(self, texts: Sequence[str], also: Iterable[str] = ()) -> list[list[Span]]:
        """As `find`. A value that one text shows to be a secret is found in the others too."""
        starts = list(accumulate((len(text) + len(SEPARATOR) for text in texts), initial=0))
        found: list[list[Span]] = [[] for _ in texts]
        for start, end in self.find(SEPARATOR.join(texts), also) if texts else ():
            number = bisect_right(starts, start) - 1
            if end - starts[number] <= len(texts[number]):
                found[number].append((start - starts[number], end - starts[number]))
        return found

    def find(self, text: str, also: Iterable[str] = ()) -> list[Span]:
        """Where the secrets of a text are, in order. The values in `also` count as secrets."""
        known = self._known.loaded()
        named = [
            (start, end)
            for start, end in _named(text, known.signatures)
            if not any(_occurrences(self._stated, text[start:end]))
        ]
        spans = [*by_format(text), *named]
        values = {*(text[start:end] for start, end in spans), *known.distinctive, *also}
        spans += _shortened(text, list(filter(is_distinctive, values)))
        for value in values:
            if places := list(_occurrences(text, value)):
                anywhere = is_distinctive(value) and not _is_variable(value, [text])
                spans += (span for span in places if anywhere or _is_whole_literal(text, span))
        spans += (
            found.span(1)
            for found in _AFTER_PASSWORD.finditer(text)
            if found[1] in known.plain and not any(_occurrences(self._stated, found[1]))
        )
        return _merged(spans, [found.span() for found in PLACEHOLDER.finditer(text)])


def map_texts(data: _Data, change: Callable[[str], str]) -> _Data:
    """A copy of dataclasses and JSON-like data, with each text but the keys changed."""
    result: Any = data
    if isinstance(data, str):
        result = change(data)
    elif isinstance(data, dict):
        result = {key: map_texts(value, change) for key, value in data.items()}
    elif isinstance(data, list):
        result = [map_texts(item, change) for item in data]
    elif isinstance(data, tuple):
        result = getattr(data, "_make", tuple)(map_texts(item, change) for item in data)
    elif is_dataclass(data) and not isinstance(data, type):
        result = replace(data, **map_texts(_fields_of(data), change))
    return cast(_Data, result)


def _fields_of(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record) if field.init}


def texts_in(data: object) -> Iterator[str]:
    """Each text but the keys of dataclasses and JSON-like data, in order."""
    waiting, seen = [data], set()
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict | list | tuple):
            waiting += reversed(item.values() if isinstance(item, dict) else item)
        # One example may be cited by thousands of steps.
        elif is_dataclass(item) and not isinstance(item, type) and id(item) not in seen:
            seen.add(id(item))
            waiting.append(_fields_of(item))


def _named(text: str, signatures: Signatures) -> Iterator[Span]:
    yield from by_name(text)
    yield from by_position(text, signatures)
    yield from in_addresses(text)


def spellings(written: str) -> list[str]:
    """A value as its literal spells it, and as a test's output would."""
    return list(dict.fromkeys([written, re.sub(r"""\\([\\"'])""", r"\1", written)]))


def _environment() -> Iterator[str]:
    """A failing test may print the password that it was given through a variable."""
    for name, value in os.environ.items():
        if sign_of(name) > Sign.WEAK and could_be_secret(value, Sign.WEAK):
            yield f"password = {value!r}"


def _occurrences(text: str, value: str) -> Iterator[Span]:
    """Where a value stands, other than as a part of a longer word."""
    end = 0
    while (start := text.find(value, end)) >= 0:
        end = start + len(value)
        before, after = text[max(start - 2, 0) : start], text[end : end + 1]
        is_joined = re.search(r"(?<!\\)\w$", before) or re.match(r"\w", after)
        # No other word holds a long random value by chance.
        if not is_joined or (len(value) >= 8 and looks_random(value)):
            yield start, end


def _shortened(text: str, values: Collection[str]) -> Iterator[Span]:
    """The two ends of a long secret, which pytest prints with dots in place of its middle."""
    for dots in re.finditer(r"\.\.\.(?=[^\s'\"])|\.\.\.(?<=\S...)", text) if values else ():
        before = re.search(r"[^\s'\"]{5,}$", text[max(dots.start() - 200, 0) : dots.start()])
        if before and any(value.startswith(before[0]) for value in values):
            yield dots.start() - len(before[0]), dots.start()
        after = re.match(r"[^\s'\"]{5,}", text[dots.end() : dots.end() + 200])
        if after and any(value.endswith(after[0]) for value in values):
            yield dots.end(), dots.end() + len(after[0])


def _is_variable(value: str, texts: Iterable[str]) -> bool:
    """Whether a value is also the name of a variable, as in `token1 = "token1"`."""
    is_name = value.islower() and value.isidentifier()
    return is_name and any(f"{value} = " in text for text in texts)


def _is_whole_literal(text: str, span: Span) -> bool:
    """The evidence of `prove` quotes a literal with a "~" added."""
    after = text[span[1] : span[1] + 2].removeprefix("~")[:1]
    return text[span[0] - 1 : span[0]] + after in ('""', "''")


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
