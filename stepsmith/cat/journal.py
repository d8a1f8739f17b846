"""The target's answers during an unfinished search, so that resuming does not send them again."""

import json
from pathlib import Path

from stepsmith.errors import write_error
from stepsmith.files import FORMAT, digest, ignored_folder


class Journal:
    """It ends with the search: a new one must meet the target as it is by then."""

    def __init__(self, cache: Path, identity: object) -> None:
        self._path = ignored_folder(cache) / f"target-{digest(identity)[:16]}.jsonl"
        self._answers: dict[str, str] = {}
        lines = self._path.read_bytes().splitlines() if self._path.is_file() else []
        for line in lines:
            try:
                record = json.loads(line)
                if record["format"] == FORMAT:
                    self._answers[record["input"]] = str(record["behavior"])
            except (ValueError, LookupError, TypeError):
                continue  # A line that a crash cut short.

    def get(self, text: str) -> str | None:
        return self._answers.get(digest(text))

    def put(self, text: str, behavior: str) -> None:
        self._answers[digest(text)] = behavior
        record = {"format": FORMAT, "input": digest(text), "behavior": behavior}
        try:
            with self._path.open("a", encoding="ascii") as stream:
                stream.write(f"\n{json.dumps(record)}")
        except OSError as error:
            raise write_error(self._path, error) from error

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
