"""What a model assumed stands above its test as comments, so that it outlasts the run."""

import re
import textwrap
from collections.abc import Sequence

from stepsmith import pycode
from stepsmith.generation.writing.body import comment
from stepsmith.kb.symbols import Module
from stepsmith.review.splicing import inserting, splice

_OPENING, _GOING_ON = "Assumed: ", "  "
_ASSUMPTION = re.compile(rf"# {_OPENING}(.*(?:\n# {_GOING_ON}.*)*)")
_WIDTH = 86


def assumptions_of(module: Module, test: pycode.Function) -> tuple[str, ...]:
    top = end = pycode.first_line(test) - 1
    while top and module.lines[top - 1].lstrip().startswith("#"):
        top -= 1
    comments = "\n".join(line.strip() for line in module.lines[top:end])
    return tuple(
        " ".join(text.replace("\n#", "").split()) for text in _ASSUMPTION.findall(comments)
    )


def with_assumptions(module: Module, test: pycode.Function, texts: Sequence[str]) -> str:
    """The file's text with those that the test does not list yet."""
    margin = pycode.margin_of(module.lines[test.lineno - 1])
    listed = assumptions_of(module, test)
    wrapper = textwrap.TextWrapper(
        _WIDTH - len(margin), _OPENING, _GOING_ON, break_long_words=False, break_on_hyphens=False
    )
    new = [text for text in dict.fromkeys(" ".join(t.split()) for t in texts) if text not in listed]
    lines = "".join(f"{pycode.indent(comment(wrapper.fill(text)), margin)}\n" for text in new)
    return splice(module.source, [inserting((pycode.first_line(test), 0), lines)])
