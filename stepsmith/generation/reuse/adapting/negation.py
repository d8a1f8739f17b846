"""The opposite of a known check: a better draft for a negated step, and never more than a draft."""

import ast

from stepsmith import pycode

_OPPOSITES: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.Eq: ast.NotEq,
    ast.In: ast.NotIn,
    ast.Is: ast.IsNot,
}
_OPPOSITES |= {negative: positive for positive, negative in _OPPOSITES.items()}


def negated(code: str) -> str:
    """The code with its one closing assertion turned round, or "" if it is not that simple."""
    if code.count("assert ") != 1 or pycode.parse(code) is None:
        return ""
    tree = pycode.parse_source(code)
    last = tree.body[-1]
    if not isinstance(last, ast.Assert):
        return ""
    match last.test:
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            last.test = operand
        case ast.Compare(left, [operator], right) if type(operator) in _OPPOSITES:
            last.test = ast.Compare(left, [_OPPOSITES[type(operator)]()], right)
        case ast.Call() | ast.Name() | ast.Attribute():
            last.test = ast.UnaryOp(ast.Not(), last.test)
        case _:
            return ""
    last.msg = None  # It described the other failure.
    return ast.unparse(tree)
