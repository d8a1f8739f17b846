"""Choosing the code that one procedure's brief quotes, within its budget."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

from stepsmith.codebase.definitions import Definition, SourceFile
from stepsmith.codebase.library import Library, Shelf, identifiers
from stepsmith.codebase.quotation import Quotation, tokens_in
from stepsmith.codebase.word_index import stems
from stepsmith.generation.brief.examples import companions, similar_tests, with_context
from stepsmith.kb.symbols import SourceTree

# The share of the budget that may be used up by the end of each section. What one section leaves
# goes to the next.
_EXAMPLES, _FIXTURES, _HELPERS = 0.36, 0.5, 0.66
# A file that the test drives comes before all of those.
_COMPANION = 0.45
# An API that fits into this share of the budget is shown in full, and is the same in every brief.
_SMALL_API = 0.45
_MOST_EXAMPLES = 4
# Longer definitions than these, in tokens, are shown in outline.
_LONGEST_HELPER, _LONGEST_CONTEXT, _LONGEST_PART = 200, 450, 800
_HITS_A_QUERY = 6
# A name that is only in an annotation or a comment says little about what a test needs.
_CALLED = re.compile(r"(?<=\.)\w+|\b\w+(?=[(.])")
_CODE_WORD = re.compile(r"\b[A-Za-z]\w*(?:_|[a-z][A-Z])\w*")


@dataclass(frozen=True)
class Selection:
    sections: dict[str, Quotation]
    """By their headings, in the order in which they are shown."""
    examples: Sequence[Definition]
    other_fixtures: Sequence[str]
    """The names of those that the test can ask for and that are not quoted."""


class Selector:
    def __init__(
        self, library: Library, tree: SourceTree, budget: int, *, examples: bool, api: bool
    ) -> None:
        self.library = library
        self.tree = tree
        self.budget = budget
        self.shows_examples = examples
        self.shows_api = api

    @cached_property
    def shared(self) -> Quotation:
        """The whole framework where it is small: its source, or else its outline."""
        library, room = self.library, self.budget * _SMALL_API
        files = [file for file in library.files.values() if file.role == "framework"]
        files = [file for file in files if file not in library.test_files and self.shows_api]
        public = [
            definition
            for file in files
            for definition in file.definitions
            if definition.name and not re.match(r"_(?!_init__)", definition.name)
        ]
        # No outline is shorter than its header line, which saves outlining a large framework.
        if sum(tokens_in(d.file.lines[d.header]) for d in public) < room:
            whole, outlined = Quotation(library), Quotation(library)
            if all(whole.add_file(file, room) for file in files):
                return whole
            if outlined.add(public, room, longest=60):
                return outlined
        return Quotation(library)

    def select(
        self,
        title: str,
        steps: Sequence[str],
        path: Path,
        room: int,
        preferred: Sequence[Definition] = (),
    ) -> Selection:
        """`room` is the tokens that are left once the procedure itself has been told."""
        library = self.library
        english = " ".join([title, title, path.stem, path.stem, *steps])
        room -= self.shared.tokens
        beside = Quotation(library, [self.shared])
        for file in companions(library, path, [title, *steps]):
            if not beside.add_file(file, room * _COMPANION):
                for definition in file.definitions:
                    beside.add([definition], room * _COMPANION)
        room -= beside.tokens
        made: list[Quotation] = []

        def section() -> Quotation:
            made.append(Quotation(library, [self.shared, beside, *made]))
            return made[-1]

        def limit(share: float) -> float:
            return room * share - sum(quotation.tokens for quotation in made[:-1])

        tests = section()
        candidates = [*preferred, *similar_tests(library, english, path)]
        examples = self._examples(tests, candidates if self.shows_examples else preferred, room)
        used = Counter(name for text in tests.texts.values() for name in identifiers([text]))

        fixtures = section()
        offered = self._offered(path, examples)
        self._fixtures(fixtures, offered, used, english, limit(_FIXTURES))
        texts = [*tests.texts.values(), *fixtures.texts.values()]
        called = Counter(name for text in texts for name in dict.fromkeys(_CALLED.findall(text)))

        helpers = section()
        for helper in self._helpers(called, english, steps) if self.shows_api else ():
            helpers.add([helper], limit(_HELPERS), longest=_LONGEST_HELPER)
        program = section()
        for part in self._program(called, english, steps, path) if self.shows_api else ():
            # What a small class does lies in its methods, whichever of them the words point to.
            family = [part.owner or part, *part.file.members(part.owner or part)]
            is_small = sum(tokens_in(member.text) for member in family) <= _LONGEST_PART
            if not (is_small and program.add(family, limit(1))):
                program.add([part], limit(1), longest=_LONGEST_PART)
        sections = {
            "The program under test": program,
            "Helpers": helpers,
            "Fixtures that the test can ask for": fixtures,
            "The team's most similar tests": tests,
            "Beside the new test": beside,
        }
        others = [name for name, d in offered.items() if not (d and made[-1].shows(d))]
        return Selection(sections, examples, others)

    def _examples(
        self, quotation: Quotation, candidates: Sequence[Definition], room: int
    ) -> list[Definition]:
        chosen: list[Definition] = []
        for test in list(dict.fromkeys(candidates))[: 3 * _MOST_EXAMPLES]:
            context = with_context(self.library, test)
            # The best example is worth more room than the others together.
            share = _EXAMPLES if chosen else _FIXTURES
            longest = max(_LONGEST_CONTEXT, tokens_in(test.text))
            if quotation.add(context, room * share, longest=longest, with_imports=True):
                chosen.append(test)
            if len(chosen) == _MOST_EXAMPLES:
                break
        return chosen

    def _offered(self, path: Path, examples: Sequence[Definition]) -> dict[str, Definition | None]:
        """The fixtures that a test at `path` gets. Outside the suite, it borrows its example's."""
        symbols = self.tree.fixtures(path)
        if examples and not self.library.is_in_suite(path):
            symbols = self.tree.fixtures(examples[0].file.path) | symbols
        return {
            name: next(
                (d for d in self.library.named(symbol.name) if d.file.path == symbol.module.path),
                None,
            )
            for name, symbol in symbols.items()
        }

    def _fixtures(
        self,
        quotation: Quotation,
        offered: dict[str, Definition | None],
        used: Counter[str],
        english: str,
        room: float,
    ) -> None:
        known = {name: definition for name, definition in offered.items() if definition}
        pointed = [d for d, _ in self.library.search("helpers", english, 60)]
        wanted = [known[name] for name, _ in used.most_common() if name in known]
        wanted += [d for d in pointed if d in known.values()][:_HITS_A_QUERY]
        wanted += [d for d in known.values() if "autouse" in d.decorators]
        for fixture in wanted:
            parameters = identifiers([fixture.text.partition("):")[0].partition(") ->")[0]])
            wanted += [known[n] for n in parameters if n in known and known[n] not in wanted]
        for fixture in (*wanted, *known.values()):
            quotation.add([fixture], room, longest=_LONGEST_CONTEXT)

    def _helpers(self, used: Counter[str], english: str, steps: Sequence[str]) -> list[Definition]:
        def can_be_used(definition: Definition) -> bool:
            return self.library.can_be_imported(definition.file) and not definition.is_fixture

        called = [d for d in self._named(used, "helpers") if can_be_used(d)]
        pointed = [d for d in self._pointed_to("helpers", english, steps) if can_be_used(d)]
        return _in_turn(pointed, called)

    def _program(
        self, used: Counter[str], english: str, steps: Sequence[str], path: Path
    ) -> list[Definition]:
        spelled = self._named(Counter(_CODE_WORD.findall(english)), "program")
        pointed = self._pointed_to("program", english, steps)
        likely = _in_turn(self._mirrored(english, path), pointed)
        return list(dict.fromkeys([*spelled, *likely, *self._named(used, "program")]))

    def _mirrored(self, english: str, path: Path) -> list[Definition]:
        """The best parts of the program's file whose path is most like the new test's."""
        own, name = set(stems(" ".join(path.parts[-3:]))), set(stems(path.stem))
        hits = [definition for definition, _ in self.library.search("program", english, 300)]

        def likeness(file: SourceFile) -> int:
            shared = own.intersection(stems(" ".join(file.path.with_suffix("").parts[-3:])))
            return len(shared) if name.intersection(stems(file.path.stem)) else 0

        best = max(dict.fromkeys(hit.file for hit in hits), key=likeness, default=None)
        return (
            [hit for hit in hits if hit.file is best][:_HITS_A_QUERY]
            if best and likeness(best)
            else []
        )

    def _named(self, names: Counter[str], shelf: Shelf) -> list[Definition]:
        """The definitions of some names, the most used first. A common name points to nothing."""
        found: list[Definition] = []
        for name, _ in names.most_common():
            namesakes = [d for d in self.library.named(name) if self.library.shelf_of(d) == shelf]
            if len(namesakes) <= 2 and len(name) > 3:
                # A class's header alone tells nothing that its use does not.
                found += (d for d in namesakes if d.kind != "class" or d.end > d.header + 1)
        return found

    def _pointed_to(self, shelf: Shelf, english: str, steps: Sequence[str]) -> list[Definition]:
        """What suits the whole procedure, in turn with what suits both it and one of its steps."""
        overall = dict(self.library.search(shelf, english, 300))
        best = max(overall.values(), default=1)
        rows = []
        for step in steps:
            hits = self.library.search(shelf, step, 30)
            merits = {d: score / hits[0][1] + 1.5 * overall.get(d, 0) / best for d, score in hits}
            rows.append(sorted(merits, key=merits.__getitem__, reverse=True)[:2])
        return _in_turn(list(overall)[: 3 * _HITS_A_QUERY], _in_turn(*rows))


def _in_turn(*lists: Iterable[Definition]) -> list[Definition]:
    """The first of each list, then the second of each, and so on."""
    return list(dict.fromkeys(item for row in zip_longest(*lists) for item in row if item))
