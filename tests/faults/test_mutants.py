import ast
import copy
import pickle
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepsmith.faults.mutants import mutants_of
from stepsmith.faults.operators import control, edits
from stepsmith.faults.syntax import SourceFile


def source(text):
    return SourceFile("m.py", textwrap.dedent(text).encode())


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = a < b", {"comparison": ["a >= b"], "boundary": ["a <= b"]}),
        ("y = a[1:b]", {"boundary": ["2", "0", "b + 1"]}),
        ("y = a * b", {"arithmetic": ["a / b"]}),
        ("a += b", {"arithmetic": ["a -= b"], "statement": ["pass"]}),
        ("y = a and not b", {"boolean": ["a or not b", "b"]}),
        ("y = ('x', 7, True)", {"constant": ["'XXx'", "8"], "boolean": ["False"]}),
        ("return a", {"return": ["return None"]}),
        ("a.save()", {"statement": ["pass"]}),
        ("raise ValueError('words')", {"exception": ["pass", "RuntimeError"]}),
        ("yield a", {}),
        ("y = a\n    def g(): nonlocal y", {}),
        ("'A docstring.'", {}),
        ("y: Literal['a'] = f'{a + 1}'", {}),
        ("a.save(1)  # pragma: no mutate", {}),
    ],
)
def test_each_family_makes_its_changes(body, expected):
    found = {}
    for mutant in mutants_of(source(f"def f(a, b):\n    {body}\n")):
        if mutant.family != "control":
            found.setdefault(mutant.family, []).append(mutant.after)
    assert found == expected


def test_ids_survive_edits_elsewhere_and_tell_twins_apart():
    before = mutants_of(source("def f(a):\n    a.x(1, 1)\n    a.x(1, 1)\n"))
    edited = (
        "N = 4\ndef g(a):\n    a.x(1, 1)\ndef f(a):\n    a.y(1)\n    a.x(1,\n  1)\n    a.x(1, 1)"
    )
    ids = [mutant.id for mutant in before]
    assert len(set(ids)) == len(ids) == 6
    assert set(ids) < {mutant.id for mutant in mutants_of(source(edited))}


@pytest.mark.parametrize(
    ("encoding", "header"), [("utf-8-sig", ""), ("latin-1", "# coding: latin-1\r\n")]
)
def test_a_mutant_changes_nothing_else_in_the_file(encoding, header):
    text = header + "\x0c\r\né = ['é', 1]  # é\r\n"
    file = SourceFile("m.py", text.encode(encoding))
    (mutant,) = (m for m in mutants_of(file) if m.before == "1")
    assert pickle.loads(pickle.dumps(mutant)).apply(file) == text.replace("1]", "2]").encode(
        encoding
    )
    assert "-é = ['é', 1]  # é\n+é = ['é', 2]  # é" in mutant.diff(file)


_SHAPES = (
    "{} + {}|{}*{}|{} ** {}|-{}|({} <\n {})|({} and {})|(not {})|({}).real|{}[{}:]|f({}, k={})|"
    "[{},\n{}]|({} if {} else b)|(lambda: {})|f(x for x in {} if {})|({} or {} == 0)|[*{}]"
).split("|")
expressions = st.recursive(
    st.sampled_from(["a", "(0)", "'é'", "True", "2.5"]),
    lambda inner: st.builds(str.format, st.sampled_from(_SHAPES), inner, inner),
    max_leaves=6,
)
statements = st.sampled_from(
    ["return({})", "a += {}; b = a", "if({}): a()", "assert {}, 'm'", "a.b({}); a()", "a = {},"]
)


def intended(tree, edit):
    # With the old node already "copied" as the new one, a deep copy makes the change.
    return copy.deepcopy(tree, {id(edit.old): copy.deepcopy(edit.new)})


@given(statements, expressions)
def test_the_changed_text_is_the_intended_tree_on_the_same_lines(statement, expression):
    file = SourceFile("m.py", f"def g(a):\n    {statement.format(expression)}\nz\n".encode())
    possible = [e for s in file.statements for e in (*edits(s), control(s)) if e]
    trees = {ast.dump(intended(file.tree, edit)) for edit in possible}
    for mutant in mutants_of(file):
        tree = ast.parse(mutant.apply(file))
        assert ast.dump(tree) in trees, mutant.diff(file)
        assert tree.body[-1].lineno == file.tree.body[-1].lineno
