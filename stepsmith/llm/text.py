"""Replies as they really come, and the code in them."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import accumulate

from stepsmith.llm.protocol import Reply, Request
from stepsmith.pycode import dedent, margin_of, parse

_THINK = r"(?:think|thinking|thought|reasoning)"
_OPENS_THOUGHT = re.compile(rf"\s*<{_THINK}>", re.IGNORECASE)
_CLOSES_THOUGHT = re.compile(rf"</{_THINK}>", re.IGNORECASE)
# With the opening tag in the chat template, only its place tells the tag from a string in code.
_CLOSES_UNOPENED = re.compile(rf"^[ \t]*</{_THINK}>|</{_THINK}>[ \t]*$", re.I | re.M)

_PYTHON = re.compile(r"(?:python|py|pytest)[\d.]*", re.IGNORECASE)
_FENCE = re.compile(r"(?P<before>.*?)(?P<mark>`{3,}|~{3,})[ \t]*(?P<after>.*?)\s*")
_QUOTED = re.compile(r"^[ \t]*(\"{3}|'{3})(?:python\b)?(.*?)(?:\1[ \t]*$|\Z)", re.S | re.M)
_TAGGED = re.compile(r"^[ \t]*<(code|python)>(.*?)(?:</\1>|\Z)", re.S | re.M)
_CODE_LIKE = re.compile(
    r"""\s*(?: [\#@)\]}] | [\w.]+[(\[] | [\w.]+(?:,\s*[\w.]+)*\s*(?:[-+*/|&]|:\s*\S+\s*)?=
    | (?:assert|import|from|with|for|while|if|elif|else|try|except|finally|def|class|async|await
        |return|raise|del|yield)\b | [A-Za-z_]\w*\.[A-Za-z_]\w*(?:\.\w*)*\s*$ | [a-z_]\w*\.?$ )""",
    re.VERBOSE,
)
_CODE_SIGNS = re.compile(r"=|\w\(|\w[._]\w|['\"]$")
_MISCASED_BLOCK = re.compile(r"\s*(?:If|Elif|For|While|With|Except)\b.*:$")
_SENTENCE = re.compile(r"(?:[A-Za-z']+,? ){4,}[A-Za-z']+[.!?]")
_LABEL = re.compile(r"^(?:\*\*)?(?:Code|Python|Answer):(?:\*\*)?[ \t]+(?=[^=\s])")
_PIECES = re.compile(r"[A-Za-z]{1,7}|[^A-Za-z ]| (?=\d)")


@lru_cache(maxsize=4096)
def estimate_tokens(text: str) -> int:
    """Roughly how many tokens a model makes of English or code, erring on the high side."""
    return len(_PIECES.findall(text))


def cut_at_stop(text: str, stops: Iterable[str]) -> str:
    return text[: min((text.index(stop) for stop in stops if stop and stop in text), default=None)]


def apply_stops(reply: Reply, request: Request) -> Reply:
    """Servers ignore stop strings, take only a few, or leave them in the text."""
    text = cut_at_stop(reply.text, request.stop)
    if text == reply.text:
        return reply
    tokens, length = [], 0
    for token in reply.tokens:
        if length < len(text):
            tokens.append(token)
        length += len(token.text)
    finish = "stop" if reply.finish == "length" else reply.finish
    return replace(reply, text=text, finish=finish, tokens=tuple(tokens))


def without_thinking_tokens(reply: Reply) -> Reply:
    """Some servers list the tokens of the reasoning too, whose doubts are not the answer's."""
    answer = strip_thinking(reply.text).rstrip() if reply.tokens else ""
    listed = "".join(token.text for token in reply.tokens)
    # A character that is split between tokens may be spelled differently in the list.
    start = listed.rfind(answer) if answer in listed else len(listed) - len(answer)
    if not answer or start <= 0:
        return reply
    ends = accumulate(len(token.text) for token in reply.tokens)
    own = (token for token, end in zip(reply.tokens, ends, strict=True) if end > start)
    return replace(reply, tokens=tuple(own))


def strip_thinking(text: str) -> str:
    """The answer without the reasoning before it. Either of its tags may be missing."""
    if not _OPENS_THOUGHT.match(text):
        ends = (tag.end() for tag in _CLOSES_UNOPENED.finditer(text))
        end = next((end for end in ends if not _in_long_string(text[:end])), 0)
        return text[end:].lstrip("\r\n") if end else text
    while opening := _OPENS_THOUGHT.match(text):
        closing = _CLOSES_THOUGHT.search(text, opening.end())
        if closing is None:
            return ""
        text = text[closing.end() :].lstrip("\r\n")
    return text


def extract_code(reply: Reply) -> str:
    """The Python in a reply, or "". Broken code is returned broken, for the checks to report."""
    if reply.finish == "refused":
        return ""
    text = strip_thinking(reply.text.replace("\r\n", "\n").lstrip("\ufeff"))
    if _is_code(whole := _tidy(text)):
        return whole
    blocks = _blocks(text.split("\n"))
    if len(blocks) == 1:
        return _unfenced(text)
    pieces = (_tidy(block.code(first=block is blocks[0])) for block in blocks)
    return "\n".join(piece for piece in pieces if piece)


def _tidy(code: str) -> str:
    return dedent(code).rstrip()


def _is_code(text: str) -> bool:
    """It parses, and is more than the words or the string that prose can also parse as."""
    tree = parse(text)
    if not tree or not tree.body or _is_prose(text.split("\n")[0]):
        return False
    return not all(_is_inert(node) for node in tree.body)


def _is_inert(node: ast.stmt) -> bool:
    if isinstance(node, ast.AnnAssign):
        return node.value is None
    acts = ast.Call | ast.Await | ast.Yield | ast.NamedExpr | ast.Compare | ast.Attribute
    return isinstance(node, ast.Expr) and not any(isinstance(n, acts) for n in ast.walk(node))


def _is_prose(line: str) -> bool:
    """In doubt a line is code: a syntax error gets noticed, and a lost statement does not."""
    line = line.strip()
    if _LABEL.match(line) or _SENTENCE.fullmatch(line):
        return True
    if not line or _CODE_LIKE.match(line) or line.startswith(("'", '"', "(", "[", "{")):
        return False
    if tree := parse(line):
        return all(_is_inert(node) for node in tree.body)
    if re.fullmatch(r"(match|case) .*:", line):
        return False
    if not _CODE_SIGNS.search(re.sub(r"`.*?`", "", line)):
        return True
    if _MISCASED_BLOCK.match(line):
        return False
    return bool(re.search(r"^[-*] |^\*\*|^\d+\. |^(?:[A-Za-z']+,? ){3}| .* .*[.:!?]$", line))


def _in_long_string(code: str) -> bool:
    """Whether the text ends in a triple-quoted string that a statement opened."""
    opened = None
    for quotes in re.finditer(r"\"{3}|'{3}", code):
        if opened is None:
            opened = quotes
        elif quotes[0] == opened[0]:
            opened = None
    if opened is None:
        return False
    before = code[: opened.start()]
    return bool(before.rpartition("\n")[2].strip()) or before.rstrip().endswith(("(", ","))


@dataclass
class _Block:
    mark: str = ""
    """The fence that opened it; empty for the text between fences."""
    language: str = ""
    lines: list[str] = field(default_factory=list)

    def code(self, *, first: bool) -> str:
        text = "\n".join(self.lines)
        if not self.mark:
            # A continuation begins with code, and a stray fence may follow it.
            code = _without_prose(re.sub(r"(?m)^#+ .*", "", text))
            leads = first and code and text.lstrip().startswith(code.partition("\n")[0])
            return _without_prose(text) if leads or _is_code(code) else ""
        if _PYTHON.fullmatch(self.language):
            return text
        if self.language:
            return text if self.language in ("code", "text") and _is_code(_tidy(text)) else ""
        return _without_prose(text)


def _blocks(lines: list[str]) -> list[_Block]:
    blocks = [_Block()]
    for line in lines:
        block, fence = blocks[-1], _FENCE.fullmatch(line)
        if fence is None or _inside_string(block, fence["before"]):
            block.lines.append(line)
            continue
        before, mark, after = fence["before"], fence["mark"], fence["after"]
        if mark[0] == "~" and (before.strip() or (block.mark and block.mark[0] != "~")):
            block.lines.append(line)
        elif block.mark and not _PYTHON.fullmatch(after):
            block.lines.append(before)
            blocks.append(_Block())
        else:
            block.lines.append(before)
            inline, closed, _ = after.partition(mark)
            language, _, rest = inline.partition(" ")
            if not _PYTHON.fullmatch(language) and (closed or not re.fullmatch(r"[\w+-]*", inline)):
                language, rest = "", inline
            first = [rest] if rest and not re.match(r"(title|filename)=", rest) else []
            blocks.append(_Block(mark, language.lower(), first))
            if closed:
                blocks.append(_Block())
    return blocks


def _inside_string(block: _Block, before: str) -> bool:
    """Whether backticks after this text belong to a string or a comment of the code."""
    if _CODE_LIKE.match(before) and (
        "#" in before or before.count('"') % 2 or before.count("'") % 2
    ):
        return True
    return _in_long_string("\n".join([*block.lines, before]))


def _unfenced(text: str) -> str:
    wrapped = _TAGGED.search(text) or _QUOTED.search(text)
    if wrapped and not _without_prose(text[: wrapped.start()]):
        inside, after = _without_prose(wrapped[2]), _unfenced(text[wrapped.end() :])
        if after and not _is_code(inside):
            return _without_prose(text)  # A docstring, before the code.
        if inside:
            return f"{inside}\n{after}".rstrip()
    if code := _without_prose(text):
        return code
    spans = [span for span in re.findall(r"`([^`\n]+)`", text) if _is_code(span)]
    return "\n".join(spans)


def _without_prose(text: str) -> str:
    """Drop the sentences before, between and after statements, and nothing within one."""
    runs: list[list[str]] = [[]]
    for line in text.split("\n"):
        unlabelled = _LABEL.sub("", line)
        if (unlabelled == line and not _is_prose(line)) or _unfinished(runs[-1], line):
            runs[-1].append(line)
        else:
            runs.append([] if _is_prose(unlabelled) else [unlabelled])
    code = "\n".join(piece for run in runs if (piece := _tidy("\n".join(run))))
    if code.endswith(('"""', "'''")) and not parse(code) and parse(code[:-3]):
        code = code[:-3].rstrip()  # The prompt opened these quotes.
    tree = parse(code)
    return "" if tree and all(_is_inert(node) for node in tree.body) else code


def _unfinished(run: list[str], line: str) -> bool:
    """Whether the line continues an open bracket, string or block."""
    code = _tidy("\n".join(run))
    if not code:
        return False
    if line[0].isspace() and len(margin_of(line)) > _margin(run):
        return True
    if parse(code):
        return False
    open_brackets = sum(map(code.count, "([{")) > sum(map(code.count, ")]}"))
    return open_brackets or bool(code.count('"""') % 2 or code.count("'''") % 2)


def _margin(lines: list[str]) -> int:
    return min(len(margin_of(line)) for line in lines if line.strip())
