"""Which way a test will go through a function, told from their syntax trees. Nothing is run.

A test's literal arguments decide the simple conditions, and the others get fixed odds.
"""

import ast
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from stepsmith import pycode
from stepsmith.checks.assertions import expects_exception
from stepsmith.pycode import Function, last_name
from stepsmith.strengthen.candidates import Candidate
from stepsmith.strengthen.gaps import enters
from stepsmith.strengthen.goals import Goal
from stepsmith.strengthen.slices import Routine, Slice
from stepsmith.strengthen.subject import Subject

Values = dict[str, Any]

_DEEPEST = 4
_MOST_TURNS, _USUAL_TURNS = 8, 2
_GUARD_HOLDS = 0.35
_LOOP_RUNS = 0.85
_HANDLER_RUNS = 0.1
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Is: operator.is_},
    **{ast.IsNot: operator.is_not, ast.Lt: operator.lt, ast.LtE: operator.le},
    **{ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Add: operator.add, ast.Sub: operator.sub},
    **{ast.In: lambda a, b: a in b, ast.NotIn: lambda a, b: a not in b},
}
_BUILTINS: Values = {
    thing.__name__: thing
    for thing in (len, abs, bool, int, float, str, bytes, list, tuple, dict, set, isinstance, type)
}
_CALLABLE = frozenset(_BUILTINS) - {"bytes"}  # bytes(n) would take n bytes of memory.
_TEXT_METHODS = frozenset(
    "strip lstrip rstrip lower upper split startswith endswith count isdigit isdecimal isalpha "
    "isalnum".split()
)


def _value(node: ast.expr, known: Values) -> Any:
    """Raises for whatever is not plain data under a plain operation."""
    match node:
        case ast.Name(name):
            return known[name]
        case ast.Tuple(items) | ast.List(items):
            kind = tuple if isinstance(node, ast.Tuple) else list
            return kind(_value(item, known) for item in items)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return _OPERATORS[type(op)](_value(left, known), _value(right, known))
        case ast.Subscript(whole, index):
            return _value(whole, known)[_value(index, known)]
        case ast.Slice(low, high, None):
            return slice(low and _value(low, known), high and _value(high, known))
        case ast.Call(ast.Name(name), args, []) if name in _CALLABLE:
            return _BUILTINS[name](*(_value(arg, known) for arg in args))
        case ast.Call(ast.Attribute(text, method), args, []) if method in _TEXT_METHODS:
            return getattr(str, method)(*(_value(part, known) for part in (text, *args)))
    return ast.literal_eval(node)


def _bind(known: Values, name: str, node: ast.expr, source: Values) -> None:
    try:
        known[name] = _value(node, source)
    except Exception:
        known.pop(name, None)


def _chance(test: ast.expr, known: Values) -> float:
    match test:
        case ast.UnaryOp(ast.Not(), inner) if (chance := _chance(inner, known)) in (0, 1):
            return 1 - chance
        case ast.Compare(left, [first, second], [middle, right]):
            halves = ast.Compare(left, [first], [middle]), ast.Compare(middle, [second], [right])
            return _chance(ast.BoolOp(ast.And(), list(halves)), known)
        case ast.BoolOp(op, values):
            chances = [_chance(value, known) for value in values]
            deciding = float(isinstance(op, ast.Or))
            if deciding in chances:
                return deciding
            return 1 - deciding if set(chances) == {1 - deciding} else _GUARD_HOLDS
    try:
        return float(bool(_value(test, known)))
    except Exception:
        return _GUARD_HOLDS


