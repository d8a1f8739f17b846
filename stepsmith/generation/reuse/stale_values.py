"""Whether a verification looks at the right reading.

`assert resp.status == 404` passes every other check when `resp` is the answer to an earlier
request, or to another service.
"""

from collections.abc import Iterator
from functools import cached_property

from stepsmith import pycode
from stepsmith.english import wording
from stepsmith.english.vocabulary import FILLERS, RELATIONS
from stepsmith.generation.planning.outline import Situation
from stepsmith.generation.reuse.ranking.catalogue import Catalogue
from stepsmith.records import Pair

_IDLE = wording.pieces(" ".join(FILLERS | RELATIONS))


class StaleValues:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue

    def problems(self, situation: Situation, code: str, source: Pair | None) -> Iterator[str]:
        """`source` is the pair that the code was copied from."""
        task = situation.task
        if not (task.verifies or wording.read(task.text).verifies):
            return
        for name in pycode.names(code).free:
            made = [
                place
                for place, (_, draft) in enumerate(situation.earlier)
                if name in pycode.names(draft.code).bound
            ]
            if not made and not wording.read(task.text).values:
                yield from _replaced_constant(name, situation)
            if not made or name not in self._perishable:
                continue
            (text, draft), *since = situation.earlier[made[-1] :]
            action = next((later for later, _ in since if not wording.read(later).verifies), "")
            if action and not _asks_anew(code, name, situation):
                yield f'`{name}` was read before "{action}", and may be out of date'
            elif source and (known := self._maker(source, name)):
                meant = wording.pieces(f"{known.step} {known.code}") & wording.pieces(task.text)
                meant &= wording.pieces(" ".join(wording.read(task.text).words))
                if meant - _IDLE - wording.pieces(f"{text} {draft.code} {code}"):
                    yield f'`{name}` comes from "{text}" here, and from "{known.step}" elsewhere'

    def _maker(self, source: Pair, name: str) -> Pair | None:
        """The step of a pair's own test that last bound a name."""
        if (index := self.catalogue.index_of.get(id(source))) is None:
            return None
        earlier = self.catalogue.pairs[
            self.catalogue.test_starts[self.catalogue.test_of[index]] : index
        ]
        return next((p for p in reversed(earlier) if name in pycode.names(p.code).bound), None)

    @cached_property
    def _perishable(self) -> frozenset[str]:
        """Variables that the team only ever verifies, and only straight after binding them."""
        bound: set[str] = set()
        lasting: set[str] = set()
        for test in self.catalogue.tests:
            fresh: set[str] = set()
            old: set[str] = set()
            for pair in test:
                used = pycode.names(pair.code)
                if wording.read(pair.step).verifies:
                    lasting |= old.intersection(used.free)
                else:
                    lasting.update(used.free)
                    fresh, old = set(), old | fresh
                fresh.update(used.bound)
                old -= fresh
                bound.update(used.bound)
        return frozenset(bound - lasting)


def _replaced_constant(name: str, situation: Situation) -> Iterator[str]:
    """`size = 3` fed both "Insert 3 rows" and their count, and this test inserted 5."""
    for text, draft in situation.earlier:
        if draft.status == "adapted" and draft.examples:
            known = draft.examples[0]
            is_constant = any(
                n.name == name and n.kind in ("setup", "definition") for n in known.needs
            )
            was_read = name in pycode.names(known.code).free
            if is_constant and was_read and name not in pycode.names(draft.code).free:
                yield f'`{name}` still has the known test\'s value, and not that of "{text}"'


def _asks_anew(code: str, name: str, situation: Situation) -> bool:
    """Whether the code holds the old reading against a new one: `db.count() > before`."""
    for node in pycode.walk(code):
        root, *rest = pycode.dotted_name(node).split(".")
        need = situation.scope.needs.get(root)
        is_object = root in situation.scope.variables or (
            need and need.kind in ("fixture", "setup")
        )
        if root != name and (len(rest) > 1 if root == "self" else is_object and rest):
            return True
    return False
