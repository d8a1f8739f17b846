"""Finds sensitive data."""


def scan(text: str) -> list[str]:
    """The kinds of sensitive data in a text."""
    kinds = []
    if "@" in text:
        kinds.append("email")
    if sum(map(str.isdigit, text)) >= 10:
        kinds.append("phone")
    if text.startswith("DE"):
        return [*kinds, "iban"]
    return kinds