class _Walk:
    def __init__(self, subject: Subject, test: Candidate) -> None:
        self.routines = list(subject.routines)
        self.globals = _BUILTINS | subject.constants
        for node in pycode.parse_source("\n".join(test.helpers)).body:
            match node:
                case ast.Assign([ast.Name(name)], value):
                    _bind(self.globals, name, value, self.globals)
                case ast.FunctionDef():
                    self.routines.append(Routine(node, None))
        self._raise_runs = 0.5 if any(map(expects_exception, ast.walk(test.test))) else 0.01
        self.runs: dict[ast.AST, float] = defaultdict(float)
        self.jumps: dict[tuple[ast.AST, bool], float] = defaultdict(float)
        self.called: set[Routine] = set()
        self._stack: list[Routine] = []

    def block(self, body: Sequence[ast.stmt], known: Values, chance: float) -> float:
        """The chance of coming out at its end."""
        for node in body:
            self.runs[node] = _either(self.runs[node], chance)
            chance = self._statement(node, known, chance) if chance else 0
        return chance

    def _statement(self, node: ast.stmt, known: Values, chance: float) -> float:
        parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        for part in (*parts, *getattr(node, "items", ())):
            for call in ast.walk(part):
                if isinstance(call, ast.Call):
                    self._call(call, known, chance)
        match node:
            case ast.Return() | ast.Raise() | ast.Break() | ast.Continue():
                return 0
            case ast.Assign([ast.Name(name)], value):
                _bind(known, name, value, known)
                return chance
            case ast.If(test, body, orelse):
                holds = _chance(test, known)
                if holds not in (0, 1) and isinstance(body[-1], ast.Raise):
                    holds = self._raise_runs
                self._fork(node, chance * holds, chance * (1 - holds))
                if holds in (0, 1):
                    return self.block(body if holds else orelse, known, chance)
                chance = self.block(body, dict(known), chance * holds) + self.block(
                    orelse, dict(known), chance * (1 - holds)
                )
            case ast.For(_, test, body) | ast.While(test, body):
                holds = _chance(test, known)
                holds = holds if holds in (0, 1) else _LOOP_RUNS
                self._fork(node, chance * holds, chance * _LOOP_RUNS)
                for turn in _turns(node, known):
                    self.block(body, turn, chance * holds)
            case ast.Try(body, handlers, orelse, final):
                after = self.block([*body, *orelse], known, chance) * (1 - _HANDLER_RUNS / 2)
                for handler in handlers:
                    self.runs[handler] = _either(self.runs[handler], chance * _HANDLER_RUNS)
                    after += self.block(handler.body, dict(known), chance * _HANDLER_RUNS)
                self.block(final, known, chance)
                return min(chance, after)
            case ast.With(_, body):
                return self.block(body, known, chance)
            case ast.Match(_, cases):
                for case in cases:
                    self.runs[case] = _either(self.runs[case], chance / 2)
                    self._fork(case, chance / len(cases), chance / 2)
                    self.block(case.body, dict(known), chance / len(cases))
            case _:
                self.block(getattr(node, "body", ()), {}, chance / 2)
        _forget(node, known)
        return chance

    def _fork(self, node: ast.AST, into: float, past: float) -> None:
        for entered, chance in ((True, into), (False, past)):
            self.jumps[node, entered] = _either(self.jumps[node, entered], chance)

    def _call(self, call: ast.Call, known: Values, chance: float) -> None:
        is_method = isinstance(call.func, ast.Attribute)
        for routine in self.routines:
            fits = is_method or not routine.owner or routine.called_as == routine.owner.name
            if fits and routine.called_as == last_name(call):
                self.enter(routine, call, known, chance)

    def enter(self, routine: Routine, call: ast.Call | None, known: Values, chance: float) -> None:
        if routine in self._stack or len(self._stack) >= _DEEPEST:
            return
        self.called.add(routine)
        signature = routine.node.args
        inner = {
            name: value for name, value in self.globals.items() if name not in routine.parameters
        }
        if call:
            positional = [*signature.posonlyargs, *signature.args]
            defaults = [
                *zip(positional[::-1], signature.defaults[::-1], strict=False),
                *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
            ]
            given = {parameter.arg: default for parameter, default in defaults if default}
            given |= dict(zip(routine.parameters, call.args, strict=False))
            given |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
            for name, value in given.items():
                _bind(inner, name, value, known)
        self._stack.append(routine)
        self.block(routine.node.body, inner, chance)
        self._stack.pop()


def _turns(loop: ast.For | ast.While, known: Values) -> Iterator[Values]:
    """What is known in each turn of a loop. One that holds another gets a single turn."""
    steady = dict(known)
    _forget(loop, steady)
    if sum(isinstance(node, ast.For | ast.While) for node in ast.walk(loop)) > 1:
        yield steady
        return
    match loop:
        case ast.For(ast.Name(name), items):
            with suppress(Exception):
                yield from [steady | {name: item} for item in _value(items, known)][:_MOST_TURNS]
                return
    yield from (dict(steady) for _ in range(_USUAL_TURNS))


def _rows(test: Function, known: Values) -> list[Values]:
    """What is known in each run of a test: one run, or one for each row of its parameters."""
    for decorator in test.decorator_list:
        match decorator:
            case ast.Call(args=[names, ast.List(rows)]) if last_name(decorator) == "parametrize":
                columns = " ".join(pycode.strings_in(names)).replace(",", " ").split()
                runs = [dict(known) for _ in rows]
                for run, row in zip(runs, rows, strict=True):
                    cells = getattr(row, "elts", ()) if columns[1:] else [row]
                    for name, cell in zip(columns, cells, strict=False):
                        _bind(run, name, cell, known)
                return runs[:_MOST_TURNS]
    return [dict(known)]


def _forget(node: ast.AST, known: Values) -> None:
    for child in ast.walk(node):
        if isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
            known.pop(child.id, None)


def _either(first: float, second: float) -> float:
    return 1 - (1 - first) * (1 - second)


def branch_odds(subject: Subject, piece: Slice, test: Candidate) -> dict[Goal, float]:
    """For each line and branch of the slice, the chance that the test runs it."""
    walk = _Walk(subject, test)
    rows = _rows(test.test, walk.globals)
    for known in rows:
        walk.block(test.test.body, known, 1.0)
    if piece.routine not in walk.called and test.imports_package_of(subject):
        # It goes through an operator, a property or another module, so no call names the function.
        for _ in rows[:_USUAL_TURNS]:
            walk.enter(piece.routine, None, {}, 1.0)
    found = {}
    for start, end in subject.goals.within(piece.lines):
        statement = subject.statement_at(start)
        if statement is None:
            found[start, end] = 0.0
        elif end:
            found[start, end] = walk.jumps[statement.node, enters(statement.node, end)]
        else:
            found[start, end] = walk.runs[statement.node]
    # The test was written for this slice, so it gets there unless its arguments rule that out.
    likeliest = max(found.values()) or 1
    return {goal: chance / likeliest for goal, chance in found.items()}
