"""How large a document may be. Each limit is far above real use, and is checked before the work."""

from stepsmith.errors import InputError

TEXT_BYTES = 32 * 2**20
WORD_XML_BYTES = 64 * 2**20
LINES = 500_000
PAGES = 2_000
NESTING = 100
VALUES = 2_000_000
STEPS = 100_000
PARAMETER_ROWS = 10_000


class Unreadable(InputError):
    """Says what is wrong with a document, to follow its name: "is empty. Write ..."."""


def check(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise Unreadable(f"has more {what} than the limit of {limit:,}. Split or simplify it.")
