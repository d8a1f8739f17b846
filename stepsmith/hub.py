"""Finding a named model's files: in a folder of saved models, in the hub's cache, or on the hub."""

import logging
import re
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from stepsmith.errors import InputError, UnfinishedError
from stepsmith.saved_models import SavedModels, Snapshot
from stepsmith.settings import DEFAULT_EMBEDDER, DEFAULT_MODEL, load_settings

log = logging.getLogger(__name__)

# The revisions that were tested. Any other model is taken as the hub has it at its first use.
PINNED = {
    DEFAULT_EMBEDDER: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    DEFAULT_MODEL.removeprefix("local:"): "a10cc1512eabd3dde888204e902eca88bddb4951",
}

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
# A closed network may drop packets without a word, and the client would go on trying for minutes.
_SECONDS_TO_ANSWER = 10


class NotOnHubError(InputError):
    """The hub answered, and has no such model for this user."""


class OutOfReachError(UnfinishedError):
    """The model is not on this machine, and the hub cannot or may not be asked."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        super().__init__(
            f"{reason}. On a machine with a network, run `stepsmith models save FOLDER`; "
            "carry that folder here, and name it in STEPSMITH_MODELS."
        )


@dataclass(frozen=True, kw_only=True)
class Needs:
    """The files of a repository that one use of it needs."""

    patterns: tuple[str, ...]
    unwanted: tuple[str, ...] = ()
    are_in: Callable[[Path], bool]

    def files(self, folder: Path) -> list[str]:
        found = (path for path in folder.rglob("*") if path.is_file())
        return sorted(filter(self._takes, (path.relative_to(folder).as_posix() for path in found)))

    def _takes(self, name: str) -> bool:
        is_wanted = any(fnmatchcase(name, pattern) for pattern in self.patterns)
        return is_wanted and not any(fnmatchcase(name, pattern) for pattern in self.unwanted)


def these_files(*names: str) -> Needs:
    return Needs(patterns=names, are_in=lambda folder: all((folder / n).is_file() for n in names))


def is_hub_name(name: str) -> bool:
    return bool(_HUB_NAME.fullmatch(name))


def find(repository: str, needs: Needs, models: Path | None = None) -> Snapshot:
    """With a folder of saved `models`, given here or in the settings, the hub is never asked."""
    models = models or load_settings().models
    if not models:
        return fetch(repository, needs)
    for snapshot in (SavedModels.open(models).find(repository), _cached(repository)):
        if snapshot and needs.are_in(snapshot.folder):
            return snapshot
    raise OutOfReachError(f"{repository} is not among the models saved in {models}")


def fetch(repository: str, needs: Needs, revision: str | None = None) -> Snapshot:
    """From the hub's cache, after a download if that lacks something."""
    revision = revision or PINNED.get(repository)
    cached = _cached(repository, revision)
    if cached and needs.are_in(cached.folder):
        return cached
    from huggingface_hub import HfApi, snapshot_download

    with _hub_errors(repository):
        HfApi().model_info(repository, revision=revision, timeout=_SECONDS_TO_ANSWER)
        log.info("Downloading files of %s; this happens once.", repository)
        downloaded = snapshot_download(
            repository,
            revision=revision,
            allow_patterns=list(needs.patterns),
            ignore_patterns=list(needs.unwanted),
        )
    return Snapshot(Path(downloaded), Path(downloaded).name)


def _cached(repository: str, revision: str | None = None) -> Snapshot | None:
    # Reading the cache's layout spares the import of the hub's client, a third of a cold search.
    from huggingface_hub.constants import HF_HUB_CACHE

    home = Path(HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    revision = revision or PINNED.get(repository)
    if not revision and (reference := home / "refs" / "main").is_file():
        revision = reference.read_text(encoding="ascii", errors="replace").strip()
    return Snapshot(home / "snapshots" / revision, revision) if revision else None


@contextmanager
def _hub_errors(repository: str) -> Iterator[None]:
    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    except Exception as error:  # The hub's client lets its transport's own errors through.
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        # A pinned model is known to exist, so whatever refuses it is a proxy.
        if getattr(response, "status_code", 0) in (401, 403, 404) and repository not in PINNED:
            raise NotOnHubError(
                f"{repository} is no folder here, and the model hub does not offer it. "
                "Check the name; a gated or private model needs HF_TOKEN."
            ) from None
        raise OutOfReachError(f"cannot download {repository}: {first_line(error)}") from None
    finally:
        logger.setLevel(level)


def first_line(error: BaseException) -> str:
    """A library's error, short and without the password of a proxy's or mirror's address."""
    line = str(error).strip().partition("\n")[0] or type(error).__name__
    return textwrap.shorten(re.sub(r"(?<=://)[^/\s]*@", "", line), 200, placeholder="").rstrip(".")
