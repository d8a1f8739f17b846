"""Secrets that show by their own form, whatever they are called: keys, tokens and logins."""

import base64
import re
import string
from collections.abc import Iterator
from functools import cache, lru_cache

from stepsmith.masking.literals import Span, line_around
from stepsmith.masking.values import Sign, could_be_secret

_KEY_CHARACTERS = (string.ascii_letters + string.digits + "+/_-").encode()
_RUNS = bytes(ord("x") if byte in _KEY_CHARACTERS else ord(" ") for byte in range(256))
_SHORTEST_KEY = b"x" * 20
_REST_OF_KEY = re.compile(r"[\w+/-]*(?:\.[\w-]{16,})*=*", re.ASCII)
_MIXED = re.compile(
    r"\d(?:[A-Za-z]+\d|\d{5}|[A-Za-z]{12})|[A-Z](?:[A-Z]{19}|(?:[a-z]{1,2}[A-Z]{1,2}){4})"
)
_PRIVATE_KEY = re.compile(
    r"PRIVATE KEY(?: BLOCK)?-----((?:[\w\s+/=\\\"':,]|-(?!-))*)", flags=re.ASCII
)
_LOGIN = re.compile(r"://[^\s/:@\"']*:([^\s/\"']+)@")
# The first finds addresses, which are data. This module and `names` do the work of the others.
_UNUSED_DETECTORS = ("IPPublicDetector", "PrivateKeyDetector", "BasicAuthDetector")


def by_format(text: str) -> Iterator[Span]:
    """Keys and tokens of the services that detect-secrets knows, and random-looking literals."""
    # Its patterns are slow, so they see only the lines with a long run of a key's characters.
    runs = text.encode("ascii", "replace").translate(_RUNS) + b" "
    end = 0
    while (start := runs.find(_SHORTEST_KEY, end)) >= 0:
        end = runs.index(b" ", start)
        if _is_mixed(text[start:end]):
            first, last = line_around(text, start)
            for key in _keys_in(text[first:last]):
                place = text.index(key, first)
                rest = _REST_OF_KEY.match(text, place + len(key))
                yield place, rest.end() if rest else place + len(key)
    for block in _PRIVATE_KEY.finditer(text):
        is_end = "END" in text[max(block.start() - 20, 0) : block.start()]
        if re.search(r"[\w+/]{24}", block[1]) and not is_end:
            for line in re.finditer(r"(?<!\\)[A-Za-z\d+/=]{4,}", block[1]):
                yield block.start(1) + line.start(), block.start(1) + line.end()


def in_addresses(text: str) -> Iterator[Span]:
    """The passwords of addresses such as `postgres://user:password@host`."""
    return (m.span(1) for m in _LOGIN.finditer(text) if could_be_secret(m[1], Sign.PASSWORD))


def _is_mixed(run: str) -> bool:
    """False for the long names that code is full of."""
    is_snake_case = run.islower() and run.replace("_", "").isalpha()
    return not is_snake_case and bool(_MIXED.search(run))


@lru_cache(maxsize=4096)
def _keys_in(line: str) -> tuple[str, ...]:
    from detect_secrets.filters.heuristic import is_sequential_string
    from detect_secrets.plugins.high_entropy_strings import Base64HighEntropyString

    keys = []
    for pattern in _patterns():
        for found in pattern.finditer(line):
            # A group holds either the key, or no more than the key's first letters.
            is_whole = not pattern.groups or len(found[1] or "") < len(_SHORTEST_KEY)
            keys.append((found[0] if is_whole else found[1]).strip(' \t"=:'))
    entropy = Base64HighEntropyString()
    keys += (
        value
        for value in entropy.analyze_string(line)
        if entropy.calculate_shannon_entropy(value) > entropy.entropy_limit
        and _is_mixed(value)
        and not (is_sequential_string(value) or _is_encoded_prose(value))
    )
    return tuple(keys)


def _is_encoded_prose(value: str) -> bool:
    try:
        decoded = base64.b64decode(value[: len(value) // 4 * 4])
        return bool(re.fullmatch(rb"[\w,.]*(?: [\w,.]*){3,}\s*", decoded))
    except ValueError:
        return False


@cache
def _patterns() -> list[re.Pattern[str]]:
    """The detectors' patterns alone, since a detector may ask its service whether a key works."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    detectors: list[type] = list(get_mapping_from_secret_type_to_class().values())
    return [
        pattern
        for detector in sorted(detectors, key=lambda detector: detector.__name__)
        if detector.__name__ not in _UNUSED_DETECTORS
        for pattern in getattr(detector(), "denylist", ())
    ]
