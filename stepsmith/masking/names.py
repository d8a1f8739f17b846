"""Secrets that show by the name that they are bound to, in code, settings or prose."""

import re
from collections.abc import Iterator

from stepsmith.masking.literals import (
    STRING,
    Span,
    content_at,
    items_at,
    line_around,
    literal_around,
    literals_in,
)
from stepsmith.masking.values import HINTS, Sign, could_be_secret, looks_random, sign_of

_Candidate = tuple[Span, Sign]

_MAY_HOLD_LITERAL = re.compile(r"""["']|[(\[{\\:]$""")
_NAME_END = re.compile(r"\w*(?:-\w+)*")
_QUOTE = r"""(?=[rRbBuUfF]{0,2}["'])"""
_BINDS = r"""["']?\]?[ \t]*(?::[ \t]*[\w.\[\] |]+=|[=!:]?=|:)[ \t]*"""

# Each of these is matched where a secret's name ends, and ends where the literal begins.
_ASSIGNED = re.compile(rf"{_BINDS}(?:(?:Secret\w*)?\(\s*|\\\n\s*)?{_QUOTE}")
_DEFAULT = re.compile(rf"""{_BINDS}[\w.]+(?:\({STRING},\s*|(?:\(.*?\))? or ){_QUOTE}""")
_OPTION = re.compile(rf"""(?:["'],|{_BINDS}[\w.]+\()[^()\0]{{0,200}}?\bdefault={_QUOTE}""")
_BUILT = re.compile(rf"{_BINDS}(?:{STRING} ?\+? ?|[\w.]*(?:decode|fromhex)\(){_QUOTE}")
_TYPED = re.compile(rf"[^\n]{{0,60}}?\.(?:send_keys|fill|type|set_value|set_text)\(\s*{_QUOTE}")
_PROMPTED = re.compile(rf"""[^\n"']{{0,30}}["']\)[;\s]+[\w.]+\.send(?:line)?\({_QUOTE}""")
_RETURNED = re.compile(rf"\(\w*\)[^:\n]*:\s*(?:{STRING}\s*)?(?:return|yield) {_QUOTE}")
_SET = re.compile(rf"\(\s*(?={STRING}\s*\))")
_NEXT_ARGUMENT = re.compile(rf"""["']?[])]?,\s*(?:default=)?{_QUOTE}""")
_QUOTED_IN_PROSE = re.compile(rf"(?: is| of| to)? {_QUOTE}")

_SETTER = re.compile("(?i)(set|enter|type|input|fill|with|use)")
_TAKES_VALUE = re.compile(r"""(?:(?:env|environ\.\w+|fill|type|setattr)\([^()]*|["']--)$""")
_MAY_TAKE_VALUE = re.compile(r"assert|(?:\.get|\.set|setdefault|getattr)\([^()]*$")
_COLLECTION = re.compile(rf"{_BINDS}[(\[{{]")
_UNPACKED = re.compile(r"[ \t]*((?:[\w.]+, *)+[\w.]+) = \(?(.*)")
_BARE = re.compile(
    r"""(=|: ?| = | (?:is )?)(?:\\["']|`)?(?:(?:Bearer|Basic|[Tt]oken) )?"""
    r"""([^\s"'`\\&;,()<>{}\[\]]+)"""
)
_VARIABLE = re.compile(r"[-*]*(?:(?:[a-z_][a-z\d_]*|[A-Z_][A-Z\d_]*|[A-Za-z]+)\b\.?)+:?")
_ANNOTATION = re.compile(r": [\w.]+(?:[,)]| [=|])|: [\w.]*(?:Token|Key|Secret|Str)\n")
_SCHEME = re.compile("(?:Bearer|Basic|[Tt]oken) ")
# Commands that take a password under a flag which does not say so.
_COMMANDS = [
    re.compile(pattern.replace("VALUE", r"""\\?["']?([^\s"'\\]+)"""))
    for pattern in (
        r"sshpass +-p *VALUE",
        r"mysql\w* [^\n]{0,120}?(?<= )-pVALUE",
        r"ipmitool [^\n]{0,120}?-P +VALUE",
        r"""curl [^\n]{0,120}?(?:-u|--user) +\\?["']?[^\s:]+:VALUE""",
        r"""echo VALUE\\?["']? *\| *sudo -S""",
    )
]


def by_name(text: str) -> Iterator[Span]:
    for start, end in _names_in(text):
        for (first, last), sign in _bound_to(text, start, end):
            if scheme := _SCHEME.match(text, first, last):
                first = scheme.end()
            if could_be_secret(text[first:last], sign):
                yield first, last
    for found in (found for command in _COMMANDS for found in command.finditer(text)):
        if could_be_secret(found[1], Sign.PASSWORD):
            yield found.span(1)


def _names_in(text: str) -> Iterator[Span]:
    lowered = text.encode("ascii", "replace").lower().decode()
    seen = set()
    for hint in HINTS:
        end = 0
        while (start := lowered.find(hint, end)) >= 0:
            rest = _NAME_END.match(lowered, start)
            end = rest.end() if rest else start + len(hint)
            while start and (lowered[start - 1].isalnum() or lowered[start - 1] in "_-"):
                start -= 1
            if start not in seen and sign_of(text[start:end]):
                seen.add(start)
                yield start, end


