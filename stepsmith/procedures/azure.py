"""The XML that Azure DevOps keeps inside the fields of a test case."""

import xml.etree.ElementTree as ET
from collections.abc import Iterator

from stepsmith.procedures.blocks import SHARED, FullStep
from stepsmith.procedures.markup import AZURE_HTML
from stepsmith.procedures.notes import Notes
from stepsmith.procedures.syntax import parse_xml


def azure_steps(source: str, where: str, notes: Notes) -> list[FullStep]:
    texts = enumerate(_texts(parse_xml(source), where, notes), 1)
    return [FullStep(action, where, label=str(n), expected=result) for n, (action, result) in texts]


def _texts(parent: ET.Element, where: str, notes: Notes) -> Iterator[tuple[str, str]]:
    for element in parent:
        if element.tag == "compref":
            yield SHARED.format(element.get("ref", "")), ""
            if len(element):
                notes.add(where, "read the steps inside a shared-steps reference as following it")
            yield from _texts(element, where, notes)
        else:
            strings = element.findall("parameterizedString")
            action, *results = [AZURE_HTML.text("".join(s.itertext())) for s in strings] or [""]
            yield action, "\n".join(results)


def azure_rows(source: str) -> list[dict[str, str]]:
    """The rows of a `NewDataSet`."""
    tables = (table for table in parse_xml(source) if table.tag != "schema")
    return [{cell.tag.replace("_x0020_", " "): cell.text or "" for cell in row} for row in tables]
