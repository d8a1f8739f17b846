"""Dividing a document into its cases.

A heading with a known name ("Steps") opens a section. Any other heading may be a case, a group
of cases, a part of one case or mere commentary, and what lies under it decides which.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from stepsmith.procedures.blocks import (
    MINOR_HEADING,
    Aside,
    Block,
    Heading,
    Item,
    Paragraph,
    Properties,
    Table,
)
from stepsmith.procedures.labels import (
    OUTERMOST,
    Label,
    as_label,
    follows,
    split_case_id,
    split_step,
)
from stepsmith.procedures.names import section_role
from stepsmith.procedures.notes import Notes
from stepsmith.procedures.sections import Section, split_sections
from stepsmith.procedures.tables import Token, expand_table

_LONGEST_TITLE = 120
_SHARED = ("preconditions", "setup", "cleanup")


@dataclass
class Case:
    id: str
    title: str
    where: str
    sections: list[Section]


@dataclass
class _Node:
    heading: Heading
    id: str = ""
    title: str = ""
    content: "list[Token | _Node]" = field(default_factory=list)
    flat: bool = False
    """Its sections have headings of its own level."""

    @property
    def tokens(self) -> list[Token]:
        return [entry for entry in self.content if not isinstance(entry, _Node)]

    @property
    def children(self) -> "list[_Node]":
        return [entry for entry in self.content if isinstance(entry, _Node)]

    def has(self, role: str) -> bool:
        return any(isinstance(entry, Label) and entry.role == role for entry in self.content)

    def numbers(self) -> list[str]:
        """The labels of the numbered steps directly under this heading."""
        return [
            token.label
            for section in split_sections(self.tokens)
            if section.role in ("", "steps")
            for token in section.tokens
            if isinstance(token, Item) and token.label
        ]

    def has_steps(self) -> bool:
        return self.has("steps") or bool(self.numbers())

    def descendants(self) -> "Iterator[_Node]":
        yield self
        for child in self.children:
            yield from child.descendants()


def find_cases(blocks: Sequence[Block], notes: Notes) -> list[Case]:
    root = _tree(list(_with_titles(list(_tokens(blocks, notes)))))
    _join_parts(root)
    numbered = any(node.has_steps() for node in root.descendants())
    cases = list(_cases(root, [], numbered, notes))
    for properties in (block for block in blocks if isinstance(block, Properties)):
        _apply(properties, cases, notes)
    return cases


def _tokens(blocks: Iterable[Block], notes: Notes) -> Iterator[Token]:
    for block in blocks:
        if isinstance(block, Aside):
            notes.left_out(block.where, block.kind, block.text)
        elif isinstance(block, Table):
            yield from expand_table(block, notes)
        elif not isinstance(block, Properties):
            yield as_label(block) or block


def _with_titles(tokens: list[Token]) -> Iterator[Token]:
    """Make headings of the plain lines that name a case."""
    unstyled = not any(isinstance(token, Heading) for token in tokens)
    named: set[str] = set()
    for position, token in enumerate(tokens):
        after = tokens[position + 1] if position + 1 < len(tokens) else None
        if isinstance(token, Label) and token.role in ("id", "title") and token.text:
            if isinstance(token.block, Heading):
                level = token.block.level
                yield Heading(token.text, token.where, level)
                named = {token.role}
                if token.role == "title":
                    continue
                token = Label("id", token.text, Paragraph(token.text, token.where))
            elif isinstance(token.block, Paragraph) and not token.indent:
                if token.role in named:
                    yield Heading("", token.where, MINOR_HEADING)
                    named = set()
                elif unstyled and not named:
                    yield Heading("", token.where, MINOR_HEADING)
                named.add(token.role)
        elif isinstance(token, Paragraph) and _is_title(token, after, unstyled, position == 0):
            token = Heading(token.text, token.where, MINOR_HEADING)
        if isinstance(token, Heading):
            named = set()
        yield token


def _is_title(line: Paragraph, after: Token | None, unstyled: bool, first: bool) -> bool:
    text = line.text
    if line.verbatim or "\n" in text or len(text) > _LONGEST_TITLE or split_step(text)[0]:
        return False
    case_id, title = split_case_id(text)
    opens = (isinstance(after, Item) and after.label in ("0", "1")) or (
        isinstance(after, Label) and after.role in ("description", "preconditions", "steps")
    )
    if case_id and not line.indent:
        return opens or (first and bool(title)) or text.casefold().startswith(("test", "tc"))
    return unstyled and (first or (opens and not line.indent)) and text[-1:] not in ".:!"


def _tree(tokens: Sequence[Token]) -> _Node:
    stack = [_Node(Heading("", "line 1", 0))]
    section_level = 0  # of the heading of the open section or step, if there is one

    for position, token in enumerate(tokens):
        heading = token.block if isinstance(token, Label) else token
        if not isinstance(heading, Heading):
            stack[-1].content.append(token)
            continue
        number, action = split_step(heading.text)
        case_id, title = split_case_id(heading.text)
        top = stack[-1]
        below = _below(tokens, position, heading.level)
        may_be_part = not case_id and bool(heading.text) and "steps" not in below
        if isinstance(token, Label) or number:
            while stack[-1].heading.level >= heading.level and not _takes(stack, heading):
                stack.pop()
                section_level = 0
            stack[-1].flat |= stack[-1].heading.level == heading.level
            stack[-1].content.append(
                Item(action, heading.where, OUTERMOST, number) if number else token
            )
            section_level = min(section_level or heading.level, heading.level)
        elif may_be_part and 0 < section_level < heading.level <= MINOR_HEADING:
            top.content.append(heading)
        elif (
            may_be_part
            and not below
            and top.flat
            and top.heading.level == heading.level
            and (heading.text.endswith(":") or not top.has_steps())
        ):
            top.content.append(Label("remark", "", heading))
        else:
            while stack[-1].heading.level >= heading.level:
                stack.pop()
            node = _Node(heading, case_id, title)
            stack[-1].content.append(node)
            stack.append(node)
            section_level = 0
    return stack[0]


def _below(tokens: Sequence[Token], position: int, level: int) -> set[str]:
    """What a heading holds: the roles of its sections, "heading" and "numbers"."""
    found = set()
    for index in range(position + 1, len(tokens)):
        token = tokens[index]
        block = token.block if isinstance(token, Label) else token
        if isinstance(block, Heading) and block.level <= level:
            break
        if isinstance(block, Heading):
            found.add(token.role if isinstance(token, Label) else "heading")
        elif isinstance(token, Label) and token.role == "steps" and not token.text:
            found.add("steps")
        elif isinstance(token, Item) and token.label:
            found.add("numbers")
    return found


def _takes(stack: list[_Node], section: Heading) -> bool:
    """Whether the innermost heading owns a section whose heading is no smaller than itself."""
    node = stack[-1]
    if node.heading.level == MINOR_HEADING and len(stack) == 2 and not node.has_steps():
        return True
    if node.heading.level != section.level:
        return False
    alone = len(stack) == 2 and len(stack[0].children) == 1
    return node.flat or alone or ((bool(node.id) or len(stack) == 2) and not node.has_steps())


def _join_parts(node: _Node) -> None:
    """Dissolve the headings that only divide the steps of one case."""
    content: list[Token | _Node] = []
    children = node.children
    own = node.numbers() if children else []
    awaits_steps = node.has("steps") and not own
    last: _Node | None = None
    joined = False
    for entry in node.content:
        if not isinstance(entry, _Node):
            content.append(entry)
            continue
        _join_parts(entry)
        numbers = entry.numbers()
        earlier = last.numbers() if last else own
        if entry.id or entry.has("id") or not numbers:
            content.append(entry)
            last = entry if numbers else last
        elif earlier and any(follows(numbers[0], label) for label in earlier[-1:]):
            (last.content if last else content).extend([entry.heading, *entry.content])
            own = own if last else own + numbers
            joined = True
        elif awaits_steps or (node.id and not own and not node.has("steps")):
            content.extend([Label("steps", "", Heading("", entry.heading.where, 1)), entry.heading])
            content.extend(entry.content)
        else:
            content.append(entry)
            last = entry
    node.content = content
    if joined and last and node.title and not last.id and node.children == [last]:
        # The heading above the parts names the case better than its first part does.
        place = content.index(last)
        content[place : place + 1] = [last.heading, *last.content]


def _is_case(node: _Node, numbered: bool) -> bool:
    if node.has_steps():
        return True
    # Bullets are steps only under a case's id, or in a document with nothing better.
    bullets = any(
        isinstance(token, Item)
        for section in split_sections(node.tokens)
        if not section.role
        for token in section.tokens
    )
    return bullets and (bool(node.id) or not numbered)


def _cases(node: _Node, shared: list[Section], numbered: bool, notes: Notes) -> Iterator[Case]:
    sections = split_sections(node.tokens)
    where = node.heading.where
    if _is_case(node, numbered):
        before = [section for section in shared if section.role != "cleanup"]
        after = [section for section in shared if section.role == "cleanup"]
        yield Case(node.id, node.title, where, [*before, *sections, *after])
        for child in node.children:
            if node.has("steps") and not any(n.id or n.has("steps") for n in child.descendants()):
                _leave_out(child, notes)
            else:
                yield from _cases(child, shared, numbered, notes)
        return
    if not any(_is_case(inner, numbered) for inner in node.descendants()):
        _leave_out(node, notes)
        return
    shared = shared + [section for section in sections if section.role in _SHARED]
    rest = [section for section in sections if section.role not in _SHARED]
    cases = [case for child in node.children for case in _cases(child, shared, numbered, notes)]
    if len(cases) == 1:
        cases[0].sections.extend(
            Section(section.role or "description", section.name, section.where, section.tokens)
            for section in rest
        )
        if not cases[0].id and (node.id or not cases[0].title):
            notes.left_out(cases[0].where, "a heading", cases[0].title)
            cases[0].id, cases[0].title = node.id, node.title
        else:
            notes.left_out(where, "a heading above the case", node.heading.text)
    else:
        notes.left_out(where, "a heading above the cases", node.heading.text)
        for section in rest:
            notes.left_out(section.where, "text outside the cases", section.text)
    yield from cases


def _leave_out(node: _Node, notes: Notes) -> None:
    for inner in node.descendants():
        texts = [
            (token.block if isinstance(token, Label) else token).text for token in inner.tokens
        ]
        what = "a case with no steps" if inner.id else "a section that is not part of a case"
        text = ": ".join(filter(None, [inner.heading.text, " ".join(texts)]))
        notes.left_out(inner.heading.where, what, text)


def _apply(properties: Properties, cases: list[Case], notes: Notes) -> None:
    """Give front matter to the cases. An id or a title fits only a document with one case."""
    unused = []
    # Where both are given, "key" is what people cite, and "id" is a row of some database.
    for name, value in sorted(properties.values, key=lambda pair: pair[0].casefold() != "key"):
        role = section_role(name)
        if value.strip() in ("", "null", "~"):
            continue
        if role in ("id", "title") and len(cases) == 1:
            if getattr(cases[0], role) in ("", value.strip()):
                setattr(cases[0], role, value.strip())
                continue
        elif role in ("description", "preconditions", "requirements"):
            for case in cases:
                line = Item(value, properties.where)
                case.sections.append(Section(role, name, properties.where, [line]))
            continue
        unused.append(f"{name}: {value}")
    notes.left_out(properties.where, "front matter", "; ".join(unused))
