"""Reading a step's English: its values, its other words, and whether two steps conflict."""

import ast
import keyword
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from stepsmith import pycode
from stepsmith.english import vocabulary as vocab
from stepsmith.english.fillers import is_filler

Kind = Literal["word", "number", "text", "label", "hole"]
VALUE = "\0"
PARAMETER = re.compile(r"\$\{([^{}]+)\}")

_HOLE = r"\{[A-Za-z_][^{}]*\}"
# Word processors and data sheets write a minus sign in all these ways.
_MINUS = r"\-−–‑‒"
_TOKEN = re.compile(
    rf"""
      (?P<text> "[^"]*" | “[^”]*” | ‘[^’]*’(?!\w) | `[^`]*`
              | (?<!\w)'(?:[^']|(?<=\w)'(?=\w))*'(?!\w) )
    | (?P<parameter> \$\{{[^{{}}]+\}} )
    | (?P<hole> {_HOLE} )
    | (?P<glob> [\w./~*?-]* (?: [\w.]\* | \*[\w.] | \w\?[\w.]\w ) (?:[\w./~*?-]*[\w*])? )
    | (?P<address> (?<![\w:]) ::[\da-fA-F]+ (?:[:./]\w+)* )
    | (?P<number> (?<![\w.]) (?: 0[xX][\da-fA-F]{{1,32}}\b | 0b[01]{{1,64}}\b
        | [{_MINUS}]?(?:\d{{1,3}}(?:,\d{{3}})+|\d+|(?=\.\d))(?:\.\d+)?(?:e[-+]?\d\d?\b)? ) )
      (?= (?:[^\W\d_]{{1,7}}|-[^\W\d_]+)? (?![\w]|[.:/,-]\w|::) )
    | (?P<word> e\.g\. | i\.e\. | [^\W\d_]+ (?:['’-][^\W\d_]+)* (?![\w]|[.:/@-]\w|::) )
    | (?P<label> (?:(?<!\w)(?:--?|[~.]*/|[.#]))?\w+ (?:(?:::|[.:/@,-])\w+)* (?:::(?:/\d+)?)? )
    | (?P<dash> [{_MINUS}—](?=\s*(?:[\d{{$]|\.\d)) | (?<!\S)[{_MINUS}—](?=[\w"']) )
    | (?P<sign> [<>=!]= | [^\w\s.,;:!?()\[\]{{}}"'`“”‘’…–—*-]
        # Punctuation is left out, unless it may belong to a value.
        | (?<=\S\s)[*!] | !(?=[\w{{$"']) | (?<=\d)[!?"'”’] | (?:…|\.\.\.?)(?=\s*\d) )
    """,
    re.VERBOSE,
)
_FRONTED = re.compile(
    r"""(?is)((?:in|on|from|at) (?:[^,"'`]|"[^"]*"){1,40}), ((?:(?! and )[^,;])*)"""
)
_PASSIVE = re.compile(
    r"""(?i)((?:[^"']|"[^"]*"|'[^']*')+?) (?:is|are|has been|have been) (?:already )?"""
    rf"([a-z]+ed|{'|'.join(vocab.IRREGULAR_VERBS)})\b(.*)"
)
FILE_NAME = re.compile(r"[\w./~-]*\w\.[A-Za-z]\w{0,4}")
_PIECE = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_LONGEST_PHRASE = max(len(phrase.split()) for phrase in vocab.PHRASES)


@dataclass(frozen=True, slots=True)
class Term:
    """A value, or a word that matters.

    A label is an unquoted name such as `eth0`, `notes.txt` or `10.0.0.1`. A hole stands for a
    variable: `{size}` from an f-string, or `${size}` from a procedure's parameter rows.
    """

    kind: Kind
    text: str
    """A word as written; a value without its quotes; a hole's Python expression."""
    key: str
    """What is compared: a word's standard form, and the same sign for every value."""
    is_parameter: bool = False


@dataclass(frozen=True, slots=True)
class Wording:
    terms: tuple[Term, ...]
    keys: tuple[str, ...]
    values: tuple[Term, ...]
    words: frozenset[str]
    negations: int
    verifies: bool

    @property
    def bag(self) -> tuple[str, ...]:
        """The same for all steps that have these words, whatever their order and values."""
        return tuple(sorted(self.keys))


def identifier(text: str) -> str:
    """A Python name for a parameter's column, a title or a case id."""
    name = "_".join(re.findall(r"[^\W_]+", text.lower()))
    name = "".join(char if f"_{char}".isidentifier() else "_" for char in name) or "value"
    if name[0].isdigit() or not name.isidentifier():
        return f"_{name}"
    return f"{name}_value" if keyword.iskeyword(name) or name == "request" else name


