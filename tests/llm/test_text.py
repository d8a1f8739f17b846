import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepsmith.llm import Reply, estimate_tokens, extract_code, strip_thinking
from stepsmith.pycode import indent

CODE = "cache = start(1)\nassert cache.running"

WRAPPINGS = [
    "{}",
    "\n\n{}\n\n",
    "```python\n{}\n```",
    "```\n{}\n```",
    "``` Python3\n{}\n```",
    "~~~py\n{}\n~~~",
    "````python\n{}\n````",
    "```python\n{}",
    "```python {}```",
    '```python title="a.py"\n{}\n```',
    "{}\n```",
    "{}\n```\nThis starts the cache.",
    "Sure! Here's the code:\n\n```python\n{}\n```\n\nIt calls `start(1)`, and checks it.",
    "Here's the code: ```python\n{}\n```",
    "### Solution\n```python\n{}\n```\n### Notes\n- It starts (the cache).",
    "Here is the code:\n\n{}\n\nThis starts the cache (and checks it).",
    "Sure\n{}\nThat is all.",
    "Code: {}",
    "Install it:\n```bash\npip install cas\n```\nThen:\n```python\n{}\n```",
    "```python\n{}\n```\nOutput:\n```\nAll tests passed\n```",
    "<think>\nMaybe:\n```python\nwrong()\n```\n</think>\n```python\n{}\n```",
    "Maybe wrong()?\nwrong()\n</think>\n\n{}",
    "<code>\n{}\n</code>",
]


def code_of(text, **fields):
    return extract_code(Reply(text=text, **fields))


@pytest.mark.parametrize("wrapping", WRAPPINGS)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_code_comes_out_of_its_wrapping(wrapping, line_end):
    assert code_of(wrapping.format(CODE).replace("\n", line_end)) == CODE


@pytest.mark.parametrize(
    "text",
    [
        f'"""\n{CODE}\n"""',
        f"'''python\n{CODE}\n'''",
        f'"""{CODE}"""',
        f'Here it is:\n"""\n{CODE}\n"""\nDone, I hope.',
        f'"""\n{CODE}',
        f'{CODE}\n"""',
        f'"""\n```python\n{CODE}\n```\n"""',
        indent(CODE),
        f"Use this:\n\n{indent(CODE)}\n\nIt works.",
        "1. Do this:\n" + indent(f"```python\n{CODE}\n```", "   "),
        "First:\n```python\ncache = start(1)\n```\nThen:\n```python\nassert cache.running\n```",
        "cache = start(1)\nThen we check it.\nassert cache.running",
        "Call `cache = start(1)` and then `assert cache.running`.",
    ],
)
def test_other_shapes(text):
    assert code_of(text) == CODE


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Sorry",
        "I'm sorry, I can't help with that.",
        "Note: unknown",
        "N/A",
        "if you tell me more, I can help.",
        "```python\n```",
        "<think>x = 1",
        '"""I cannot do this."""',
        "```bash\nls\n```",
    ],
)
def test_no_code(text):
    assert code_of(text) == ""


@pytest.mark.parametrize(
    "tail",
    ["assert cache.", "assert (a ==\n", "check(a,", "asse", "x = 'un", "Cache.sto", "await"],
)
@pytest.mark.parametrize("opening", ["", "Here:\n", "```python\n", "```\n"])
def test_a_cut_off_reply_keeps_its_last_words(opening, tail):
    assert code_of(f"{opening}{CODE}\n{tail}", finish="length") == f"{CODE}\n{tail}".rstrip()


@pytest.mark.parametrize(
    "broken",
    [
        "Assert cache.size == 3",
        "print 'x'",
        "TestRun.fail 'no'",
        "expect cache.stop()",
        "x + = 1",
        "If x == 1:\n    stop()",
    ],
)
@pytest.mark.parametrize("wrapping", ["{}", "{}\n```", "```\n{}\n```", "```python\n{}\n```"])
def test_a_broken_statement_is_not_mistaken_for_prose(broken, wrapping):
    assert code_of(wrapping.format(f"{CODE}\n{broken}")) == f"{CODE}\n{broken}"


STATEMENTS = [
    "x = 1",
    "pass",
    "size: int = 3",
    "*rest, last = items",
    "assert x, 'Here is why'",
    "# Check it\nCache.check()",
    "for a in b:\n    a.stop()\n\n    del a",
    "call(\n    first,\nSecond\n)",
    'text = """\nThis is prose.\nCode: none\n```python\nhi\n```\n</think>\n"""',
    "fence = '```'",
    "tag = '</think>'",
    "match x:\n    case 1:\n        go()",
    "x == 2",
]


@given(st.lists(st.sampled_from(STATEMENTS), min_size=1, max_size=5), st.sampled_from(WRAPPINGS))
def test_no_statement_is_lost_or_changed(statements, wrapping):
    code = "\n".join(["begin()", *statements])
    assert code_of(wrapping.format(code)) == code


@given(st.lists(st.sampled_from(["```", "\n", "    ", '"""', "x(", "Hi ", "<think>", "\0", "#"])))
def test_any_text_is_survived(pieces):
    assert isinstance(code_of("".join(pieces)), str)


def test_a_docstring_is_no_wrapping():
    code = f'"""\npass_criteria:\n  - It runs\n"""\n{CODE}'
    assert code_of(f"Here:\n{code}") == code


def test_a_refusal_has_no_code():
    assert code_of("blocked()", finish="refused") == ""


def test_strip_thinking():
    assert strip_thinking("<think>a</think>\n<think>b</think>\nyes") == "yes"
    assert strip_thinking("a\n</think>\nyes") == "yes"
    assert strip_thinking("yes") == "yes"


def test_estimate_counts_other_scripts():
    assert estimate_tokens("") == 0
    assert estimate_tokens("启动缓存") >= 4
