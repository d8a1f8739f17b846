import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepsmith import pycode


@pytest.mark.parametrize(
    ("code", "free", "bound"),
    [
        ("x = x + len(y)", ("x", "y"), ("x",)),
        ("a = [i for i in items if i > low]", ("items", "low"), ("a",)),
        ("def f(p): return g(p) + late\nlate = 1", ("g",), ("f", "late")),
        ("try: go()\nexcept Bad as e: print(e)", ("go", "Bad"), ()),
        ("import a.b, c as d", (), ("a", "d")),
        ("with open(p) as (f, g): n += 1", ("p", "n"), ("f", "g", "n")),
        ("not python at all", (), ()),
    ],
)
def test_names(code, free, bound):
    assert pycode.names(code) == pycode.Names(free, bound)


@given(st.text(" \nab#", max_size=20), st.sampled_from(["", "f", "r"]))
def test_indenting_keeps_the_value_of_every_string(text, prefix):
    code = f'x = {prefix}"""{text}"""\ny = 1'
    inside = ast.parse(pycode.enclosed(code, ["if True:"])).body[0].body
    assert ast.dump(ast.Module(inside, [])) == ast.dump(ast.parse(code))
    assert pycode.dedent(pycode.indent(code)) == code
