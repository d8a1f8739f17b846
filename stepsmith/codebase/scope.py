"""What a test has at one point: its variables, where they came from, and what it has drawn in."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from stepsmith import pycode
from stepsmith.records import Need

_LONGEST_ROLE = 60


@dataclass(frozen=True)
class Scope:
    variables: Mapping[str, str] = field(default_factory=dict)
    """Each name that earlier code bound, oldest first, with its role: see `roles`."""
    needs: Mapping[str, Need] = field(default_factory=dict)
    """The imports, constants and fixtures that the test has already, by name."""
    marks: frozenset[str] = frozenset()
    """The resources that its decorators provide."""
    code: tuple[str, ...] = ()

    def __contains__(self, name: str) -> bool:
        return name in self.variables or name in self.needs

    @property
    def parameters(self) -> list[str]:
        return [name for name, need in self.needs.items() if need.kind == "parameter"]

    def has_value(self, name: str) -> bool:
        """An imported `user()` does not stand in for another test's variable `user`."""
        need = self.needs.get(name)
        is_value = need and need.kind != "import" and not need.code.startswith(("def ", "@"))
        return name == "self" or name in self.variables or bool(is_value)

    def after(self, code: str, needs: Sequence[Need] = (), *, trusted: bool = False) -> "Scope":
        made = roles(code)
        drawn = {need.name: need for need in needs if need.kind != "mark"}
        variables = {name: role for name, role in self.variables.items() if name not in made}
        marks = self.marks | {need.name for need in needs if need.kind == "mark"}
        # Code that reads a name from nowhere, such as a loop's variable, shows that it is there.
        evident = [n for n in pycode.names(code).free if n not in self and n not in drawn]
        variables = {**dict.fromkeys(evident if trusted else (), ""), **variables, **made}
        return Scope(variables, {**drawn, **self.needs}, marks, (*self.code, code))


@lru_cache(maxsize=65536)
def roles(code: str) -> Mapping[str, str]:
    """How each variable that the code binds was made, in a form that other tests share.

    `cache` and `first_cache` play the same role if both came from `start_cache()`.
    """
    found = dict.fromkeys(pycode.names(code).bound, "")
    tree = pycode.parse(code)
    for node in ast.walk(tree) if tree and found else ():
        match node:
            case (
                ast.Assign(targets=[target], value=value)
                | ast.AnnAssign(target=target, value=ast.expr() as value)
                | ast.withitem(optional_vars=ast.expr() as target, context_expr=value)
            ):
                parts = target.elts if isinstance(target, ast.Tuple) else [target]
                for place, part in enumerate(parts):
                    if isinstance(part, ast.Name) and part.id in found:
                        found[part.id] = _role(value) + (f"#{place}" if len(parts) > 1 else "")
    return found


def _role(value: ast.expr) -> str:
    match value:
        case ast.Await(value=inner):
            return _role(inner)
        case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)):
            return f"{name}()"
        case ast.Attribute(attr=name):
            return f".{name}"
        case ast.Subscript(value=owner, slice=ast.Constant(value=key)):
            return f"{_role(owner)}[{key!r}]"[:_LONGEST_ROLE]
        case ast.ListComp(elt=element) | ast.List(elts=[element, *_]):
            return f"[{_role(element)}]"
        case ast.Name(id=name):
            return name
    return f"<{type(value).__name__}>"


def is_telling(role: str) -> bool:
    """Two numbers, or two empty lists, need not stand for the same thing."""
    return bool(role) and "<" not in role
