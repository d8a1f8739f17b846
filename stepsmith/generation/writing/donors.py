"""Choosing the test whose shape a new test takes."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from stepsmith.errors import InputError
from stepsmith.generation.planning.outline import Outline
from stepsmith.generation.reuse.ranking.candidates import affinity_of
from stepsmith.generation.reuse.ranking.catalogue import Catalogue
from stepsmith.generation.writing.borrowing import Habits, fixtures_of, own_set_up
from stepsmith.generation.writing.docstrings import usual_docstring
from stepsmith.generation.writing.frame import Frame, frame_of
from stepsmith.kb.mining import mine
from stepsmith.kb.symbols import SourceTree
from stepsmith.records import Pair, Shape

# Functions with steps that only run when a test calls them.
_HELPER_DECORATOR = re.compile(r"(?i)[\w.]*(step|outline|fixture|given|when|then|contextmanager)\b")
_SMALL_SUITE = 10
_MOST_TRIED = 20


class Donors:
    def __init__(self, catalogue: Catalogue, shapes: dict[tuple[str, str, str], Shape]) -> None:
        self.catalogue = catalogue
        self.shapes = shapes

    def most_like(self, outline: Outline) -> Frame:
        if not self._tests or not outline.tasks:
            plain = Shape(docstring=usual_docstring(self.shapes.values()))
            return frame_of(plain, self.catalogue.pairs, self._markers, lambda code: True)
        affinity = affinity_of(outline, self.catalogue)
        numbers = list(self._tests)
        merit = (affinity.tests + 0.2 * affinity.titles)[numbers]
        in_order = [numbers[place] for place in np.argsort(-merit, kind="stable")]
        # An action in a base class cannot be left out, so another donor is better.
        usable = (
            n for n in in_order[:_MOST_TRIED] if not self._habits.unusual_actions(self._tests[n])
        )
        number = next(usable, in_order[0])
        pairs = self.catalogue.tests[number]
        borrowed = self._habits.borrow(self._tests[number], pairs)
        frame = self._frame(borrowed.shape, pairs, self._is_custom)
        return replace(frame, left_out=borrowed.left_out, donor_steps=tuple(pairs))

    def _frame(
        self, donor: Shape, pairs: Sequence[Pair], is_custom: Callable[[str], bool]
    ) -> Frame:
        frame = frame_of(donor, pairs, self._markers, is_custom)
        fixtures = (name for name in fixtures_of(frame.shape) if name != "self")
        return replace(
            frame,
            set_up=own_set_up(frame.shape, self._habits.inherited(donor)),
            borrowed=(
                *self._habits.unusual_actions(donor),
                *map("the fixture {}".format, fixtures),
            ),
        )

    @cached_property
    def _habits(self) -> Habits:
        kb = self.catalogue.kb
        tree = SourceTree([*kb.roots, *kb.framework])
        return Habits(list(self._tests.values()), self.catalogue.pairs, tree)

    def named(self, like: str) -> Frame:
        """`like` is a test's name, its file, or both as `file::name`. Its set-up is kept whole."""
        file, _, name = like.replace("\\", "/").partition("::")
        if not file.endswith(".py"):
            file, name = "", like
        name = name.replace("::", ".")
        shapes: Sequence[Shape] = list(self.shapes.values())
        pairs: Sequence[Pair] = self.catalogue.pairs
        found = [s for s in shapes if _is_in(s, file)]
        if not found and file and Path(file).is_file():
            mined = mine(Path(file), markers=self.catalogue.kb.markers)
            found, pairs = mined.shapes, mined.pairs
        found = [s for s in found if not name or name in (s.test, s.test.rpartition(".")[2])]
        if not found:
            raise InputError(
                f"--like {like}: there is no such test with marked steps. Name a test file, a test "
                "of the knowledge base, or both as FILE::TEST."
            )
        if len(files := sorted({shape.file for shape in found})) > 1:
            raise InputError(f"--like {like} fits {files[0]} and {files[1]}. Write FILE::TEST.")
        shape = max(found, key=_rank)
        own = [p for p in pairs if (p.root, p.file, p.test) == (shape.root, shape.file, shape.test)]
        return self._frame(shape, own, lambda code: True)

    @cached_property
    def _tests(self) -> dict[int, Shape]:
        """The shapes of real tests, by their number in the catalogue."""
        found = {
            number: shape
            for number, (first, *_) in enumerate(self.catalogue.tests)
            if (shape := self.shapes.get((first.root, first.file, first.test)))
        }
        ranks = Counter(map(_rank, found.values()))
        # A few functions that happen to be called test_* do not outweigh a suite of decorated ones.
        lowest = 2 if ranks[2] >= ranks[1] else 1
        return {number: shape for number, shape in found.items() if _rank(shape) >= lowest}

    @cached_property
    def _markers(self) -> Counter[str]:
        return Counter(pair.marker for pair in self.catalogue.pairs)

    @cached_property
    def _openings(self) -> Counter[str]:
        shapes = self._tests.values()
        return Counter(code for shape in shapes for code in {*shape.preamble, *shape.footer})

    def _is_custom(self, code: str) -> bool:
        """Whether a statement around the steps is the suite's custom, and not one test's own."""
        return len(self._tests) < _SMALL_SUITE or self._openings[code] >= max(
            2, len(self._tests) / 50
        )


def _is_in(shape: Shape, file: str) -> bool:
    path = Path(shape.root, shape.file)
    return not file or path == Path(file).resolve() or f"/{shape.file}".endswith(f"/{file}")


def _rank(shape: Shape) -> int:
    """2 for a test by its name, 1 for one that a decorator makes a test, 0 for a helper."""
    if any(_HELPER_DECORATOR.match(decorator) for decorator in shape.decorators):
        return 0
    if "<locals>" in shape.test or ("." in shape.test and not shape.class_header):
        return 0
    if "aetest.test" in shape.decorators:
        return 2
    if shape.test.rpartition(".")[2].lower().startswith("test") and not _takes_self(shape):
        return 2
    required = [p for p in shape.parameters if "=" not in p and p != "self" and p[0] not in "*/"]
    return int(bool(shape.decorators) and not required and not shape.class_header)


def _takes_self(shape: Shape) -> bool:
    """A plain function with `self` belongs to a runner that finds tests by their decorator."""
    return not shape.class_header and shape.parameters[:1] == ("self",)
