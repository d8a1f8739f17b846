"""The framework's raw source in pieces, to retrieve in place of pairs."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from stepsmith.errors import InputError
from stepsmith.kb import KnowledgeBase
from stepsmith.kb.symbols import python_files
from stepsmith.kb.symbols.paths import text_or_nothing
from stepsmith.records import Pair

# About what the default embedder reads in full.
_MOST_CHARACTERS = 500
_DEFINITION = re.compile(r"\s*(?:@|def |async def |class )")


def chunk_pairs(kb: KnowledgeBase, hidden: Collection[Path]) -> list[Pair]:
    """A chunk has no English, so its code stands for its step too."""
    files = dict.fromkeys(path for root in kb.framework for path in python_files(root))
    sources = (text_or_nothing(path) for path in files if path not in hidden)
    chunks = dict.fromkeys(chunk for source in sources for chunk in _chunks(source))
    if not chunks:
        raise InputError(
            "chunks are cut from the framework's source, and the knowledge base knows none. "
            "Name it with: stepsmith kb add --framework PATH"
        )
    return [Pair(step=chunk, code=chunk, origin="framework") for chunk in chunks]


def _chunks(source: str) -> Iterator[str]:
    """Each definition starts a chunk, and a long one is cut between lines."""
    chunk = previous = ""
    for line in filter(str.strip, source.split("\n")):
        starts = _DEFINITION.match(line) and not previous.lstrip().startswith(("@", "class "))
        if chunk and (starts or len(chunk) + len(line) > _MOST_CHARACTERS):
            yield chunk.rstrip()
            chunk = ""
        # What comes before the first definition is a licence and imports.
        if starts or previous:
            chunk, previous = f"{chunk}{line[:_MOST_CHARACTERS]}\n", line
    if chunk:
        yield chunk.rstrip()
