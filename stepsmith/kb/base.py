"""The knowledge base: known steps with their code, and the search over them."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from stepsmith.errors import InputError
from stepsmith.files import ignored_folder, relative_path
from stepsmith.kb import store
from stepsmith.kb.codec import to_json
from stepsmith.kb.exclusions import files_to_mine
from stepsmith.kb.keeping import carry_over, finish
from stepsmith.kb.rows import Row
from stepsmith.kb.secrets import Secrets
from stepsmith.kb.sources import Change, add_sources, remove_sources
from stepsmith.kb.store import Contents, Manifest
from stepsmith.masking import Masker
from stepsmith.records import Pair, Progress, Shape, no_progress, texts_of
from stepsmith.retrieval import (
    CachedEmbedder,
    Method,
    Searcher,
    Vectors,
    embedder_name,
    open_embedder,
)
from stepsmith.settings import DEFAULT_EMBEDDER, Settings

log = logging.getLogger(__name__)

PathLike = str | Path


@dataclass(frozen=True, slots=True)
class Match:
    pair: Pair
    score: float
    """The cosine similarity of the two steps; with no embedder, their BM25 score from 0 to 1."""
    index: int
    """The pair's place in `KnowledgeBase.pairs`."""


class KnowledgeBase:
    """Get one from `open` or `build`. It shows the folder as it was then, and its own changes."""

    def __init__(
        self,
        path: Path,
        manifest: Manifest,
        rows: list[Row[Pair]],
        embedder: CachedEmbedder,
        whole: "KnowledgeBase | None" = None,
    ) -> None:
        self.path = path
        self.embedder = embedder
        self.last_change = Change()
        """What the latest `build`, `add` or `remove` did."""
        self._manifest = manifest
        self._rows = rows
        self._whole = whole
        self._searcher: Searcher | None = None

    @classmethod
    def open(
        cls, path: PathLike = Settings.kb, *, embedder: str = "", models: PathLike | None = None
    ) -> "KnowledgeBase":
        """Open a stored knowledge base. An `embedder`, if named, must be the stored one.

        `models` is a folder of saved models; the default is that of the settings.
        """
        folder = Path(path).resolve()
        manifest = store.read_manifest(folder)
        stored = embedder_name(manifest.embedder)
        if embedder and embedder_name(embedder) != stored:
            raise InputError(
                f"{path} uses the embedder {stored}, not {embedder}. Leave the embedder setting "
                f"out, or switch, keeping every pair: stepsmith kb embedder {embedder} --kb {path}"
            )
        model = open_embedder(stored, folder / store.CACHE, models=_folder(models), optional=True)
        return cls(folder, manifest, store.read_pairs(folder), model)

    @classmethod
    def empty(cls, framework: Iterable[Path] = (), markers: Iterable[str] = ()) -> "KnowledgeBase":
        """One that is stored nowhere and holds no pairs, for checking code without any."""
        paths = tuple(path.resolve() for path in framework)
        manifest = Manifest(embedder="", framework=paths, markers=tuple(markers))
        empty = cls(Path.cwd(), manifest, [], open_embedder(optional=True))
        empty._shape_rows = []
        return empty

    @classmethod
    def build(
        cls,
        sources: Iterable[PathLike],
        path: PathLike = Settings.kb,
        *,
        framework: Iterable[PathLike] = (),
        program: Iterable[PathLike] = (),
        markers: Iterable[str] = (),
        framework_pairs: bool = False,
        embedder: str = "",
        models: PathLike | None = None,
        force: bool = False,
        progress: Progress = no_progress,
    ) -> "KnowledgeBase":
        """Make a knowledge base from test files, folders of them, and pair files."""
        folder = Path(path).resolve()
        store.check_replaceable(folder, force)
        # Any other name may be mistyped, and only loading it shows that it is not.
        is_default = embedder_name(embedder) == DEFAULT_EMBEDDER
        model = open_embedder(
            embedder, folder / store.CACHE, models=_folder(models), optional=is_default
        )
        contents = Contents(folder, Manifest(embedder=model.name))
        change = add_sources(
            contents,
            _paths(sources),
            _paths(framework),
            _paths(program),
            texts_of(markers),
            framework_pairs,
            progress,
        )
        model.load()
        with store.locked(folder):
            store.check_replaceable(folder, force)
            if (folder / store.PAIRS).exists() and (kept := carry_over(contents)):
                log.info(
                    "Kept %d imported, learned or edited pair(s). `kb remove` drops them.", kept
                )
            model.embed([row.step for row in contents.pairs], progress=progress)
            store.write(contents, folder)
        built = cls(folder, contents.manifest, contents.pairs, model)
        built.last_change = change
        return built

    def add(
        self,
        sources: Iterable[PathLike],
        *,
        framework: Iterable[PathLike] = (),
        program: Iterable[PathLike] = (),
        markers: Iterable[str] = (),
        framework_pairs: bool = False,
        progress: Progress = no_progress,
    ) -> Change:
        """Add sources, or read known ones again."""
        with self.edit(progress=progress) as contents:
            change = add_sources(
                contents,
                _paths(sources),
                _paths(framework),
                _paths(program),
                texts_of(markers),
                framework_pairs,
                progress,
            )
        self.last_change = change
        return change

    def remove(self, sources: Iterable[PathLike] = (), *, steps: Iterable[str] = ()) -> Change:
        """Remove the pairs from these files or folders, and those with these step texts."""
        with self.edit() as contents:
            change = remove_sources(contents, _paths(sources), texts_of(steps))
        self.last_change = change
        return change

    def switch_embedder(self, name: str, *, progress: Progress = no_progress) -> None:
        with self.edit(progress=progress) as contents:
            contents.manifest = replace(contents.manifest, embedder=embedder_name(name))
        self.embedder.load()

    @contextmanager
    def edit(self, *, progress: Progress = no_progress) -> Iterator[Contents]:
        """Lock the folder, read it afresh, and store the contents as the block leaves them.

        Nothing is stored if the block raises, or if the new steps cannot be embedded.
        """
        if self._whole is not None:
            raise InputError("a subset cannot be changed. Store it with save_as, and change that.")
        with store.locked(self.path):
            manifest = store.read_manifest(self.path)
            pairs = store.read_pairs(self.path, known=self._rows)
            contents = Contents(self.path, manifest, pairs, store.read_shapes(self.path))
            embedded = {row.step for row in contents.pairs}
            yield contents
            model = self.embedder
            if (name := embedder_name(contents.manifest.embedder)) != model.name:
                model = open_embedder(name, self.path / store.CACHE, models=model.models)
                model.load()
                embedded = set()
            if new := [row.step for row in contents.pairs if row.step not in embedded]:
                model.embed(new, progress=progress)
            store.write(contents, self.path)
        self._manifest, self._rows, self.embedder = contents.manifest, contents.pairs, model
        self._searcher = None
        for derived in ("pairs", "shapes", "fingerprint", "_shape_rows", "_secrets"):
            vars(self).pop(derived, None)

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def pairs(self) -> tuple[Pair, ...]:
        """Their secrets are read back from the sources, so mask whatever is shown of them."""
        return tuple(map(self._secrets.restored, self._rows))

    def exported(self, indices: Iterable[int] | None = None) -> list[dict[str, Any]]:
        """Pairs as JSON objects that are fit to share: no secrets, and no absolute paths."""
        rows = self._rows if indices is None else [self._rows[index] for index in indices]
        hidden = self._secrets.hidden([row for row in rows if not row.is_intact])
        return [
            to_json(hidden.get(row, row.record))
            | ({"root": relative_path(row.root)} if row.root else {})
            for row in rows
        ]

    def imported(self) -> Iterator[tuple[Pair, Path]]:
        """The pairs that came from pair files, each with its file."""
        return ((self._secrets.restored(row), Path(row.source)) for row in self._rows if row.source)

    @cached_property
    def shapes(self) -> tuple[Shape, ...]:
        try:
            return tuple(map(self._secrets.restored, self._shape_rows))
        except InputError as error:
            log.warning("%s Going on without the shapes of the tests.", error)
            return ()

    @cached_property
    def _shape_rows(self) -> list[Row[Shape]]:
        if self._whole is None:
            return store.read_shapes(self.path)
        tests = {(row.root, row.file, row.test) for row in self._rows}
        return [row for row in self._whole._shape_rows if (row.root, row.file, row.test) in tests]

    @property
    def roots(self) -> tuple[Path, ...]:
        """The folders that the files of mined pairs are relative to."""
        roots = {row.root for row in self._rows if row.root and row.origin != "framework"}
        return tuple(sorted({*map(Path, roots), *(s.root for s in self._manifest.sources)}))

    @property
    def framework(self) -> tuple[Path, ...]:
        return self._manifest.framework

    @property
    def program(self) -> tuple[Path, ...]:
        """The source of the program under test."""
        return self._manifest.program

    @property
    def test_paths(self) -> tuple[Path, ...]:
        """The files and folders of tests that were named, whether or not they mark steps."""
        return tuple(source.path for source in self._manifest.sources)

    def test_files(self) -> list[Path]:
        """The Python files in `test_paths` as they are now, without those that were removed."""
        present = filter(Path.exists, self.test_paths)
        return sorted(set(files_to_mine(self._manifest, present)))

    @property
    def markers(self) -> tuple[str, ...]:
        return self._manifest.markers

    @property
    def masker(self) -> Masker:
        """It knows the secrets in the tests, the framework and the program."""
        return self._secrets.masker

    @cached_property
    def _secrets(self) -> Secrets:
        return Secrets(self._manifest) if self._whole is None else self._whole._secrets

    @property
    def cache(self) -> Path:
        """A folder that git ignores."""
        return ignored_folder(self.path / store.CACHE)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the pairs and the embedder: the key for whatever is fitted to them."""
        content = hashlib.sha256(self.embedder.fingerprint.encode())
        for row in self._rows:
            content.update(row.line)
        return content.hexdigest()

    def prepare(self, *, progress: Progress = no_progress) -> Searcher:
        """Load the vectors now, showing the progress of any that the cache lacks."""
        if self._searcher is None:
            self._searcher = Searcher(
                [row.step for row in self._rows],
                self.embedder,
                demoted=[row.origin == "framework" for row in self._rows],
                progress=progress,
            )
        return self._searcher

    @property
    def vectors(self) -> Vectors:
        """Row i belongs to `pairs[i].step`."""
        return self.prepare().vectors

    def search(self, text: str, *, k: int = 5, threshold: float = 0.0) -> list[Match]:
        """The k nearest pairs, best first. A threshold of 0 filters nothing."""
        return self.search_many([text], k=k, threshold=threshold)[0]

    def search_many(
        self, texts: Sequence[str], *, k: int = 5, threshold: float = 0.0, method: Method = "dense"
    ) -> list[list[Match]]:
        """`search` for each text, many times as fast as one by one."""
        return [
            [Match(self._secrets.restored(self._rows[n]), score, n) for n, score in hits]
            for hits in self.prepare().search(texts_of(texts), k, threshold, method)
        ]

    def subset(self, pairs: Iterable[Pair]) -> "KnowledgeBase":
        """A view in memory of these pairs alone, and of the shapes of their tests."""
        own = {id(pair): row for pair, row in zip(self.pairs, self._rows, strict=True)}
        file = self.path / store.PAIRS
        rows = [own.get(id(pair)) or Row.of(pair, file) for pair in pairs]
        whole = self if self._whole is None else self._whole
        return KnowledgeBase(self.path, self._manifest, rows, self.embedder, whole)

    def save_as(self, path: PathLike, *, force: bool = False) -> "KnowledgeBase":
        """Store a copy in another folder, and open that."""
        folder = Path(path).resolve()
        if folder == self.path:
            raise InputError(f"{path} is the knowledge base itself. Name another folder.")
        store.check_replaceable(folder, force)
        contents = Contents(self.path, self._manifest, self._rows, self._shape_rows)
        finish(contents, (), thorough=True)
        with store.locked(folder):
            store.check_replaceable(folder, force)
            store.write(contents, folder)
        copy = KnowledgeBase.open(folder, models=self.embedder.models)
        if copy.embedder.name == self.embedder.name:
            copy.embedder = self.embedder.keeping_vectors_in(folder / store.CACHE)
        return copy


def _folder(given: PathLike | None) -> Path | None:
    return Path(given).resolve() if given else None


def _paths(given: Iterable[PathLike]) -> list[Path]:
    # A lone string is iterable too, letter by letter.
    return [Path(given)] if isinstance(given, str | Path) else [Path(path) for path in given]
