"""Noticing that a suite marks its steps with a call that the miner does not know."""

import ast
import re
from collections import Counter, defaultdict

from stepsmith.kb.mining.labels import label_of
from stepsmith.kb.mining.markers import With
from stepsmith.kb.mining.outline import body_of
from stepsmith.pycode import Function, callee

# A capital and at least two more words, which a command, a query or a button's name rarely is.
_SENTENCE = re.compile(r"(?:\d+[.):] )?[A-Z][a-z]+(?: \S+){2,}")
_DOES_WORK = re.compile(r"(?i)assert|expect|skip|fail|raises|warns|patch")
# A marker comes among this many opening statements of a test.
_OPENING = 5
# It is named if at least this share of the tests without known markers use it.
_SHARE = 0.25


class UnknownMarkers:
    """Takes the tests that have no known marker, one by one."""

    def __init__(self) -> None:
        self._tests = 0
        self._users: Counter[str] = Counter()

    def see(self, test: Function) -> None:
        self._tests += 1
        body = body_of(test)
        places: dict[str, list[int]] = defaultdict(list)
        for place, statement in enumerate(body):
            name = _announcer(statement)
            # A marker has code under it, or code after it that is not itself again.
            following = [_announcer(other) for other in body[place + 1 : place + 2]]
            if name and (isinstance(statement, With) or following not in ([], [name])):
                places[name].append(place)
        self._users.update(n for n, found in places.items() if found[1:] and found[0] < _OPENING)

    def likeliest(self) -> str:
        """The name to give `--marker`, or ""."""
        for name, users in self._users.most_common(1):
            if users >= _SHARE * self._tests:
                return name
        return ""


def _announcer(statement: ast.stmt) -> str:
    """The function that a statement gives a sentence to, as a marker would."""
    call: ast.expr | None = None
    if isinstance(statement, With):
        call = statement.items[0].context_expr
    elif isinstance(statement, ast.Expr):
        call = statement.value.value if isinstance(statement.value, ast.Await) else statement.value
    if not isinstance(call, ast.Call) or _DOES_WORK.search(callee(call)):
        return ""
    labels = (
        label_of(argument) for argument in [*call.args[:2], *(k.value for k in call.keywords)]
    )
    label = next(filter(None, labels), None)
    return callee(call) if label and _SENTENCE.fullmatch(label.text) else ""
