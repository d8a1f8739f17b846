"""Finding the headings that a document's author did not style as headings."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from stepsmith.procedures.blocks import (
    IMAGE,
    MINOR_HEADING,
    Aside,
    Block,
    FullStep,
    Heading,
    Item,
    Paragraph,
    Properties,
    Table,
    Unplaced,
    unwrap,
)
from stepsmith.procedures.bookkeeping import gives_an_order, split_name
from stepsmith.procedures.columns import Choices
from stepsmith.procedures.forms import Break
from stepsmith.procedures.labels import (
    SCENARIO,
    Label,
    Token,
    as_label,
    follows,
    settled_label,
    split_case_id,
    split_section_number,
    split_step,
)
from stepsmith.procedures.names import section_role
from stepsmith.procedures.notes import Notes
from stepsmith.procedures.scenarios import with_scenarios
from stepsmith.procedures.tables import TableCase, continues, expand_table

_LONGEST_TITLE = 120
_OF_A_CASE = ("id", "title", "description", "preconditions", "steps")
_TEMPLATE_TEXT = re.compile(r"This (?:sub)?(?:paragraph|section) shall\b")


def tokens_of(blocks: Sequence[Block], notes: Notes, choices: Choices) -> list[Token]:
    tokens = list(
        _tokens(_with_numbered_headings(_with_joined_tables(blocks, choices)), notes, choices)
    )
    tokens = _with_numbered_titles(list(with_scenarios(_with_fields(_with_whole_titles(tokens)))))
    tokens = list(_with_titles(list(_with_breaks(tokens))))
    return _with_ranked_titles(list(_with_untitled_cases(tokens)))


def _with_whole_titles(tokens: Sequence[Token]) -> list[Token]:
    """A heading that is only an id takes the title in the heading right after it."""
    joined: list[Token] = []
    for token in tokens:
        above = joined[-1] if joined else None
        if type(above) is Heading and type(token) is Heading and token.level <= above.level:
            case_id, title = split_case_id(above.text)
            if case_id and not title and not split_case_id(token.text)[0]:
                joined[-1] = Heading(f"{case_id}: {token.text}", above.where, token.level)
                continue
        joined.append(token)
    return joined


def _with_fields(tokens: list[Token]) -> list[Token]:
    """Right under a heading, bullets that are all "Name: value" are the fields of a form."""
    for position, token in enumerate(tokens):
        end = position + 1
        while isinstance(token, Heading) and end < len(tokens) and _is_field(tokens[end]):
            end += 1
        run, after = tokens[position + 1 : end], tokens[end : end + 1]
        if any(isinstance(each, Label) and each.role in _OF_A_CASE for each in run):
            # The last one may have a list or a listing of its own.
            is_whole = not any(getattr(each, "indent", 0) > 0 for each in after)
            for place, each in enumerate(run if is_whole else run[:-1], position + 1):
                if isinstance(each, Item):
                    name, value = split_name(each.text)
                    tokens[place] = Unplaced(value, each.where, kind="a field", name=name)
    return tokens


def _is_field(token: Token) -> bool:
    block = token.block if isinstance(token, Label) else token
    if type(block) is not Item or block.label or block.indent or split_step(block.text)[0]:
        return False
    return isinstance(token, Label) or (
        all(split_name(block.text)) and not gives_an_order(block.text)
    )


def _with_untitled_cases(tokens: Sequence[Token]) -> Iterator[Token]:
    """A second "Steps" whose list starts again is a new case, from its preconditions on."""
    held: list[Token] = []
    has_steps = in_steps = False
    level = MINOR_HEADING
    for token, after in zip(tokens, [*tokens[1:], None], strict=False):
        if isinstance(token, Heading):
            has_steps, in_steps, level = False, False, min(token.level, MINOR_HEADING)
        elif isinstance(token, Label) and token.role == "steps" and not token.text:
            if has_steps and isinstance(after, Item) and after.label == "1":
                yield Heading("", (held or [token])[0].where, level)
            in_steps = True
        elif isinstance(token, Label):
            in_steps = False
        has_steps |= in_steps and isinstance(token, Item) and bool(token.label)
        opens = isinstance(token, Label) and token.role in ("description", "preconditions", "setup")
        if has_steps and not in_steps and (opens or held):
            held.append(token)
        else:
            yield from (*held, token)
            held = []
    yield from held


def _with_ranked_titles(tokens: list[Token]) -> list[Token]:
    """A plain line with a case's id stands above the styled headings of that case's sections."""
    outer, title = 0, None
    for position, token in enumerate(tokens):
        block = token.block if isinstance(token, Label) else token
        if not isinstance(block, Heading):
            continue
        if isinstance(token, Label) and title is not None and outer < block.level < MINOR_HEADING:
            level = max(block.level - 1, outer + 1)
            tokens[title] = Heading(tokens[title].text, tokens[title].where, level)
        is_title = block.level == MINOR_HEADING and split_case_id(block.text)[0]
        title = position if is_title else None
        if not isinstance(token, Label) and block.level < MINOR_HEADING:
            outer = min(outer or block.level, block.level)
    return tokens


def _tokens(blocks: Iterable[Block], notes: Notes, choices: Choices) -> Iterator[Token]:
    for block in blocks:
        if isinstance(block, Aside) and block.live:
            yield Unplaced(block.text, block.where, kind=block.kind)
        elif isinstance(block, Aside):
            notes.left_out(block.where, block.kind, block.text)
        elif isinstance(block, Table):
            yield from expand_table(block, notes, choices)
        elif isinstance(block, Paragraph) and _TEMPLATE_TEXT.match(block.text):
            notes.left_out(block.where, "a template's instruction", block.text)
        elif isinstance(block, Item) and not block.label and _names_a_case(block.text):
            yield Heading(block.text, block.where, MINOR_HEADING)
        elif not isinstance(block, Properties):
            yield settled_label(block, notes.settled) or as_label(block) or block


def _with_joined_tables(blocks: Sequence[Block], choices: Choices) -> list[Block]:
    """People split a table at the end of a page, and give the rest no header."""
    joined: list[Block] = []
    for block in blocks:
        above = joined[-1] if joined else None
        if (
            isinstance(block, Table)
            and isinstance(above, Table)
            and continues(block, above, choices)
        ):
            joined[-1] = Table(above.rows + block.rows, above.where)
        else:
            joined.append(block)
    return joined


def _names_a_case(text: str) -> bool:
    return "\n" not in text and text.lower().startswith("test ") and bool(split_case_id(text)[0])


def _with_numbered_headings(blocks: Sequence[Block]) -> list[Block]:
    """Where "4.1.1.6 Test procedure" is a numbered line, lines numbered like it are headings."""
    items = {n: b for n, b in enumerate(blocks) if isinstance(b, Item) and b.label[:1].isdecimal()}
    titles = {n: item.text.partition("\n")[0] for n, item in items.items()}
    roles = {
        n: role
        for n, title in titles.items()
        if title[-1:] != "." and (role := section_role(title))
    }
    depths = [
        items[n].label.count(".")
        for n, role in roles.items()
        if role == "steps" and not (n + 1 in items and follows(items[n + 1].label, items[n].label))
    ]
    if not depths or len(roles) < 2:
        return _with_outer_numbers(blocks)
    deepest = max(depths)
    following = dict(zip(items, [item.label for item in items.values()][1:], strict=False))
    promoted: list[Block] = []
    for position, block in enumerate(blocks):
        item = items.get(position)
        depth = item.label.count(".") if item else deepest + 1
        opens = item and deepest and following.get(position, "").startswith(f"{item.label}.")
        if item and depth <= deepest and (position in roles or depth or opens):
            promoted.append(Heading(f"{item.label} {titles[position]}", item.where, depth + 2))
            if rest := item.text.partition("\n")[2]:
                promoted.append(Paragraph(rest, item.where))
        else:
            promoted.append(block)
    return _with_outer_numbers(promoted)


def _with_outer_numbers(blocks: Sequence[Block]) -> list[Block]:
    """Beside the heading "4.1.1.6 Test procedure", lines numbered 4, 4.1 and 4.1.1.2 are too."""
    levels: dict[str, int] = {}
    for block in blocks:
        number, title = split_section_number(block.text) if isinstance(block, Heading) else ("", "")
        if isinstance(block, Heading) and number.count(".") > 1 and section_role(title):
            parts = number.split(".")
            for size in range(1, len(parts)):
                levels[".".join(parts[:size])] = max(1, block.level - len(parts) + size)
    found = list(blocks)
    for position, block in enumerate(blocks if levels else ()):
        if isinstance(block, Item):
            number, title = block.label if "." in block.label else "", block.text
        elif isinstance(block, Paragraph) and not block.verbatim:
            number, title = split_section_number(block.text)
        else:
            continue
        outer = levels.get(number.rpartition(".")[0])
        is_section = number and section_role(title) and (outer or "." not in number)
        if (number in levels or is_section) and "\n" not in title and not title.endswith("."):
            level = levels.get(number) or (outer + 1 if outer else min(levels.values()))
            found[position] = Heading(f"{number} {title}", block.where, level)
    return found


def _with_numbered_titles(tokens: list[Token]) -> list[Token]:
    """Where "1. Log in" and "2. Log out" each stand above their own steps, they name cases."""
    titles: dict[int, Item] = {}
    role = ""
    for position, (token, after) in enumerate(pairwise(tokens)):
        if isinstance(token, Label | Heading | FullStep):
            role = token.role if isinstance(token, Label) else ""
        elif type(token) is Item and token.label == str(len(titles) + 1) and token.indent >= 0:
            opens = isinstance(after, Break) or (
                isinstance(after, Label) and after.role in ("description", "preconditions", "steps")
            )
            if opens and role not in ("preconditions", "data", "setup", "description"):
                titles[position] = token
    if len(titles) < 2:
        return tokens
    return [
        Heading(unwrap(token.text), token.where, MINOR_HEADING) if position in titles else token
        for position, token in enumerate(tokens)
    ]


def _with_breaks(tokens: Sequence[Token]) -> Iterator[Token]:
    """Keep the breaks between one table's case and the next, as headings without text."""
    first_labels, upcoming = [], ""
    for token in reversed(tokens):
        if isinstance(token, Item) and token.label:
            upcoming = token.label if isinstance(token, FullStep) else upcoming
        elif isinstance(token, Heading) and not isinstance(token, Break):
            upcoming = ""
        elif isinstance(token, Label) and token.role in ("id", "steps") and not token.text:
            upcoming = "1" if token.role == "steps" else upcoming
        first_labels.append(upcoming)
    level, role, stepped, has_begun = MINOR_HEADING, "", False, False
    for token, label in zip(tokens, reversed(first_labels), strict=True):
        if isinstance(token, Break):
            if stepped and label in ("0", "1"):
                yield Heading("", token.where, level)
                stepped = has_begun = False
            role = "" if role == "cleanup" or not (stepped or role == "setup") else role
            continue
        if isinstance(token, Label):
            role = token.role
            stepped = stepped and (role not in ("steps", "cleanup") or bool(token.text))
        elif isinstance(token, Heading) and not isinstance(token, TableCase):
            level, role, stepped, has_begun = token.level, "", False, False
        elif isinstance(token, Paragraph) and not token.verbatim and split_case_id(token.text)[0]:
            role, stepped = "", False
        elif isinstance(token, Item):
            # A form may give its clean-up above its steps.
            is_step = isinstance(token, FullStep) and role not in ("setup", "cleanup")
            has_begun = has_begun or is_step or role == "steps"
            stepped |= has_begun and (is_step or role in ("steps", "cleanup"))
        yield token


