"""Carrying a new step's numbers, text and enum members into a known step's code.

Whatever cannot be carried for certain is still attempted, for the sake of the draft, and leaves a
doubt. Code with a doubt never counts as resolved.
"""

import ast
import keyword
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache

from stepsmith import pycode
from stepsmith.codebase.sites import Site, literal, rewrite, share_a_statement, sites_of
from stepsmith.english import vocabulary as vocab
from stepsmith.english.wording import (
    PARAMETER,
    Term,
    identifier,
    number_of,
    opposites,
    read,
)
from stepsmith.generation.reuse.adapting.alignment import Change, Run, align
from stepsmith.generation.reuse.adapting.leftovers import leftovers
from stepsmith.generation.reuse.adapting.members import attributes_named, is_named
from stepsmith.generation.reuse.adapting.numbers import places_of_number

_SYNTAX_IN_TEXT = re.compile(r"""['"`\\;|&$<>{}%*?\n]""")
_LONGEST_MEMBER = 4
_STRUCTURAL = vocab.NEGATIONS | vocab.RELATIONS


@dataclass(frozen=True)
class Lookups:
    """What the code alone does not say."""

    statement_of: Callable[[str], str] = lambda name: ""
    """The statement that defines or parametrizes a name."""
    members: Callable[[str], Collection[str]] = lambda enum: ()
    varies: Callable[[str], bool] = lambda text: False
    """Whether other known steps show that this string in the code is a value that changes."""


@dataclass(frozen=True, slots=True)
class Carried:
    code: str
    carried: int
    doubts: tuple[str, ...]
    """Values that may not have reached their place."""
    differences: tuple[Change, ...]
    """Words that differ and are no values: the steps may mean different things."""
    names_changed: bool = False


def carry_values(known: str, code: str, new: str, lookups: Lookups) -> Carried:
    alignment = align(known, new)
    carrier = _Carrier(code, known, lookups)
    swaps = list(dict.fromkeys(alignment.values))
    differences = [change for change in alignment.changes if not carrier.words(change, swaps)]
    if not swaps and not carrier.carried:
        return Carried(code, 0, (), tuple(differences))
    for old, count in Counter(old.text.lower() for old, _ in swaps).items():
        if count > 1:
            carrier.doubts.append(f'"{old}" stands twice in the known step, for different values')
    for old_term, new_term in swaps:
        carrier.value(old_term, new_term)
    if not carrier.carried:
        return Carried(code, 0, tuple(carrier.doubts), tuple(differences))
    code = carrier.result()
    names_changed = bool(carrier.holes) or "{" in new
    return Carried(code, carrier.carried, tuple(carrier.doubts), tuple(differences), names_changed)


@lru_cache(maxsize=8192)
def _any_whole(*texts: str) -> re.Pattern[str]:
    """Finds one of the texts where it is not part of a longer word, number or address."""
    either = "|".join(map(re.escape, texts)) or "(?!)"
    return re.compile(rf"(?<![^\W_])(?<!\d[.:])({either})(?![^\W_]|[.:]\d)")


def _scalar(statement: str) -> object:
    match pycode.parse(statement):
        case ast.Module(body=[ast.Assign(value=ast.Constant(value=value))]):
            return value
        case ast.Module(body=[ast.AnnAssign(value=ast.Constant(value=value))]):
            return value
    return None


def _expression(term: Term, *, as_number: bool, like: object = 0) -> str:
    if term.kind == "hole":
        # A parameter row holds text.
        convert = "float" if isinstance(like, float) else "int"
        return f"{convert}({term.text})" if as_number and term.is_parameter else term.text
    if as_number and re.match("0[xXbB]", term.text):
        return term.text
    if as_number:
        return repr(number_of(term if term.kind == "number" else read(term.text).values[0]))
    if not PARAMETER.search(term.text):
        return literal(term.text)
    return ast.unparse(ast.JoinedStr(_parts(term)))


