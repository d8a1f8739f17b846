"""Word's styles and automatic numbers, which are in no paragraph's text."""

import re
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from dataclasses import dataclass

_ROMAN = (
    *((1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l")),
    *((40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i")),
)


def value_at(element: ET.Element | None, path: str, attribute: str = "val") -> str | None:
    """An attribute of the element at a path: None without the element, "" without the value."""
    for name in path.split("/"):
        element = element.find(name) if element is not None else None
    return element.get(attribute, "") if element is not None else None


def whole_number(text: str | None, default: int = 0) -> int:
    return int(text) if text and re.fullmatch(r"-?\d{1,6}", text) else default


@dataclass(frozen=True)
class Marker:
    text: str
    """As printed: "2.", "Step 3", "4.1.1". Empty for a bullet."""
    level: int
    format: ET.Element


class Styles:
    def __init__(self, styles: ET.Element, numbering: ET.Element) -> None:
        self._styles = {style.get("styleId"): style for style in styles.iter("style")}
        self._lists = {each.get("numId"): each for each in numbering.iter("num")}
        self._abstract = {each.get("abstractNumId"): each for each in numbering.iter("abstractNum")}
        self._counts: dict[ET.Element, dict[int, int]] = {}
        self._restarted: set[ET.Element] = set()

    def chain(self, paragraph: ET.Element) -> Iterator[ET.Element]:
        """The paragraph, its style, and the styles which that is based on."""
        yield paragraph
        name, seen = value_at(paragraph, "pPr/pStyle"), set()
        while name in self._styles and name not in seen:
            seen.add(name)
            yield self._styles[name]
            name = value_at(self._styles[name], "basedOn")

    def inherited(self, paragraph: ET.Element, path: str) -> str | None:
        values = (value_at(each, path) for each in self.chain(paragraph))
        return next(filter(None, values), None)

    def of_run(self, run: ET.Element, setting: str) -> str | None:
        """A run's own setting, or else that of its character style."""
        own = value_at(run, f"rPr/{setting}")
        if own is None and (style := value_at(run, "rPr/rStyle")):
            return value_at(self._styles.get(style), f"rPr/{setting}")
        return own

    def run_has(self, run: ET.Element, setting: str) -> bool:
        return self.of_run(run, setting) not in (None, "0", "false", "off")

    def name(self, paragraph: ET.Element) -> str:
        return (
            self.inherited(paragraph, "name") or value_at(paragraph, "pPr/pStyle") or ""
        ).lower()

    def heading_level(self, paragraph: ET.Element) -> int:
        """From 1, with the document's title above "Heading 1". 0 for other text."""
        if self.name(paragraph) == "title":
            return 1
        if named := re.fullmatch(r"heading ?([1-9])", self.name(paragraph)):
            return min(int(named[1]) + 1, 9)
        level = whole_number(self.inherited(paragraph, "pPr/outlineLvl"), 9)
        return min(level + 2, 9) if 0 <= level < 9 else 0

    def count(self, paragraph: ET.Element) -> Marker | None:
        """The paragraph's number. Call it once for each paragraph, in order."""
        instance = self._lists.get(self.inherited(paragraph, "pPr/numPr/numId"))
        abstract = self._abstract.get(value_at(instance, "abstractNumId"))
        if link := value_at(abstract, "numStyleLink"):
            linked = self._lists.get(value_at(self._styles.get(link), "pPr/numPr/numId"))
            abstract = self._abstract.get(value_at(linked, "abstractNumId"))
        if instance is None or abstract is None:
            return None
        levels = {
            whole_number(lvl.get("ilvl")): lvl
            for owner in (abstract, instance)
            for lvl in owner.iter("lvl")
        }
        style = value_at(paragraph, "pPr/pStyle")
        of_style = next(
            (n for n, lvl in levels.items() if style and value_at(lvl, "pStyle") == style), 0
        )
        level = whole_number(self.inherited(paragraph, "pPr/numPr/ilvl"), of_style)
        if level not in levels:
            return None
        # Lists of one definition count on together, until one of them says to start again.
        counts = self._counts.setdefault(abstract, {})
        for override in instance.iter("lvlOverride"):
            start = value_at(override, "startOverride") or value_at(override, "lvl/start")
            if (
                start
                and override not in self._restarted
                and whole_number(override.get("ilvl")) == level
            ):
                self._restarted.add(override)
                counts[level] = whole_number(start) - 1
        for outer in (n for n in levels if n < level):
            counts.setdefault(outer, whole_number(value_at(levels[outer], "start")))
        counts[level] = counts.get(level, whole_number(value_at(levels[level], "start")) - 1) + 1
        for inner in [
            n for n in counts if n > level and value_at(levels.get(n), "lvlRestart") != "0"
        ]:
            del counts[inner]

        def printed(match: re.Match[str]) -> str:
            place = int(match[1]) - 1
            legal = value_at(levels[level], "isLgl") is not None
            return _spelled(
                counts.get(place, 1), None if legal else value_at(levels.get(place), "numFmt")
            )

        pattern = value_at(levels[level], "lvlText") or ""
        is_bullet = value_at(levels[level], "numFmt") == "bullet"
        if not is_bullet and (value_at(levels[level], "numFmt") == "none" or not pattern):
            return None
        return Marker("" if is_bullet else re.sub(r"%(\d)", printed, pattern), level, levels[level])


def _spelled(number: int, style: str | None) -> str:
    text = f"{number:02}" if style == "decimalZero" else str(number)
    if 0 < number < 4000 and style in ("lowerLetter", "upperLetter"):
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    elif 0 < number < 4000 and style in ("lowerRoman", "upperRoman"):
        text = ""
        for size, letters in _ROMAN:
            times, number = divmod(number, size)
            text += letters * times
    return text.upper() if style and style.startswith("upper") else text
