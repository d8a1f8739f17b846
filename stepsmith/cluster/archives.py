"""Files that travel from the client to a worker, as a tar archive."""

import os
import shutil
import stat
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import IO, Self

from stepsmith.errors import InputError

_CHUNK_BYTES = 4 * 2**20
# Tar's own field is too coarse: a model's folder is known by the exact times of its files.
_MODIFIED = "STEPSMITH.mtime_ns"


class Archive:
    """An archive on the client's disk, which is gone when it is closed or the client dies."""

    def __init__(self, *, compress: bool = True) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._tar = (
            tarfile.open(fileobj=self._file, mode="w:gz", compresslevel=1)  # noqa: SIM115
            if compress
            else tarfile.open(fileobj=self._file, mode="w")  # noqa: SIM115
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        try:
            self._tar.close()
        finally:
            self._file.close()

    def add(self, name: str, path: Path) -> None:
        """A file, or a folder without its content. A link stands for what it leads to."""
        member = tarfile.TarInfo(name)
        try:
            status = path.stat()
            if stat.S_ISDIR(status.st_mode):
                member.type = tarfile.DIRTYPE
                self._tar.addfile(member)
            elif stat.S_ISREG(status.st_mode):
                member.size, member.mode = status.st_size, stat.S_IMODE(status.st_mode)
                member.pax_headers = {_MODIFIED: str(status.st_mtime_ns)}
                with path.open("rb") as content:
                    self._tar.addfile(member, content)
        except OSError as error:
            raise InputError(
                f"cannot pack {path} for the workers: {error.strerror or error}. "
                "Check its permissions, and the free space for temporary files."
            ) from error

    def add_all(self, root: Path, paths: Iterable[Path]) -> None:
        for path in paths:
            self.add(path.relative_to(root).as_posix(), path)

    def add_empty(self, name: str) -> None:
        self._tar.addfile(tarfile.TarInfo(name))

    def add_link(self, name: str, target: str) -> None:
        member = tarfile.TarInfo(name)
        member.type, member.linkname = tarfile.SYMTYPE, target
        self._tar.addfile(member)

    def chunk(self, offset: int) -> bytes:
        """Empty at the end. Nothing can be added afterwards."""
        self._tar.close()
        self._file.seek(offset)
        return self._file.read(_CHUNK_BYTES)


def unpack(stream: IO[bytes], folder: Path) -> None:
    """Into an empty folder. Nothing is written outside it, through a link, or twice.

    tarfile's own filter came in Python 3.11.4, and refuses the outward links that projects have.
    """
    folder = folder.resolve()
    with tarfile.open(fileobj=stream) as archive:
        for member in archive:
            target = folder / member.name
            if ".." in PurePosixPath(member.name).parts or not (
                target.parent.resolve().is_relative_to(folder)
            ):
                raise InputError(f"{member.name} lies outside the files that were sent.")
            target.parent.mkdir(parents=True, exist_ok=True)
            if member.isdir():
                target.mkdir(exist_ok=True)
            elif member.issym():
                target.symlink_to(member.linkname)
            elif member.isreg() and (content := archive.extractfile(member)):
                with target.open("xb") as copy:
                    shutil.copyfileobj(content, copy)
                target.chmod(member.mode & 0o777)
                if modified := member.pax_headers.get(_MODIFIED):
                    os.utime(target, ns=(int(modified), int(modified)))
