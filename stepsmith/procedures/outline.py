"""Dividing a document into its cases.

A heading with a known name ("Steps") opens a section. Any other heading may be a case, a group
of cases, a part of one case or mere commentary, and what lies under it decides which.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from stepsmith.procedures.blocks import (
    MINOR_HEADING,
    Block,
    FullStep,
    Heading,
    Item,
    Properties,
    TableText,
)
from stepsmith.procedures.bookkeeping import (
    are_steps,
    is_bookkeeping_name,
    is_wordy,
    reads_like_a_step,
    states_a_claim,
)
from stepsmith.procedures.columns import Choices
from stepsmith.procedures.labels import (
    OUTERMOST,
    Label,
    Token,
    follows,
    names_a_case,
    split_case_id,
    split_section_number,
    split_step,
)
from stepsmith.procedures.names import VAGUE_RESULTS, column_roles, fold, section_role
from stepsmith.procedures.notes import Notes
from stepsmith.procedures.sections import (
    Case,
    Section,
    holds_steps,
    leave_out,
    split_sections,
    written,
)
from stepsmith.procedures.tables import TableCase
from stepsmith.procedures.titles import tokens_of

_SHARED = ("preconditions", "setup", "cleanup")


@dataclass
class _Node:
    heading: Heading
    id: str = ""
    title: str = ""
    content: "list[Token | _Node]" = field(default_factory=list)
    flat: bool = False
    """Its sections have headings of its own level."""
    is_text: bool = False
    """Its list is no list of steps."""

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
        return [item.label for item in self.items() if item.label]

    def items(self) -> list[Item]:
        """The entries of the lists that stand under no label, or under "Steps"."""
        sections = (s for s in split_sections(self.tokens) if s.role in ("", "steps"))
        return [
            token for section in sections for token in section.tokens if isinstance(token, Item)
        ]

    def has_steps(self) -> bool:
        if isinstance(self.heading, TableCase):
            return True
        if self.is_text:
            return False
        above_table = any(isinstance(child.heading, TableCase) for child in self.children)
        return (self.has("steps") and not above_table) or bool(self.numbers())

    def descendants(self) -> "Iterator[_Node]":
        yield self
        for child in self.children:
            yield from child.descendants()


def find_cases(blocks: Sequence[Block], notes: Notes, choices: Choices) -> list[Case]:
    root = _tree(tokens_of(blocks, notes, choices))
    _drop_ignored(root, notes)
    _join_parts(root)
    _rule_out_lists(root)
    numbered = any(node.has_steps() for node in root.descendants())
    cases = list(_cases(root, [], numbered, notes))
    for properties in (block for block in blocks if isinstance(block, Properties)):
        _apply(properties, cases, notes)
    return cases


def _tree(tokens: Sequence[Token]) -> _Node:
    stack = [_Node(Heading("", tokens[0].where if tokens else "", 0))]
    section_level = 0  # of the heading of the open section or step, if there is one

    for position, token in enumerate(tokens):
        heading = token.block if isinstance(token, Label) else token
        if not isinstance(heading, Heading):
            stack[-1].content.append(token)
            continue
        if isinstance(heading, TableCase):
            stack[-1].content.append(_Node(heading, heading.case.id, heading.case.title))
            continue
        number, action = split_step(heading.text)
        case_id, title = _name(heading.text)
        top = stack[-1]
        below = _below(tokens, position, heading.level)
        is_named = bool(case_id) or (names_a_case(title) and "numbers" in below)
        may_be_part = not is_named and bool(heading.text) and "steps" not in below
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


def _name(heading: str) -> tuple[str, str]:
    """The id and the title, without a section's number, which changes as sections are added."""
    case_id, title = split_case_id(heading)
    number, rest = split_section_number(title)
    return (case_id, title) if case_id else ("", rest if number and rest else title)


def _below(tokens: Sequence[Token], position: int, level: int) -> set[str]:
    """What a heading holds: the roles of its sections, "heading" and "numbers"."""
    found = set()
    for index in range(position + 1, len(tokens)):
        token = tokens[index]
        block = token.block if isinstance(token, Label) else token
        if isinstance(block, Heading) and block.level <= level:
            break
        if isinstance(block, TableCase):
            found.add("steps")
        elif isinstance(block, Heading):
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


def _drop_ignored(node: _Node, notes: Notes) -> None:
    """A heading that a person has said to ignore is no case, even with a numbered list under it."""
    for child in node.children:
        if notes.settled.of_name(child.title) == "ignore" and not child.id:
            node.content.remove(child)
            _leave_out(child, notes, in_case=False)
        else:
            _drop_ignored(child, notes)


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
        if entry.id or entry.has("id") or names_a_case(entry.title) or not numbers:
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


def _rule_out_lists(root: _Node) -> None:
    """A list that says to do nothing is no case, where its heading or a better case shows that."""
    lists = [(node, [item.text for item in node.items()]) for node in root.descendants()]
    doubtful = [(n, texts) for n, texts in lists if texts and not _is_declared(n)]
    doubtful = [(n, texts) for n, texts in doubtful if not any(map(reads_like_a_step, texts))]
    if not doubtful:
        return
    declared = any(_is_declared(node) and node.has_steps() for node, _ in lists)
    sure = declared or any(are_steps(texts) for _, texts in lists)
    for node, texts in doubtful:
        is_weaker = declared and len(texts) > 1 if node.numbers() else sure
        is_outcome = node.has("expected")
        node.is_text = not is_outcome and (is_weaker or (sure and is_bookkeeping_name(node.title)))