def _bound_to(text: str, start: int, end: int) -> Iterator[_Candidate]:
    name = text[start:end]
    sign = sign_of(name)
    first, last = line_around(text, start)
    before = text[first:start]
    if not _MAY_HOLD_LITERAL.search(text, first, last):
        if bare := _BARE.match(text, end):
            yield from _bare(bare, name, is_quoted=False, is_comment="#" in before)
        return

    def literal(found: re.Match[str] | None, sign: Sign) -> list[_Candidate]:
        return [(span, sign) for span in content_at(text, found.end())] if found else []

    if (unpacked := _UNPACKED.match(text, first, last)) and start < unpacked.end(1):
        column = before.count(",")
        for item in items_at(f"{unpacked[2]})", 0)[column : column + 1]:
            yield from ((span, sign) for span in content_at(text, unpacked.start(2) + item[0]))
        return
    around = literal_around(text, start)
    # In `"Password: " + x`, the quote after the colon opens nothing.
    assigned = _ASSIGNED.match(text, end)
    if assigned and not (around and around.endswith(text[start : assigned.end() + 1])):
        yield from literal(assigned, sign)
    yield from literal(_DEFAULT.match(text, end), Sign.WEAK)
    yield from literal(_OPTION.match(text, end), sign)
    yield from literal(_BUILT.match(text, end), Sign.WEAK)
    if "passw" in name.lower():
        yield from literal(_PROMPTED.match(text, end), Sign.PASSWORD)
        yield from literal(_TYPED.match(text, end), Sign.PASSWORD)
    yield from literal(_RETURNED.match(text, end), sign)
    if _SETTER.match(name):
        yield from literal(_SET.match(text, end), sign)
    takes_value = around and _TAKES_VALUE.search(before + name[:2] * name.startswith("--"))
    if takes_value or _MAY_TAKE_VALUE.search(before):
        yield from literal(_NEXT_ARGUMENT.match(text, end), sign if takes_value else Sign.WEAK)
    yield from literal(_QUOTED_IN_PROSE.match(text, end), Sign.WEAK)
    if collection := _COLLECTION.match(text, end):
        yield from _members(text, collection.end(), name)
    if around and (table := text.rfind("parametrize(", max(start - 100, 0), start)) >= 0:
        yield from _column(text, table + len("parametrize("), name)
    if bare := _BARE.match(text, end):
        yield from _bare(bare, name, is_quoted=bool(around), is_comment="#" in before)


def _members(text: str, start: int, name: str) -> Iterator[_Candidate]:
    """The values in `TOKENS = [...]` or `PASSWORDS = {...}`, and in `auth=(user, password)`."""
    items = items_at(text, start)
    if len(items) == 2 and text[start - 1] == "(" and re.search("(?i)auth|cred", name):
        yield from ((span, Sign.PASSWORD) for span in content_at(text, items[1][0]))
    elif items and not re.search("(?i)auth", name):
        for found in literals_in(text, start, items[-1][1]):
            if not text.startswith(":", found.end()):
                yield from ((span, Sign.WEAK) for span in content_at(text, found.start()))


def _column(text: str, start: int, name: str) -> Iterator[_Candidate]:
    """The values that pytest's `parametrize` gives to a name."""
    arguments = items_at(text, start)
    names = re.findall(r"\w+", text[slice(*arguments[0])]) if len(arguments) > 1 else []
    if name not in names:
        return
    for first, last in _inner_items(text, *arguments[1]):
        cells = _inner_items(text, first, last) if len(names) > 1 else [(first, last)]
        for cell, _ in cells[names.index(name) :][:1]:
            yield from ((span, sign_of(name)) for span in content_at(text, cell))


def _inner_items(text: str, start: int, end: int) -> list[Span]:
    bracket = re.search(r"[(\[]", text[start:end])
    return items_at(text, start + bracket.end()) if bracket else []


def _bare(
    found: re.Match[str], name: str, *, is_quoted: bool, is_comment: bool
) -> Iterator[_Candidate]:
    """A value with no quotes of its own: in a command, an address, settings or a sentence."""
    value = found[2].rstrip(".:")
    span = (found.start(2), found.start(2) + len(value))
    sign = sign_of(name)
    if found.string.startswith(("(", "[", "{"), found.end()):
        return
    if is_quoted and (found[1] == "=" or name.startswith("--")) and not value.startswith("-"):
        yield span, sign
    elif looks_random(value) and (sign > Sign.WEAK or name == "Bearer" or found[1].strip()):
        if found[1] == " " and sign is not Sign.PASSWORD and len(value) < 12:
            return
        if not (is_quoted or is_comment) and _ANNOTATION.match(found.string, found.start()):
            return
        # Outside a literal, `token=user1_token` names a variable.
        is_prose = (is_quoted or is_comment) and "_" not in value
        if (is_prose and sign is Sign.PASSWORD) or not _VARIABLE.fullmatch(value):
            yield span, sign
        elif is_quoted and len(value) >= 16:
            yield span, Sign.WEAK