@lru_cache(maxsize=65536)
def pieces(text: str) -> frozenset[str]:
    """The lower-case stems of prose or code, with snake_case and CamelCase split."""
    return frozenset(stem(piece.lower()) for piece in _PIECE.findall(text))


@lru_cache(maxsize=65536)
def stem(word: str) -> str:
    for suffix in ("ing", "ied", "ies", "ed", "es", "s", "e", "y"):
        if word.endswith(suffix) and len(word) - len(suffix) >= 3:
            word = word.removesuffix(suffix)
            break
    return word[:-1] if len(word) > 3 and word[-1] == word[-2] else word


@lru_cache(maxsize=131072)
def read(text: str) -> Wording:
    # A learned precondition keeps its heading, which is no part of what it asks for.
    text = text.removeprefix("Precondition: ")
    # "On the router, add a route" says what "Add a route on the router" does.
    fronted = _FRONTED.fullmatch(text)
    raw = [*_scan(fronted[2]), *_scan(fronted[1])] if fronted else _scan(text)
    obliged = any(term.key in vocab.OBLIGING for term in raw)
    terms = _standardise(raw)
    if obliged and terms and terms[0].key != "verify":
        terms.insert(0, Term("word", "verify", "verify"))
    return wording_of(_with_owners_first(terms))


def wording_of(terms: list[Term]) -> Wording:
    keys = tuple(term.key for term in terms)
    return Wording(
        terms=tuple(terms),
        keys=keys,
        values=tuple(term for term in terms if term.kind != "word"),
        words=frozenset(keys) - {VALUE},
        negations=sum(key in vocab.NEGATIONS for key in keys),
        verifies="verify" in keys,
    )


def _scan(text: str) -> list[Term]:
    terms = []
    for match in _TOKEN.finditer(text):
        kind, found = match.lastgroup, match.group()
        inner = found[1:-1] if kind == "text" else found
        if parameter := PARAMETER.fullmatch(inner):
            terms.append(Term("hole", identifier(parameter[1]), VALUE, is_parameter=True))
        elif re.fullmatch(_HOLE, inner) and (expression := _expression(inner[1:-1])):
            terms.append(Term("hole", expression, VALUE))
        elif kind in ("text", "hole"):
            terms.append(Term("text", inner, VALUE))
        elif kind == "number":
            terms.append(Term("number", re.sub(f"^[{_MINUS}]", "-", found.replace(",", "")), VALUE))
        elif kind == "dash":
            terms.append(Term("word", found, "-"))
        elif kind in ("label", "glob", "address"):
            terms.append(Term("label", found, VALUE))
        elif found.lower() in vocab.NUMBER_WORDS:
            terms.append(Term("number", found, VALUE))
        else:
            terms += _expand(found)
    return terms


def _expression(code: str) -> str:
    tree = pycode.parse(code)
    is_one = tree is not None and len(tree.body) == 1 and isinstance(tree.body[0], ast.Expr)
    return pycode.normalise(code) if is_one else ""


def _expand(word: str) -> list[Term]:
    lower = word.lower().replace("’", "'")
    if lower.endswith("n't"):
        verb = {"ca": "can", "wo": "will"}.get(lower[:-3], lower[:-3])
        return [Term("word", verb, verb), Term("word", "not", "not")]
    if lower.startswith("non-"):
        return [Term("word", "non", "not"), Term("word", word[4:], lower[4:])]
    return [Term("word", word, lower)]


def _standardise(raw: list[Term]) -> list[Term]:
    terms: list[Term] = []
    joined = _join_phrases(raw)
    words, keys = [term.text for term in joined], [term.key for term in joined]
    for place, term in enumerate(joined):
        before = [earlier.key for earlier in terms[-1:]]
        key = vocab.SYNONYMS.get(term.key, term.key)
        if term.kind != "word":
            terms.append(term)
        elif key in vocab.VERIFYING and before in ([], ["and"], ["to"]):
            terms.append(replace(term, key="verify"))
        elif (
            is_filler(words, keys, place)
            or key in vocab.OBLIGING
            or (key in ("if", "whether") and before == ["verify"])
            or (
                key == "new"
                and keys[place + 1 :]
                and before in (["create"], ["add"], ["initialise"])
            )
            or (key == "for" and before == ["wait"])
        ):
            continue
        elif _follows_number(terms):
            terms.append(replace(term, key=_counted_noun(term.text, key)))
        else:
            terms.append(replace(term, key=key))
    following = [*terms[1:], None]
    return [t for t, after in zip(terms, following, strict=False) if not _only_announces(t, after)]


