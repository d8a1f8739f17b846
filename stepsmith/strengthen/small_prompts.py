"""What a small local model is asked: to go on with a test that is already begun.

Given instructions, such a model tests the wrong function, or copies their example. Given a list of
gaps, it aims at none. So each test is begun for it, with one aim as its docstring.
"""

import re
from collections.abc import Sequence
from types import MappingProxyType

from stepsmith.llm import Reply, Request
from stepsmith.strengthen.assertions import one_check_each
from stepsmith.strengthen.candidates import Candidate
from stepsmith.strengthen.gaps import Gap
from stepsmith.strengthen.prompts import Prompter
from stepsmith.strengthen.slices import Slice

_FIRST_TOKENS, _GAP_TOKENS = 128, 96
_TESTS_SHOWN = 2
_HEADING = "## The tests\n```python\n"
# The fourth space is left out, because tokenizers join it to the word that follows.
_NEXT_LINE = "\n   "
_AIMS = {
    "line": "This input reaches {}.",
    "boundary": "In this case, {}.",
    "mutant": "This fails if {}.",
}


class SmallPrompter(Prompter):
    brief_tokens = 1600
    most_gaps = 3
    tries = MappingProxyType({"line": 3, "mutant": 0})
    can_converse = False

    def generator(self, piece: Slice, sample: int) -> Request:
        aim = "Usual cases, edge cases and invalid input."
        return self._begun(piece, [], aim, _FIRST_TOKENS, sample)

    def enhancer(
        self,
        piece: Slice,
        gaps: Sequence[Gap],
        kept: Sequence[Candidate],
        failing: Sequence[Candidate],
        sample: int,
    ) -> list[Request]:
        """Tests that fail are not shown, since this model would write them again."""
        aims = (_AIMS[gap.kind].format(gap.text) for gap in gaps)
        return [self._begun(piece, kept[:_TESTS_SHOWN], aim, _GAP_TOKENS, sample) for aim in aims]

    def code_of(self, request: Request, reply: Reply) -> str:
        # Even where it parses, a line that was cut off may say something else.
        written = reply.text if reply.finish == "stop" else reply.text.rpartition("\n")[0]
        name = re.findall(r"(?m)^def test\w*\(\):$", request.prefix)[-1]
        return one_check_each(f"{name}{_NEXT_LINE}{written}")

    def _begun(
        self, piece: Slice, shown: Sequence[Candidate], aim: str, tokens: int, sample: int
    ) -> Request:
        entry = piece.entry
        name = entry.owner.name if entry.owner else entry.node.name
        title = re.sub(r"[._]+", "_", f"test_{entry.name}").rstrip("_").lower()
        if piece.routine is not entry:
            aim = f"{name} calls {piece.routine.name}. {aim}"
        parts = [
            f"import pytest\n{self._subject.import_of(name)}",
            *(test.code for test in shown),
            f'def {title}():\n    """{aim}"""{_NEXT_LINE}',
        ]
        return Request(
            prefix=self._brief(piece).text + _HEADING + "\n\n\n".join(parts),
            stop=("```", "\n\n\n", "\ndef ", "\nclass ", "\n@"),
            max_tokens=tokens,
            **self._sampling(sample),
        )
