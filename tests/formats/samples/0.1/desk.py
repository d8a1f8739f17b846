"""What cat.toml calls: the target, and the filter's own findings as labels."""

from deskkit import Desk


def send(text: str) -> str:
    return Desk().send(text).action


def classify(text: str) -> list[str]:
    return Desk().send(text).findings