def _only_announces(term: Term, value: Term | None) -> bool:
    """`branch named "x"` says no more than `branch "x"`, nor `file "a.txt"` than `"a.txt"`."""
    if value is None or value.kind == "word":
        return False
    return term.key == "named" or (term.key == "file" and bool(FILE_NAME.fullmatch(value.text)))


def _with_owners_first(terms: list[Term]) -> list[Term]:
    """Puts "verify the size of the cache is" in the form "verify the cache size is"."""
    keys = [term.key for term in terms]
    if keys[:1] != ["verify"] or "is" not in keys:
        return terms
    middle = keys.index("is")
    left, right = _owner_first(terms[1:middle]), _owner_first(terms[middle + 1 :])
    return [terms[0], *left, terms[middle], *right]


def _owner_first(phrase: list[Term]) -> list[Term]:
    keys = [term.key for term in phrase]
    is_owned = len(keys) > 2 and keys[1] == "of" and keys[0] not in (VALUE, *vocab.NEGATIONS)
    return [*phrase[2:], phrase[0]] if is_owned and vocab.RELATIONS.isdisjoint(keys[2:]) else phrase


def _follows_number(terms: list[Term]) -> bool:
    for earlier in reversed(terms[-2:]):
        if earlier.kind != "word" or earlier.key in vocab.RELATIONS:
            return earlier.kind in ("number", "hole")
    return False


def _counted_noun(word: str, key: str) -> str:
    """One file and three files are the same noun, but mW and MW are different units."""
    if key in vocab.RELATIONS or key in vocab.NEGATIONS or key in ("exists", "contains"):
        return key
    if len(word) <= 3 and key == word.lower():
        return word
    return re.sub(r"(?<=ch|sh|ss)es$|(?<!s)s$", "", re.sub(r"ies$", "y", key))


def _join_phrases(raw: list[Term]) -> list[Term]:
    terms, place = [], 0
    while place < len(raw):
        for length in range(_LONGEST_PHRASE, 1, -1):
            part = raw[place : place + length]
            if standard := vocab.PHRASES.get(" ".join(term.key for term in part)):
                terms += [Term("word", word, word) for word in standard.split()]
                place += len(part)
                break
        else:
            terms.append(raw[place])
            place += 1
    return terms


def number_of(term: Term) -> int | float:
    if term.text.lower() in vocab.NUMBER_WORDS:
        return vocab.NUMBER_WORDS[term.text.lower()]
    if re.match("0[xXb]", term.text):
        return int(term.text, 0)
    return float(term.text) if re.search("[.e]", term.text) else int(term.text)


def conflict(new: Wording, known: Wording) -> str:
    """Why two steps that look alike ask for different things, or "" if nothing shows it."""
    if new.negations != known.negations:
        return "one of them is negated"
    lost = known.words - new.words
    for word in sorted(new.words - known.words):
        if others := opposites(word) & lost:
            return f'"{word}" is not "{min(others)}"'
    return ""


@lru_cache(maxsize=65536)
def opposites(word: str) -> frozenset[str]:
    prefixes = vocab.REVERSING_PREFIXES
    bare = (word.removeprefix(prefix) for prefix in prefixes)
    found = {other for one, other in vocab.OPPOSITES if one == word}
    found |= {prefix + word for prefix in prefixes if len(word) > 3}
    return frozenset(found | {other for other in bare if other != word and len(other) > 3})


def as_verification(expected: str) -> str:
    """An expected result as an instruction: "Verify that the alarm is on"."""
    text = expected.strip()
    if read(text).keys[:1] == ("verify",):
        return text
    first, space, rest = text.partition(" ")
    is_sentence_case = first.isalpha() and first[1:] == first[1:].lower()
    return f"Verify that {first.lower() if is_sentence_case else first}{space}{rest}"


def commands_for(state: str) -> list[str]:
    """Steps that may bring a state about: "The door is closed" gives "Close the door"."""
    if not (match := _PASSIVE.fullmatch(state.strip())):
        return []
    subject, participle, rest = match.groups()
    bare = participle.lower().removesuffix("ed")
    verbs = [bare, f"{bare}e", bare[:-1], f"{bare[:-1]}y"]
    if participle.lower() in vocab.IRREGULAR_VERBS:
        verbs = [vocab.IRREGULAR_VERBS[participle.lower()]]
    subject = re.sub(r"^(The|An?) ", "the ", subject)
    return [f"{verb.capitalize()} {subject}{rest}" for verb in verbs]


def is_cleanup(text: str) -> bool:
    keys = read(text).keys
    return bool(keys) and (keys[0] in vocab.CLEANING or keys[:2] == ("tear", "down"))


def squeeze(text: str) -> str:
    """Text without case or punctuation: `write-back` and `WRITE_BACK` are the same."""
    return re.sub(r"[\W_]", "", text).lower()
