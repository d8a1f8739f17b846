"""Vectors on disk, keyed by their text. Losing them costs time and nothing else."""

import hashlib
import logging
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from stepsmith.errors import StepsmithError
from stepsmith.files import FORMAT, ignored_folder

log = logging.getLogger(__name__)

_KEYS_PER_QUERY = 900
_SECONDS_TO_WAIT = 30
# A file that cannot be used just now, which is no reason to throw it away.
_PASSING_FAULTS = ("BUSY", "LOCKED", "FULL", "READONLY", "CANTOPEN", "IOERR", "PERM")


class VectorCache:
    """One SQLite file for each model; SQLite keeps concurrent and killed writers apart."""

    def __init__(self, folder: Path, fingerprint: str) -> None:
        self.path = folder / f"{FORMAT}-{fingerprint[:16]}.sqlite"
        self._warned = False

    def read(self, texts: Sequence[str]) -> Iterator[tuple[int, bytes]]:
        """The place in `texts`, which are distinct, and the vector of each one that is intact."""
        if not self.path.is_file():
            return
        with self._faults_survived(), closing(self._connect()) as database:
            for start in range(0, len(texts), _KEYS_PER_QUERY):
                chunk = texts[start : start + _KEYS_PER_QUERY]
                places = {_key(text): place for place, text in enumerate(chunk, start)}
                holes = ",".join("?" * len(places))
                query = f"SELECT key, vector, checksum FROM vectors WHERE key IN ({holes})"
                for key, vector, checksum in database.execute(query, list(places)):
                    intact = key in places and isinstance(vector, bytes)
                    if intact and checksum == zlib.crc32(key + vector):
                        yield places[key], vector

    def write(self, vectors: Mapping[str, bytes]) -> None:
        keyed = ((_key(text), vector) for text, vector in vectors.items())
        rows = [(key, vector, zlib.crc32(key + vector)) for key, vector in keyed]
        with self._faults_survived():
            ignored_folder(self.path.parent)
            with closing(self._connect()) as database, database:
                database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(self.path, timeout=_SECONDS_TO_WAIT)
        try:
            # Checksums catch what a power cut tears, so no write waits for the disk.
            database.execute("PRAGMA synchronous = OFF")
            database.execute("PRAGMA page_size = 16384")
            database.execute(
                "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB, checksum)"
            )
        except BaseException:
            database.close()
            raise
        return database

    @contextmanager
    def _faults_survived(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, UnicodeDecodeError, StepsmithError) as error:
            code = getattr(error, "sqlite_errorname", "")
            if isinstance(error, StepsmithError) or any(fault in code for fault in _PASSING_FAULTS):
                if not self._warned:
                    log.warning("cannot use %s, so going on without it: %s", self.path, error)
                self._warned = True
            else:
                log.info("%s was damaged; rebuilding it.", self.path)
                with suppress(OSError):
                    self.path.unlink()


def _key(text: str) -> bytes:
    return hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).digest()