def _is_case(node: _Node, numbered: bool) -> bool:
    if node.has_steps():
        return True
    # Bullets are steps only under a case's name, or in a document with nothing better.
    bullets = not node.is_text and bool(node.items()) and not node.has("steps")
    return bullets and (_is_declared(node) or node.has("expected") or not numbered)


def _is_declared(node: _Node) -> bool:
    """Whether more than a list says that this is a case."""
    if node.id or node.has("steps") or isinstance(node.heading, TableCase):
        return True
    return names_a_case(node.title) or any(isinstance(token, FullStep) for token in node.tokens)


def _only_prepares(node: _Node, numbered: bool) -> bool:
    """Whether a heading's steps check nothing, and lead up to the named cases below it."""
    inner = [each for each in node.descendants() if each is not node and _is_case(each, numbered)]
    if not inner or not all(each.id or names_a_case(each.title) for each in inner):
        return False
    items = node.items()
    checks = any(getattr(item, "expected", "") or states_a_claim(item.text) for item in items)
    return bool(items) and not (checks or node.has("expected"))


def _is_empty_case(node: _Node, numbered: bool) -> bool:
    if not (node.id or (node.has("id") and node.heading.level)):
        return False
    return not any(_is_case(n, numbered) or (n.id and n is not node) for n in node.descendants())


def _cases(node: _Node, shared: list[Section], numbered: bool, notes: Notes) -> Iterator[Case]:
    sections = split_sections(node.tokens)
    where = node.heading.where
    if _is_case(node, numbered) and _only_prepares(node, numbered):
        notes.add(where, "read its steps as the set-up of each case below it")
        sections = [
            replace(each, role="setup") if each.role in ("", "steps") and _has_list(each) else each
            for each in sections
        ]
    elif _is_case(node, numbered) or _is_empty_case(node, numbered):
        before = [section for section in shared if section.role != "cleanup"]
        after = [section for section in shared if section.role == "cleanup"]
        case = Case(node.id, node.title, where, sections)
        if isinstance(node.heading, TableCase):
            case = node.heading.case
        if _is_case(node, numbered):
            case.sections = [*before, *case.sections, *after]
        yield case
        for child in node.children:
            declared = any(map(_is_declared, child.descendants()))
            if _holds_cases(child, numbered) and (declared or not node.has("steps")):
                own = [section for section in sections if section.role == "preconditions"]
                yield from _cases(child, [*shared, *own], numbered, notes)
            else:
                with notes.collecting(case.unread):
                    _leave_out(child, notes, in_case=True)
        return
    if not _holds_cases(node, numbered):
        _leave_out(node, notes, in_case=False)
        return
    roles = _SHARED if any(_is_case(inner, numbered) for inner in node.descendants()) else ()
    shared = shared + [section for section in sections if section.role in roles]
    rest = [section for section in sections if section.role not in roles]
    cases: list[Case] = []
    for child in node.children:
        if _holds_cases(child, numbered):
            cases += _cases(child, shared, numbered, notes)
        else:
            # What follows a case may be its outcome, under a heading that is not known.
            _leave_out(child, notes, in_case=bool(cases) or bool(node.id))
    if len(cases) == 1 and roles:
        cases[0].sections.extend(
            Section(section.role or "prose", section.name, section.where, section.tokens)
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
            needed = _may_hold_a_case(section)
            leave_out(section, "text outside the cases", notes, in_case=needed)
    yield from cases


def _has_list(section: Section) -> bool:
    return any(isinstance(token, Item) for token in section.tokens)


def _holds_cases(node: _Node, numbered: bool) -> bool:
    return any(_is_case(n, numbered) or _is_empty_case(n, numbered) for n in node.descendants())


def _may_hold_a_case(section: Section) -> bool:
    """Whether it has a list that no name explains, a part of a case, or a table of cases."""
    tables = (token for token in section.tokens if isinstance(token, TableText))
    headers = (name for table in tables for row in table.rows[:3] for name in row.filled)
    if any(
        "expected" in column_roles(name) and fold(name) not in VAGUE_RESULTS for name in headers
    ):
        return True
    if section.role in ("description", "remark"):
        return holds_steps(section.tokens)
    is_part = section.role in ("steps", "expected", "preconditions", "setup", "cleanup")
    return _has_list(section) or (is_part and bool(section.tokens))


def _leave_out(node: _Node, notes: Notes, *, in_case: bool, above: str = "") -> None:
    """`above` is a heading that is bookkeeping or settled, which covers those under it."""
    what = "a section that is not part of a case"
    name = above or node.title.rstrip(": ") or node.heading.text
    text = "\n".join(map(written, node.tokens))
    if not text and not node.children:
        notes.aside(node.heading.where, what, node.heading.text)
    elif in_case or any(map(_may_hold_a_case, split_sections(node.tokens))):
        notes.unread(node.heading.where, what, text, name)
    elif node.has("description"):
        notes.left_out(node.heading.where, what, f"{name}: {text}")
    else:
        notes.aside(node.heading.where, what, text, name)
    covers = notes.settled.of_name(name) or is_bookkeeping_name(name)
    for child in node.children:
        if covers:
            notes.left_out(child.heading.where, "a heading", child.heading.text)
        _leave_out(child, notes, in_case=in_case, above=name if covers else "")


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
        elif role in ("description", "preconditions", "requirements", "expected"):
            for case in cases:
                line = Item(value, properties.where)
                case.sections.append(Section(role, name, properties.where, [line]))
            continue
        if is_wordy(value) and role not in ("id", "title"):
            notes.unread(properties.where, "front matter", value, name)
        else:
            unused.append(f"{name}: {value}")
    notes.left_out(properties.where, "front matter", "; ".join(unused))
