"""Mining a suite, a framework or one text."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stepsmith.errors import InputError
from stepsmith.kb.mining.decorators import KeyFinder
from stepsmith.kb.mining.framework import framework_pairs
from stepsmith.kb.mining.generated import accepted_steps, find_tests
from stepsmith.kb.mining.markers import Markers
from stepsmith.kb.mining.module_needs import ModuleNeeds, relative
from stepsmith.kb.mining.needs import FunctionNeeds
from stepsmith.kb.mining.outline import Outline, Section, outlines
from stepsmith.kb.mining.shapes import FileShapes
from stepsmith.kb.mining.style import learn_style, suite_folder
from stepsmith.kb.mining.surroundings import Registry
from stepsmith.kb.symbols import Module, SourceTree, python_files, read_module
from stepsmith.kb.symbols.module import parse_module
from stepsmith.kb.symbols.paths import absolute, text_or_nothing
from stepsmith.marks import is_unresolved, read_ledgers
from stepsmith.records import Origin, Pair, Progress, Shape, no_progress

_UNREADABLE = (InputError, SyntaxError, RecursionError)


@dataclass(slots=True)
class Mined:
    pairs: list[Pair] = field(default_factory=list)
    shapes: list[Shape] = field(default_factory=list)
    """One for each function that has pairs."""
    skipped: list[tuple[str, str]] = field(default_factory=list)
    """Each file that could not be read, and why. Files are named as in `Pair.file`."""
    files: list[str] = field(default_factory=list)
    """The files that were read, with or without pairs."""
    drafts: int = 0
    """How many generated steps were left out, since no one has accepted them."""


@dataclass(frozen=True, kw_only=True, slots=True)
class MarkedStep:
    """A step as it stands in a file. Lines count from 1."""

    test: str
    text: str
    marker: str
    code: str
    marker_line: int
    first_line: int
    last_line: int
    """One less than `first_line` where the step has no body."""
    innermost: bool
    position: int
    slots: tuple[str, ...] = ()


def mine(
    root: Path,
    files: Sequence[Path] | None = None,
    *,
    markers: Sequence[str] = (),
    framework: Sequence[Path] = (),
    reviewed: bool = False,
    progress: Progress = no_progress,
) -> Mined:
    """The pairs in `files`, or in every Python file under `root`.

    A relative path in `files` is looked for under `root` first. A generated step counts once a
    person has accepted it, or with `reviewed`; either makes it a learned pair.
    """
    root = _existing(root)
    if not root.is_dir():
        root, files = root.parent, [root]
    paths = python_files(root) if files is None else _listed(root, files)
    miner = _Miner(root, paths, markers, framework, reviewed)
    mined = Mined()
    for done, path in enumerate(paths):
        progress("Mining tests", done, len(paths))
        try:
            found = list(miner.functions(path))
        except _UNREADABLE as error:
            mined.skipped.append((relative(path, root), _reason(error)))
            continue
        mined.files.append(relative(path, root))
        for pairs, shape in found:
            mined.pairs += pairs
            mined.shapes.append(shape)
    progress("Mining tests", len(paths), len(paths))
    mined.drafts = miner.drafts
    return mined


def mine_framework(paths: Sequence[Path]) -> Mined:
    """A pair for each public function that has a step decorator or a docstring."""
    tree = SourceTree([_existing(path) for path in paths])
    mined = Mined()
    owners = {path: source for source in tree.roots for path in python_files(source)}
    for path, source in owners.items():
        root = source if source.is_dir() else source.parent
        try:
            mined.pairs += framework_pairs(read_module(path, tree.name_of(path)), root)
            mined.files.append(relative(path, root))
        except _UNREADABLE as error:
            mined.skipped.append((relative(path, root), _reason(error)))
    return mined


def steps_of(source: str, markers: Sequence[str] = ()) -> list[MarkedStep]:
    """The steps in one file's text, empty ones too. Raises SyntaxError if it does not parse."""
    known = Markers(markers)
    module = parse_module(source, Path("test.py"), "test")
    return [
        MarkedStep(
            test=outline.name,
            text=marker.label.text,
            marker=marker.template,
            code=section.code(module),
            marker_line=marker.line,
            first_line=section.span(module)[0],
            last_line=section.span(module)[1],
            innermost=section.innermost,
            position=position,
            slots=marker.label.slots,
        )
        for outline in outlines(module, known, learn_style([module.source], known))
        for position, section in enumerate(outline.sections)
        for marker in section.markers
        if marker.label.text
    ]


