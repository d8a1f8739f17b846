"""A folder of models that can be carried into a closed network: plain files and their checksums."""

import json
import logging
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from stepsmith.errors import InputError, write_error
from stepsmith.files import FORMAT, check_format, file_hash, read_text, write_atomic
from stepsmith.outputs import Kind, Output, marked_by

log = logging.getLogger(__name__)

MANIFEST = "models.json"
_CURE = "Copy the folder again, or run `stepsmith models save` where there is a network."


def outputs_in(folder: Path) -> list[Output]:
    """The files that saving writes beside the models' own folders."""
    attributes = Kind("the one that goes with saved models", marked_by(rb"\A\* -text\s*\Z"))
    # A damaged list is mended, where the file beside it shows that the folder is ours.
    is_whole, beside = marked_by(rb'"format": \d+,\s*"models":'), folder / ".gitattributes"
    manifest = Kind(
        "a list of saved models",
        lambda path: is_whole(path) or (beside.is_file() and attributes.recognises(beside)),
    )
    return [
        Output(folder / MANIFEST, "models save", manifest),
        Output(beside, "models save", attributes),
    ]


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    revision: str


@dataclass(frozen=True)
class SavedFile:
    bytes: int
    sha256: str


@dataclass(frozen=True)
class SavedModel:
    revision: str
    files: dict[str, SavedFile]

    @property
    def bytes(self) -> int:
        return sum(file.bytes for file in self.files.values())


@dataclass(frozen=True)
class SavedModels:
    folder: Path
    models: dict[str, SavedModel]

    @classmethod
    def open(cls, folder: Path, *, to_write: bool = False) -> "SavedModels":
        """`to_write` takes a missing or damaged list for an empty one."""
        path = folder / MANIFEST
        if not path.is_file():
            if to_write:
                return cls(folder, {})
            raise InputError(
                f"{folder} is no folder of saved models: it has no {MANIFEST}. "
                "Check the path, or make one with `stepsmith models save`."
            )
        try:
            data = json.loads(read_text(path))
            check_format(data, path)
            models = {
                name: SavedModel(
                    str(model["revision"]),
                    {n: SavedFile(int(f["bytes"]), f["sha256"]) for n, f in model["files"].items()},
                )
                for name, model in data["models"].items()
            }
        except (ValueError, LookupError, TypeError, AttributeError):
            if not to_write:
                raise InputError(f"{path} is damaged. {_CURE}") from None
            log.warning("%s is damaged. Save any other models that it listed again.", path)
            models = {}
        return cls(folder, models)

    def find(self, name: str) -> Snapshot | None:
        """Sizes are checked at each use; they show a copy that was cut short, and cost nothing."""
        if name not in self.models:
            return None
        for fault in self.faults(name, checksums=False):
            raise InputError(f"{fault}. {_CURE}")
        return Snapshot(self.folder / name, self.models[name].revision)

    def faults(self, name: str, *, checksums: bool = True) -> Iterator[str]:
        for file, saved in self.models[name].files.items():
            path = self.folder / name / file
            if not path.is_file():
                yield f"{path} is missing"
            elif (size := path.stat().st_size) != saved.bytes:
                yield f"{path} has {size:,} bytes, and was saved with {saved.bytes:,}"
            elif checksums and file_hash(path) != saved.sha256:
                yield f"{path} differs from the file that was saved"

    def add(self, name: str, source: Snapshot, files: Iterable[str]) -> None:
        """The manifest goes last, so it never lists a file that is not whole."""
        listed = {}
        for file in files:
            original, copy = source.folder / file, self.folder / name / file
            try:
                listed[file] = SavedFile(original.stat().st_size, file_hash(original))
                if not (copy.is_file() and file_hash(copy) == listed[file].sha256):
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(original, copy)
            except OSError as error:
                raise write_error(copy, error) from error
        self.models[name] = SavedModel(source.revision, listed)
        # Git would otherwise change line ends on Windows, and with them the checksums.
        write_atomic(self.folder / ".gitattributes", "* -text\n")
        models = {name: asdict(model) for name, model in sorted(self.models.items())}
        manifest = json.dumps({"format": FORMAT, "models": models}, indent=2)
        write_atomic(self.folder / MANIFEST, f"{manifest}\n")
