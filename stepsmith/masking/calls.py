"""Secrets that are passed by position, to a parameter with a secret's name."""

import re
from collections.abc import Iterable, Iterator

from stepsmith.masking.literals import Span, content_at, items_at
from stepsmith.masking.values import HINTS, Sign, could_be_secret, sign_of

Signatures = dict[str, dict[int, Sign]]
"""For each function's or class's name, the positions that take a secret."""

# Libraries' functions, whose source is not at hand, that take a user and then a password.
_USUAL: Signatures = {
    name: {1: Sign.PASSWORD}
    for name in """login log_in login_as logon signin sign_in authenticate BasicAuth HTTPBasicAuth
    HTTPDigestAuth HttpNtlmAuth simple_bind_s""".split()
}
_DEFINITION = re.compile(r"def (\w+)\(([^)]*)")
_CLASS = re.compile(r"class (\w+)")
_FIELD = re.compile(r"^    (\w+): ", re.MULTILINE)
_RECORD = re.compile(r"class (\w+)(?:\(NamedTuple\))?:\n((?:(?:    (?!def ).*)?\n)+)")
_HINT = re.compile("|".join(HINTS))
# It reads the text backwards, since a pattern that starts with a fixed character is far quicker.
_CALLED = re.compile(r"\((\w+)")


def signatures_in(texts: Iterable[str]) -> Signatures:
    """Where functions of one name disagree about a position, it is only a weak sign."""
    versions: dict[str, list[dict[int, Sign]]] = {}
    for text in texts:
        for name, parameters in _definitions(text):
            signs = {n: sign for n, each in enumerate(parameters) if (sign := sign_of(each))}
            versions.setdefault(name, []).append(signs)
    found = dict(_USUAL)
    for name, all_signs in versions.items():
        if positions := {position for signs in all_signs for position in signs}:
            found[name] = {
                position: Sign.PASSWORD
                if all(signs.get(position) is Sign.PASSWORD for signs in all_signs if signs)
                and 2 * sum(map(bool, all_signs)) >= len(all_signs)
                else Sign.WEAK
                for position in positions
            }
    return found


def _definitions(text: str) -> Iterator[tuple[str, list[str]]]:
    """Each function and class with its parameters, which are read only if one may be a secret."""
    for found in _DEFINITION.finditer(text):
        name, parameters = found[1], []
        if name == "__init__":
            owner = _CLASS.match(text, text.rfind("\nclass ", 0, found.start()) + 1)
            name = owner[1] if owner else name
        if _HINT.search(found[2]):
            items = (text[start:end].strip() for start, end in items_at(text, found.start(2)))
            parameters = [re.split("[:=]", item)[0].strip() for item in items]
        positional = []
        for parameter in parameters:
            if parameter.startswith("*"):
                break
            if parameter not in ("self", "cls", "/"):
                positional.append(parameter)
        yield name, positional
    for found in _RECORD.finditer(text):
        if fields := _FIELD.findall(found[2]):
            yield found[1], fields


def by_position(text: str, signatures: Signatures) -> Iterator[Span]:
    called = {name[::-1] for name in set(_CALLED.findall(text[::-1]))}
    for name in called & signatures.keys():
        end = 0
        while (start := text.find(f"{name}(", end)) >= 0:
            end = start + len(name) + 1
            if text[start - 1 : start].isalnum() or text[start - 1 : start] == "_":
                continue
            arguments = items_at(text, end)
            for position, sign in signatures[name].items():
                for first, _ in arguments[position : position + 1]:
                    spans = content_at(text, first)
                    yield from (s for s in spans if could_be_secret(text[slice(*s)], sign))