def _with_titles(tokens: list[Token]) -> Iterator[Token]:
    """Make headings of the plain lines that name a case."""
    unstyled = not any(
        isinstance(token, Heading) and token.text and not isinstance(token, TableCase)
        for token in tokens
    )
    named: set[str] = set()
    headed = False
    for position, token in enumerate(tokens):
        after = tokens[position + 1] if position + 1 < len(tokens) else None
        before = tokens[position - 1] if position else None
        awaited = isinstance(before, Label) and not before.text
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
                elif unstyled and not named and not headed:
                    yield Heading("", token.where, MINOR_HEADING)
                named.add(token.role)
        elif (
            isinstance(token, Paragraph)
            and not awaited
            and _is_title(token, after, unstyled, position == 0)
        ):
            token = Heading(token.text, token.where, MINOR_HEADING)
        if isinstance(token, Heading):
            named = set()
            headed = not token.text or bool(split_case_id(token.text)[0])
        elif isinstance(token, Item):
            headed = False
        yield token


def _is_title(line: Paragraph, after: Token | None, unstyled: bool, first: bool) -> bool:
    text = line.text
    if SCENARIO.match(text) and isinstance(after, FullStep) and not isinstance(line, Unplaced):
        return True
    if (
        isinstance(line, Unplaced)
        or line.verbatim
        or "\n" in text
        or len(text) > _LONGEST_TITLE
        or split_step(text)[0]
    ):
        return False
    if text.startswith(IMAGE.partition("{")[0]):
        return False
    case_id, title = split_case_id(text)
    opens = (isinstance(after, Item) and after.label in ("0", "1")) or (
        isinstance(after, Label) and after.role in ("description", "preconditions", "steps")
    )
    if case_id and not line.indent:
        return (
            opens or (first and bool(title)) or text.casefold().startswith(("test", "tc", "case"))
        )
    return unstyled and (first or (opens and not line.indent)) and text[-1:] not in ".:!"