def _parts(term: Term) -> list[ast.expr]:
    """A value as the parts of an f-string."""
    if term.kind == "hole":
        return [ast.FormattedValue(ast.Name(term.text), -1)]
    return [
        ast.FormattedValue(ast.Name(identifier(part)), -1) if place % 2 else ast.Constant(part)
        for place, part in enumerate(PARAMETER.split(term.text))
    ]


def _is_numeric(term: Term) -> bool:
    return term.kind == "number" or bool(re.fullmatch(r"-?\d+(\.\d+)?", term.text))


class _Carrier:
    def __init__(self, code: str, known: str, lookups: Lookups) -> None:
        self.code = code
        self.sites = sites_of(code)
        self.known = read(known)
        self.lookups = lookups
        self.edits: dict[Site, str] = {}
        # Strings are rewritten in one pass at the end, so that two values can trade places.
        self.texts: dict[str, Term] = {}
        self.holes: dict[str, str] = {}
        self.renamed: set[str] = set()
        self.doubts: list[str] = []
        self.carried = 0

    def words(self, change: Change, swaps: list[tuple[Term, Term]]) -> bool:
        """Try to read a difference in words as a value. True if that explains it."""
        if not (change.old and change.new):
            return False
        if self.member(change.old, change.new):
            return True
        if len(change.old) != 1 or len(change.new) != 1:
            return False
        (old,), (new,) = change.old, change.new
        if old.key in _STRUCTURAL or new.key in _STRUCTURAL or old.text not in _strings(self.code):
            return False
        if new.key in opposites(old.key):
            return False
        swaps.append((old, new))
        return old.kind != "word" or new.kind != "word" or self.lookups.varies(old.text)

    def member(self, old: Run, new: Run) -> bool:
        """Swap one member of an enum for another, where both steps name theirs."""
        holes = [term for term in new if term.kind == "hole"]
        # A variable may hold a member, but a parameter row holds only text.
        variable = holes[0].text if len(new) == 1 and holes and not holes[0].is_parameter else ""
        if max(len(old), len(new)) > _LONGEST_MEMBER or (holes and not variable):
            return False
        if len(old) == 1 and old[0].kind == "hole":
            if variable:
                return False
            owners = pycode.names(self.lookups.statement_of(old[0].text)).free
            found = [name for owner in owners if (name := self.member_named(owner, new))]
            return len(found) == 1 and self.fill_hole(old[0].text, found[0])
        edits = {}
        for site in attributes_named(self.code, old):
            owner, _, name = str(site.value).rpartition(".")
            is_member = name in self.lookups.members(owner)
            if is_member and (replacement := variable or self.member_named(owner, new)):
                edits[site] = replacement
        self.edits |= edits
        self.carried += bool(edits)
        if edits and len(old) == len(new) == 1 and not variable:
            self.texts.setdefault(old[0].text, new[0])
        return bool(edits)

    def member_named(self, owner: str, run: Run) -> str:
        found = [name for name in self.lookups.members(owner) if is_named(name, run)]
        return f"{owner}.{found[0]}" if len(found) == 1 else ""

    def value(self, old: Term, new: Term) -> None:
        if (old.kind == "hole") == (new.kind == "hole") and (
            old.text == new.text
            or (old.kind == new.kind == "number" and number_of(old) == number_of(new))
        ):
            # It still shields itself from a shorter value inside it.
            if old.kind != "hole":
                self.texts.setdefault(old.text, new)
            return
        if self.member((old,), (new,)):
            return
        if old.kind == "hole":
            found = self.slot(old, new)
        else:
            as_number = _is_numeric(old) and self.number(old, new)
            found = self.text(old, new, needed=not as_number) or as_number
            found = self.constant(old, new) or found
            self.carried += found
            self.doubts += leftovers(old, new, self.known, self.code) if found else ()
        if not found:
            self.doubts.append(f'"{old.text}" is not in the code, so "{new.text}" has no place')

    def slot(self, old: Term, new: Term) -> bool:
        if old.text in pycode.names(self.code).bound:
            return False
        current = _scalar(self.lookups.statement_of(old.text))
        as_number = isinstance(current, int | float) or (current is None and new.kind == "number")
        if as_number and new.kind != "hole" and not _is_numeric(new):
            return False
        is_object = any(site.value == old.text and site.is_receiver for site in self.sites)
        if is_object and new.kind != "hole" and not isinstance(current, str):
            return False
        return self.fill_hole(old.text, _expression(new, as_number=as_number, like=current))

    def fill_hole(self, hole: str, expression: str) -> bool:
        edits = {
            site: expression
            for site in self.sites
            if site.kind in ("name", "attribute") and site.value == hole
        }
        pattern = re.compile(rf"\{{{re.escape(hole)}\W")
        templates = [s for s in self.sites if s.kind == "template" and pattern.search(str(s.value))]
        self.edits |= edits
        self.holes[hole] = expression
        self.carried += bool(edits or templates)
        return any(not site.is_message for site in (*edits, *templates))

    def number(self, old: Term, new: Term) -> bool:
        value = number_of(old) if old.kind == "number" else float(old.text)
        found = [site for site in self.sites if site.kind == "number" and site.value == value]
        acting = [site for site in found if not site.is_message]
        if not acting or not (new.kind == "hole" or _is_numeric(new)):
            return False
        places, is_certain = places_of_number(old, self.known, acting, self.code)
        if not is_certain:
            self.doubts.append(f"it is not clear which {old.text} in the code is the step's")
        for site in (*places, *(site for site in found if site.is_message)):
            self.edits[site] = _expression(new, as_number=True, like=site.value)
        return True

    def text(self, old: Term, new: Term, *, needed: bool) -> bool:
        strings = [site for site in self.sites if site.kind in ("string", "template")]
        acting = [site for site in strings if not site.is_message]
        if not old.text.strip():
            exact = [site for site in acting if site.value == old.text]
            self.edits |= dict.fromkeys(exact[:1], _expression(new, as_number=False))
            return len(exact) == 1
        for spelling, replacement in _spellings(old, new):
            pattern = _any_whole(spelling)
            # Inside a longer value of the step, as "a" is in "a.txt", it is no value of its own.
            longer = {value.text for value in self.known.values if spelling in value.text}
            found = [
                site
                for site in acting
                if pattern.search(str(site.value)) and site.value not in longer - {spelling}
            ]
            if not found and (needed or spelling != old.text):
                continue
            self.texts[spelling] = replacement
            inside = [site for site in found if str(site.value).strip() != spelling]
            if inside and _SYNTAX_IN_TEXT.search(PARAMETER.sub("", replacement.text)):
                self.doubts.append(f'"{new.text}" may need escaping inside a longer string')
            elif found and not needed:
                self.doubts.append(f"{old.text} stands both as a number and in a string")
            elif old.kind != "label" and (
                share_a_statement(found)
                or any(len(pattern.findall(str(site.value))) > 1 for site in found)
            ):
                self.doubts.append(f'"{old.text}" stands in more than one place in the code')
            if old.kind == "label" and found:
                self.rename_after(spelling, replacement)
            return bool(found)
        return False

    def rename_after(self, old: str, new: Term) -> None:
        """A variable named after a label follows it: `r1 = gears["r1"]`."""
        if new.kind == "label" and new.text.isidentifier():
            own = {*pycode.names(self.code).bound, old}
            for site in self.sites:
                if site.kind == "name" and site.value in own and old in str(site.value):
                    self.renamed.add(str(site.value))

    def constant(self, old: Term, new: Term) -> bool:
        """The known value may reach its code through a constant, which the new one replaces."""
        wanted = number_of(old) if old.kind == "number" else old.text
        is_number = not isinstance(wanted, str)
        if is_number and not (new.kind == "hole" or _is_numeric(new)):
            return False
        names = [
            name
            for name in pycode.names(self.code).free
            if type(value := _scalar(self.lookups.statement_of(name))) is type(wanted)
            and value == wanted
        ]
        if len(names) > 1 or (names and is_number and any(s.value == wanted for s in self.edits)):
            self.doubts.append(f"{old.text} stands in more than one place in the code")
        expression = _expression(new, as_number=is_number, like=wanted)
        return any([self.fill_hole(name, expression) for name in names])  # noqa: C419

    def result(self) -> str:
        ordered = sorted(filter(str.strip, self.texts), key=len, reverse=True)
        pattern = _any_whole(*ordered)
        for name in self.renamed:
            other = pattern.sub(lambda found: self.texts[found[0]].text, name)
            if other.isidentifier() and not keyword.iskeyword(other):
                self.holes.setdefault(name, other)
        for site in self.sites:
            if site.kind == "name" and site.value in self.renamed & self.holes.keys():
                self.edits.setdefault(site, self.holes[str(site.value)])
            elif site.kind == "string" and site not in self.edits:
                if pattern.search(str(site.value)):
                    self.edits[site] = _joined(self.substitute(str(site.value), pattern))
            elif site.kind == "template":
                self.template(site, pattern)
        return rewrite(self.code, self.edits)

    def substitute(self, text: str, pattern: re.Pattern[str]) -> list[ast.expr]:
        parts: list[ast.expr] = []
        for place, part in enumerate(pattern.split(text)):
            parts += _parts(self.texts[part]) if place % 2 else [ast.Constant(part)]
        return parts

    def template(self, site: Site, pattern: re.Pattern[str]) -> None:
        source = str(site.value)
        if not (pattern.search(source) or any(hole in source for hole in self.holes)):
            return
        tree = ast.parse(source, mode="eval").body
        parts: list[ast.expr] = []
        for part in tree.values if isinstance(tree, ast.JoinedStr) else ():
            if isinstance(part, ast.Constant):
                parts += self.substitute(str(part.value), pattern)
                continue
            match part := _FillHoles(self.holes).visit(part):
                case ast.FormattedValue(ast.Constant(value), -1, None):
                    parts.append(ast.Constant(str(value)))
                case _:
                    parts.append(part)
        try:
            self.edits[site] = _joined(parts)
        except ValueError:
            self.doubts.append("a value does not fit into an f-string")


