"""The text of a cell or field without the HTML, Markdown or Jira markup that tools put in it."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass

from stepsmith.procedures.blocks import IMAGE, tidy
from stepsmith.procedures.inline import ENTITY, plain_text

_BLOCKS = "p div ul ol li table tr pre blockquote h1 h2 h3 h4 h5 h6".split()
_INLINE = (
    "a b i u em strong span font code kbd tt var sub sup s strike del ins mark small big "
    "td th thead tbody tfoot colgroup figure html body"
).split()
_VOID = ("br", "hr", "img", "col")
_TAG = re.compile(
    rf"<(/?)({'|'.join([*_BLOCKS, *_INLINE, *_VOID])})((?:\s+[\w:-]+\s*=[^<>]*)?)\s*/?>", re.I
)
_QUOTED = re.compile(r"(?<!=)\"[^\"<>]*<[^\"]{0,500}\"|`[^`]{0,500}`|“[^”]{0,500}”")
_SURELY_HTML = re.compile(rf"</(?:{'|'.join(_BLOCKS + _INLINE)})>|</?br ?/?>|<img\s+\w+=", re.I)
_STRUCK = re.compile(r"<(s|strike|del)>(.{0,2000}?)</\1>", re.I | re.S)
_JIRA = re.compile(
    r"(?P<kept>\"[^\"\n]*\"|\$\{[^{}]*\})"
    r"|(?<![\w*+/])(?P<mark>[*_+])(?P<marked>[^\W_][^*_+\n]{0,500}?)(?<!\s)(?P=mark)(?![\w*+.]\w|\w)"
    r"|\[(?P<text>[^\[\]|\n]+)\|(?P<url>\w+:[^\[\]\s|]+)\]"
    r"|!(?P<picture>[^!|\n]+\.(?i:png|jpe?g|gif|bmp|svg))(?:\|[^!\n]*)?!"
    r"|\{(?:code|noformat|color|quote|panel)(?::[^{}]*)?\}"
)


def html_text(source: str) -> str:
    """Only known tags go: `<username>` is content, and so is a `<table>` that never closes."""
    source = _STRUCK.sub(r"[struck out: \2]", source)
    tags = list(_TAG.finditer(source))
    closed = {tag[2].lower() for tag in tags if tag[1]} | {*_VOID, "p", "li"}
    tags = [tag for tag in tags if tag[2].lower() in closed]
    flows = "pre" not in closed and any(tag[2].lower() in ("p", "div", "li") for tag in tags)
    writer = _HtmlWriter()
    start = 0
    for tag in [*tags, None]:
        text = source[start : tag.start() if tag else None]
        text = re.sub(r"\s*\n\s*", " ", text) if flows else text
        writer.write(ENTITY.sub(lambda entity: html.unescape(entity[0]), text))
        if tag:
            writer.tag(tag[2].lower(), bool(tag[1]), tag[3])
            start = tag.end()
    return tidy("\n".join(re.sub(r"(?: ?\| ){1,99}$", "", line) for line in writer.lines))


class _HtmlWriter:
    def __init__(self) -> None:
        self.lines = [""]
        self._counts: list[int | None] = []
        self._marker = ""
        self._link = ""
        self._in_cell = False

    def write(self, text: str) -> None:
        if not self.lines[-1]:
            text = text.lstrip()
        if text:
            self.lines[-1] += self._marker + text
            self._marker = ""

    def tag(self, name: str, closing: bool, attributes: str) -> None:
        if name in ("ol", "ul"):
            start = re.fullmatch(r"\d{1,6}", _attribute("start", attributes))
            first = None if name == "ul" else int(start[0]) if start else 1
            self._counts = self._counts[:-1] if closing else [*self._counts, first]
        elif name == "li" and not closing:
            count = self._counts[-1] if self._counts else None
            self._marker = "   " * len(self._counts[1:]) + ("- " if count is None else f"{count}. ")
            if count is not None:
                self._counts[-1] = count + 1
        elif name in ("td", "th"):
            self._in_cell = not closing
            self.write(" | " if closing else "")
        elif name == "img":
            self.write(IMAGE.format(_attribute("src", attributes).partition(";base64")[0]))
        elif name == "var":
            self.write("}" if closing else "${")
        elif name == "sup" and not closing:
            self.write("^")
        elif name == "a":
            if closing and self._link and not self.lines[-1].endswith(self._link):
                self.write(f" ({self._link})")
            self._link = _attribute("href", attributes)
        if name in _BLOCKS or name in ("br", "hr"):
            if self._in_cell:
                self.write("" if closing or self.lines[-1].endswith(" ") else " ")
            else:
                self.lines.append("")


def _attribute(name: str, attributes: str) -> str:
    match = re.search(rf"""\b{name}\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""", attributes, re.I)
    return html.unescape(match[match.lastindex or 0]) if match else ""


def _markdown_text(source: str) -> str:
    pieces = re.split(r"(?m)^```\w*$", source)
    return tidy(
        "".join(text if n % 2 else f"\n{plain_text(text)}" for n, text in enumerate(pieces))
    )


def _jira_text(source: str) -> str:
    def replace(match: re.Match[str]) -> str:
        if match["url"]:
            return f"{match['text']} ({match['url']})"
        if match["picture"]:
            return IMAGE.format(match["picture"])
        return match["kept"] or match["marked"] or ""

    return tidy(_JIRA.sub(replace, source))


@dataclass(frozen=True)
class Dialect:
    """How a tool writes text."""

    unmark: Callable[[str], str] = tidy
    parameter: str = ""
    """A pattern for a reference to a parameter, whose first group is the name."""

    def text(self, source: str) -> str:
        is_html = "<" in source and _SURELY_HTML.search(_QUOTED.sub("", source))
        text = html_text(source) if is_html else self.unmark(source)
        return re.sub(self.parameter, r"${\1}", text) if self.parameter else text


PLAIN = Dialect()
HTML = Dialect(html_text)
JIRA = Dialect(_jira_text)
MARKDOWN = Dialect(_markdown_text)
# Not %PATH%, %s or the %C3 of an address.
TESTRAIL = Dialect(_markdown_text, r"(?<![\w%/=])%(?![A-Z_\d]+\b)([A-Za-z]\w{2,})%?")
AZURE = Dialect(parameter=r"(?<![\w.@/])@([A-Za-z_]\w*)(?!\w|\.\w)")
AZURE_HTML = Dialect(html_text, AZURE.parameter)
QTEST = Dialect(parameter=r"\[~([^\[\]\n]+)\]")
ZEPHYR = Dialect(parameter=r"(?<![$\w{])\{([A-Za-z_][\w ]*)\}")