class _Miner:
    def __init__(
        self,
        root: Path,
        paths: Sequence[Path],
        markers: Sequence[str],
        framework: Sequence[Path],
        reviewed: bool,
    ) -> None:
        suite = suite_folder(root)
        self.root = root
        self.named = markers
        self.markers = Markers(markers)
        self.reviewed = reviewed
        self.drafts = 0
        self.tree = SourceTree([suite, *framework])
        self.finder = KeyFinder(self.tree)
        self.registry = Registry(root)
        surveyed = dict.fromkeys([*python_files(suite), *paths])
        # Drafts show nothing of the team's habits.
        texts = (text for text in map(text_or_nothing, surveyed) if "# stepsmith: {" not in text)
        self.style = learn_style(texts, self.markers)

    def functions(self, path: Path) -> Iterator[tuple[list[Pair], Shape]]:
        # Not through the tree, which would keep every test's syntax in memory.
        module = read_module(path)
        outer = ModuleNeeds(module, self.tree, self.root)
        shapes = FileShapes(outer, self.registry)
        # Python keeps the last of two functions with one name, but both show how steps are done.
        taken: dict[str, int] = {}
        for outline, accepted in self._outlines(module):
            repeat = taken[outline.name] = taken.get(outline.name, 0) + 1
            outline.name += f"#{repeat}" if repeat > 1 else ""
            scope = FunctionNeeds(outline, outer, self.finder)
            if pairs := list(self._pairs(scope, relative(path, self.root), accepted)):
                yield pairs, shapes.of(scope)

    def _outlines(self, module: Module) -> list[tuple[Outline, dict[Section, str] | None]]:
        """Each function with steps. For a generated one, also the code of the steps that count."""
        found: dict[object, tuple[Outline, dict[Section, str] | None]] = {
            outline.node: (outline, None) for outline in outlines(module, self.markers, self.style)
        }
        ledgers = read_ledgers(module.source, module.path.name)
        for test in filter(None, find_tests(module, ledgers, self.named) if ledgers else ()):
            accepted = accepted_steps(test, module, reviewed=self.reviewed)
            self.drafts += len(test.steps) - len(accepted)
            found[test.outline.node] = test.outline, accepted
        return list(found.values())

    def _pairs(
        self, scope: FunctionNeeds, file: str, accepted: dict[Section, str] | None
    ) -> Iterator[Pair]:
        origin: Origin = "learned" if self.reviewed or accepted is not None else "mined"
        for position, section in enumerate(scope.outline.sections):
            markers = [marker for marker in section.markers if marker.label.has_words]
            if section.is_empty or not markers:
                continue
            code = section.code(scope.module) if accepted is None else accepted.get(section, "")
            if not code or is_unresolved(code):
                continue
            needs = scope.of_section(section)
            # In a generated test, a marker that another follows is a step that lost its code.
            markers = markers if accepted is None else markers[-1:]
            for marker in markers:
                yield Pair(
                    step=marker.label.text,
                    code=code,
                    origin=origin,
                    root=str(self.root),
                    file=file,
                    test=scope.outline.name,
                    position=position,
                    marker=marker.template,
                    slots=marker.label.slots,
                    innermost=section.innermost,
                    enclosing=tuple(header.text for header in section.enclosing),
                    needs=needs,
                )


def _existing(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    return absolute(path)


def _listed(root: Path, files: Sequence[Path]) -> list[Path]:
    paths = {absolute(root / file if (root / file).exists() else file) for file in files}
    return sorted(paths, key=Path.as_posix)


def _reason(error: Exception) -> str:
    if isinstance(error, SyntaxError):
        where = f"line {error.lineno}: " if error.lineno else ""
        return f"{where}{error.msg} (read as Python {sys.version_info[0]}.{sys.version_info[1]})"
    return "nested too deeply" if isinstance(error, RecursionError) else str(error)