class _FillHoles(ast.NodeTransformer):
    def __init__(self, holes: Mapping[str, str]) -> None:
        self.holes = holes

    def visit(self, node: ast.AST) -> ast.expr:
        if (name := pycode.dotted_name(node)) in self.holes:
            return ast.parse(self.holes[name], mode="eval").body
        return self.generic_visit(node)  # type: ignore[return-value]


def _joined(parts: list[ast.expr]) -> str:
    parts = [part for part in parts if not (isinstance(part, ast.Constant) and part.value == "")]
    if all(isinstance(part, ast.Constant) for part in parts):
        return literal("".join(str(part.value) for part in parts if isinstance(part, ast.Constant)))
    match parts:
        case [ast.FormattedValue(ast.Name(name), -1, None)]:
            return name
    return ast.unparse(ast.JoinedStr(parts))


def _spellings(old: Term, new: Term) -> list[tuple[str, Term]]:
    """Prose says R1 where code says r1; quoted text is taken to the letter."""
    if new.kind == "number":
        new = Term("number", str(number_of(new)) if new.text.isalpha() else new.text, new.key)
    if old.kind != "label" or new.kind != "label":
        return [(old.text, new)]
    cases = (str.lower, str.upper)
    return [(old.text, new)] + [
        (case(old.text), Term(new.kind, case(new.text), new.key)) for case in cases
    ]


@lru_cache(maxsize=16384)
def _strings(code: str) -> frozenset[object]:
    return frozenset(site.value for site in sites_of(code) if site.kind == "string")
