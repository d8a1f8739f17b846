"""A team's suite, the test files that are held out of it, and a copy that lacks them."""

import logging
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from stepsmith.errors import InputError
from stepsmith.files import digest, relative_path, write_atomic
from stepsmith.kb import KnowledgeBase, store
from stepsmith.kb.curation.holdout import fold_of
from stepsmith.kb.sources import mine_again
from stepsmith.kb.symbols.ignored import ignored_by_git
from stepsmith.kb.symbols.paths import text_or_nothing
from stepsmith.records import Pair, Progress
from stepsmith.retrieval import open_embedder
from stepsmith.retrieval.finetune import base_of, has_seen
from stepsmith.runner import copy_project, find_root, project_files

log = logging.getLogger(__name__)

_CODE_AND_SETTINGS = (".py", ".ini", ".toml", ".cfg")


def keep_out_of_copies(folder: Path) -> Path:
    """Mark a folder as a cache, which copies of the project leave out."""
    if not (tag := folder / "CACHEDIR.TAG").is_file():
        write_atomic(tag, "Signature: 8a477f597d28d172789f06886806bc55\n")
    return folder


class Suite:
    """The project that a knowledge base was built from, with one fifth of its tests held out."""

    def __init__(self, kb: KnowledgeBase, fold: int, root: Path | None = None) -> None:
        self.kb = kb
        self._manifest = store.read_manifest(kb.path)
        if not kb.test_files():
            raise InputError(
                f"--run needs tests to run, and {kb.path} was built from none that are still "
                "there. Add them with `stepsmith kb add TESTS`."
            )
        self.root = root.resolve() if root else _root_of(kb)
        for path in kb.test_paths:
            if not path.is_relative_to(self.root):
                raise InputError(f"{path} is outside {self.root}. Name the project in --root.")
        self.cache = keep_out_of_copies(kb.cache / "run")
        self._home = self.cache / f"fold-{fold}"
        self.copy = self._home / "project" / self.root.name
        """Its place is the same in every run, so that the prompts are too."""
        self.held_out = self._held_out(fold)
        """Each file's path from the root."""

    def _held_out(self, fold: int) -> list[str]:
        with_steps = {
            Path(pair.root, pair.file)
            for pair in self.kb.pairs
            if pair.origin != "framework" and pair.test.rpartition(".")[2].startswith("test")
        }
        held = []
        for path in self.kb.test_files():
            is_test_file = path.match("test_*.py") or path.match("*_test.py") or path in with_steps
            base = max(s.root for s in self._manifest.sources if path.is_relative_to(s.path))
            if is_test_file and fold_of(relative_path(path, base)) == fold:
                held.append(relative_path(path, self.root))
        return held

    @cached_property
    def program(self) -> tuple[str, ...]:
        """The parts of the program's source that lie in the project, from its root."""
        inside = (path for path in self.kb.program if path.is_relative_to(self.root))
        return tuple(relative_path(path, self.root) for path in inside)

    @cached_property
    def fingerprint(self) -> str:
        """It changes with any of the project's Python files or settings."""
        names = [name for name in project_files(self.root) if name.endswith(_CODE_AND_SETTINGS)]
        return digest([(name, *_stamp(self.root / name)) for name in names])

    @contextmanager
    def without_held_out(self, progress: Progress) -> Iterator[KnowledgeBase]:
        """The knowledge base of the copy. Other commands wait until the block ends."""
        folder, stamp_file = self._home / "kb", self._home / "stamp"
        stored = sorted((f.name, *_stamp(f)) for f in self.kb.path.iterdir() if f.is_file())
        stamp = digest(self.fingerprint, stored, self.held_out)
        with store.locked(self._home):
            if text_or_nothing(stamp_file) != stamp:
                stamp_file.unlink(missing_ok=True)
                self._copy_files()
                self._mine_copy(folder, progress)
                write_atomic(stamp_file, stamp)
            self.clear()
            yield self._open(folder)

    def clear(self) -> None:
        """Remove whatever was generated in the places of the held-out files."""
        for file in self.held_out:
            (self.copy / file).unlink(missing_ok=True)

    def _copy_files(self) -> None:
        shutil.rmtree(self.copy.parent, ignore_errors=True)
        # The knowledge base and its pair files may quote the held-out tests.
        quoting = {self.kb.path, *(file for _, file in self.kb.imported())}
        hidden = quoting | {self.root / file for file in self.held_out}
        self.copy.mkdir(parents=True)
        copied = []
        with copy_project(self.root) as whole:
            for name, path in whole.contents():
                original, target = self.root / name, self.copy / name
                is_hidden = not hidden.isdisjoint((original, *original.parents[: name.count("/")]))
                if is_hidden or path.name == ".gitignore":
                    continue
                copied.append(original)
                if path.is_symlink():
                    goal = path.readlink()
                    if goal.is_relative_to(whole.root):
                        goal = Path(os.path.relpath(goal, path.parent))
                    target.symlink_to(goal)
                elif path.is_dir():
                    target.mkdir()
                else:
                    shutil.copy2(path, target)
        # A project that is ignored as a whole, by a repository around it, is read as a whole.
        ignored = set() if ignored_by_git([self.root]) else ignored_by_git(copied)
        _make_repository(self.copy, [relative_path(path, self.root) for path in sorted(ignored)])

    def _mine_copy(self, folder: Path, progress: Progress) -> None:
        """Build as the team's own knowledge base was built, from the files that are left."""

        def moved(path: Path) -> Path:
            is_inside = path.is_relative_to(self.root)
            return self.copy / path.relative_to(self.root) if is_inside else path

        old = self._manifest
        sources = (store.Source(moved(s.path), moved(s.root)) for s in old.sources)
        manifest = replace(
            old,
            sources=tuple(source for source in sources if source.path.exists()),
            excluded=tuple(replace(entry, path=moved(entry.path)) for entry in old.excluded),
            framework=tuple(filter(Path.exists, map(moved, old.framework))),
            program=tuple(map(moved, old.program)),
            seen={},
        )
        contents = store.Contents(folder, manifest)
        held = {(pair.step, pair.code) for pair in self._held_pairs}
        for pair, file in self.kb.imported():
            if (pair.step, pair.code) not in held:
                contents.add([replace(pair, root="")], source=str(moved(file)))
        # These tell the miner that pairs of the framework are wanted. It replaces them.
        contents.add(
            replace(pair, root=str(moved(Path(pair.root))))
            for pair in self.kb.pairs
            if pair.origin == "framework" and pair.root and (pair.step, pair.code) not in held
        )
        mine_again(contents, progress)
        shutil.rmtree(folder, ignore_errors=True)
        with store.locked(folder):
            store.write(contents, folder)

    @cached_property
    def _held_pairs(self) -> list[Pair]:
        files = {self.root / file for file in self.held_out}
        return [pair for pair in self.kb.pairs if Path(pair.root, pair.file) in files]

    def _open(self, folder: Path) -> KnowledgeBase:
        embedder = self.kb.embedder
        known = KnowledgeBase.open(folder, models=embedder.models)
        if has_seen(embedder.name, self._held_pairs):
            log.warning(
                "%s was tuned on held-out pairs, so its base model stands in.", embedder.name
            )
            embedder = open_embedder(base_of(embedder.name), self.kb.cache, models=embedder.models)
        # The team's own has the vectors already, and gives only those of the texts it is asked.
        known.embedder = embedder
        return known


def _make_repository(folder: Path, ignored: Sequence[str]) -> None:
    """Make a folder an empty git repository that ignores exactly these paths.

    A search for settings or a conftest.py stops at the top of a repository, and would otherwise
    climb into the project that holds the cache. What the team's git ignores reaches no prompt.
    """
    for name in ("objects", "refs"):
        (folder / ".git" / name).mkdir(parents=True)
    write_atomic(folder / ".git" / "HEAD", "ref: refs/heads/main\n")
    rules = (re.sub(r"([\\*?\[ ])", r"\\\1", path) for path in ignored)
    write_atomic(folder / ".git" / "info" / "exclude", "".join(f"/{rule}\n" for rule in rules))


def _root_of(kb: KnowledgeBase) -> Path:
    """The project of the tests, or a wider one if that also holds the program."""
    narrow = find_root(kb.test_paths)
    wide = find_root([*kb.test_paths, *kb.program])
    # A program that is installed elsewhere shares no more than a home folder with its tests.
    return narrow if Path.home().is_relative_to(wide) else wide


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
