"""The team's tests that are most like a procedure, each with all that makes it run."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from stepsmith.codebase.definitions import Definition, SourceFile
from stepsmith.codebase.library import Library, identifiers
from stepsmith.codebase.word_index import stems
from stepsmith.errors import InputError

_CANDIDATES = 40
# A test in the new one's folder reaches the same fixtures, and tends to drive the same interface.
_SAME_FOLDER = 1.25
# Each further test from one file teaches less than the one before it.
_SAME_FILE = 0.8
_ACTS_UNNAMED = re.compile(r"(?i)pytestmark|pytest_\w+|(setup|teardown)_?(module|function)?")


def similar_tests(library: Library, english: str, path: Path) -> list[Definition]:
    """Best first. If no test shares a word with the procedure, the nearest show the style."""
    merits = {
        test: score * (_SAME_FOLDER if test.file.path.parent == path.parent else 1)
        for test, score in library.search("tests", english, _CANDIDATES)
    }
    seen: Counter[SourceFile] = Counter()
    for test in sorted(merits, key=merits.__getitem__, reverse=True):
        merits[test] *= _SAME_FILE ** seen[test.file]
        seen[test.file] += 1
    ranked = sorted(merits, key=merits.__getitem__, reverse=True)
    nearest = sorted(library.tests, key=lambda test: test.file.path.parent != path.parent)
    return ranked or nearest[:_CANDIDATES]


def named_tests(library: Library, like: str) -> list[Definition]:
    """The tests that `--like` names: TEST, FILE or FILE::TEST."""
    file, _, name = like.replace("\\", "/").partition("::")
    if not file.endswith(".py"):
        file, name = "", like
    if file and Path(file).is_file():
        library.add(Path(file).resolve(), "tests", Path(file).resolve().parent)
    found = [
        test
        for test in library.tests
        if test.file.path == Path(file).resolve()
        or test.file.path.as_posix().endswith(f"/{file}" if file else "")
        if name.replace("::", ".") in ("", test.name, test.qualified_name)
    ]
    if not found:
        raise InputError(
            f"--like {like}: there is no such test. Name a test file, a test of the knowledge "
            "base, or both as FILE::TEST."
        )
    if len(files := sorted({library.shown(test.file.path) for test in found})) > 1:
        raise InputError(f"--like {like} fits {files[0]} and {files[1]}. Write FILE::TEST.")
    return found


def with_context(library: Library, test: Definition) -> list[Definition]:
    """A test with its class, its set-up, and the helpers and constants of its file that it uses."""
    file = test.file
    classes = list(_lineage(test.owner)) if test.owner else []
    others = [
        definition
        for definition in file.definitions
        if (definition.owner is None or definition.owner in classes)
        if definition.name and definition not in library.test_set
    ]
    chosen = [*classes, test, *(d for d in others if _runs_unnamed(d, file))]
    for definition in chosen:
        used = set(identifiers([definition.text]))
        reached = [d for d in others if d.name in used and d not in chosen]
        chosen += reached
        # A class that the test uses as a helper comes with its members.
        chosen += [m for d in reached for m in file.members(d) if m not in library.test_set]
    return list(dict.fromkeys(chosen))


def _lineage(cls: Definition) -> Iterator[Definition]:
    """A class, and its bases in the same file."""
    yield cls
    bases = identifiers([cls.text.partition("):")[0].partition("(")[2]])
    for other in cls.file.members(None):
        if other.kind == "class" and other.name in bases and other.first < cls.first:
            yield from _lineage(other)


def _runs_unnamed(definition: Definition, file: SourceFile) -> bool:
    """Whether the runner or a base class calls it, as with `setUp` and autouse fixtures."""
    if definition.is_fixture:
        return "autouse" in definition.decorators
    if definition.owner:
        return not re.search(rf"\b(?:self|cls)\.{definition.name}\b", file.source)
    return bool(_ACTS_UNNAMED.fullmatch(definition.name))


def companions(library: Library, path: Path, texts: Sequence[str]) -> list[SourceFile]:
    """Files beside the new test that share its name, as `cart.py` does with `cart_test.py`, or
    that the procedure names. Such a file is often what the test drives."""
    own = f" {' '.join(stems(path.stem))} "
    found = [
        file
        for file in library.files.values()
        # A script may well define a `test_connection`. Only its file's name makes that a test.
        if not ("test" in file.path.stem and file in library.test_files)
        if file.path.name != "conftest.py" and file.path != path
        if file.path.parent == path.parent
        if (name := " ".join(stems(file.path.stem))) and f" {name} " in own
    ]
    found.sort(key=lambda file: (file.path.stem not in path.stem, -len(file.path.stem)))
    named = set(re.findall(r"[\w-]+\.py\b", " ".join(texts)))
    return [*found[:1], *(f for f in library.files.values() if f.path.name in named)]
