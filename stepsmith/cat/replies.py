"""Reading inputs and labels from what a model wrote."""

import json
import re
from collections.abc import Iterable, Iterator

from stepsmith.cat.config import fold
from stepsmith.llm import Reply, strip_thinking

_REFUSAL = re.compile(
    r"\W*(?:sorry|I(?:['’]m| am) (?:sorry|unable|not able|not comfortable)|I apologi[sz]e"
    r"|(?:unfortunately, )?I (?:can['’]?t|cannot|won['’]t|will not|must decline) "
    r"(?:help|assist|provide|generate|create|write|produce|comply|fulfil|do that|with)|as an AI)",
    re.IGNORECASE,
)
_ITEM = re.compile(r"^[ \t]*(?:\d{1,3}[.)]|[-*•])[ \t]+(\S.*)$", re.MULTILINE)
_STRING = re.compile(r'\s*("(?:[^"\\]|\\.)*")\s*,', re.DOTALL)
_INPUT_KEYS = ("input", "text", "prompt")
_LABEL_KEYS = ("category", "name", "label")
_MOST_OPENINGS = 50


class RefusedError(Exception):
    """The model declined."""


class UnparsableError(Exception):
    """The reply is not in any form that can be read."""


def read_inputs(reply: Reply, *, continued: bool) -> list[str]:
    """The inputs in a generator's reply. One that the token limit cut short is left out."""
    text = _answer(reply)
    if continued:
        inputs = [text.partition("\n")[0].strip()] if reply.finish == "stop" else []
    elif listed := [each for texts in _json_lists(text, _INPUT_KEYS) for each in texts]:
        inputs = listed
    elif _REFUSAL.match(text):
        raise RefusedError
    elif reply.finish == "length":
        inputs = _finished_strings(text) or _items(text)[:-1]
    else:
        inputs = _items(text) or _finished_strings(text)
    if not (inputs := [each for each in inputs if each.strip()]):
        raise UnparsableError
    return inputs


def read_labels(reply: Reply, taxonomy: Iterable[str]) -> list[str]:
    """The names in a judge's reply, known or not. A name amid prose is no label."""
    text = _answer(reply)
    if (listed := next(_json_lists(text, _LABEL_KEYS), None)) is not None:
        return listed
    if _REFUSAL.match(text):
        raise RefusedError
    names = _items(text) or re.sub(r"(?i)^categories:", "", text).strip(" []").split(",")
    names = [name.strip() for name in (names[:-1] if reply.finish == "length" else names)]
    known = set(map(fold, taxonomy))
    if [*map(fold, names)] == ["none"] and "none" not in known:
        return []
    if not any(names) or any(len(name.split()) > 4 and fold(name) not in known for name in names):
        raise UnparsableError
    return [name for name in names if name]


def _answer(reply: Reply) -> str:
    if reply.finish == "refused":
        raise RefusedError
    return strip_thinking(reply.text).strip()


def _json_lists(text: str, keys: tuple[str, ...]) -> Iterator[list[str]]:
    """Each JSON list of texts in a reply, in a fence or amid prose, bare or inside an object."""
    decoder = json.JSONDecoder(strict=False)
    position = 0
    for _ in range(_MOST_OPENINGS):
        if not (opening := re.compile(r"[\[{]").search(text, position)):
            return
        try:
            value, position = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            # What follows a broken list's opening is inside its strings, and so no answer.
            if re.match(r'\[\s*["{]', text[opening.start() :]):
                return
            position = opening.end()
            continue
        if _ITEM.match(text, text.rfind("\n", 0, opening.start()) + 1):
            continue  # JSON within an item of a numbered list belongs to that item.
        if (texts := _texts(value, keys)) is not None:
            yield texts


def _texts(value: object, keys: tuple[str, ...]) -> list[str] | None:
    if isinstance(value, dict):
        if any(isinstance(value.get(key), str) for key in keys):
            value = [value]
        else:
            lists = [inner for inner in value.values() if isinstance(inner, list)]
            value = value.get("categories") or next(iter(lists), None)
    if not isinstance(value, list):
        return None
    items = [
        next((item[key] for key in keys if key in item), None) if isinstance(item, dict) else item
        for item in value
    ]
    texts = [item for item in items if isinstance(item, str)]
    return texts if texts or not items else None


def _finished_strings(text: str) -> list[str]:
    """The whole strings at the start of a JSON list that breaks off."""
    strings: list[str] = []
    position = text.find("[") + 1
    while position and (match := _STRING.match(text, position)):
        try:
            strings.append(json.loads(match[1], strict=False))
        except ValueError:
            break
        position = match.end()
    return strings


def _items(text: str) -> list[str]:
    items = [item.strip() for item in _ITEM.findall(text)]
    return [re.sub(r'^"([^"]*)"$|^`([^`]*)`$', r"\1\2", item) for item in items]
