import textwrap

import pytest

from stepsmith.procedures import read_document


@pytest.fixture
def read(tmp_path):
    def run(text, name="case.md"):
        path = tmp_path / name
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return read_document(path)

    return run


@pytest.fixture
def brief():
    """Each case as "id|title: label action [data] -> expected; ...", to compare at a glance."""

    def step(each):
        data = f" [{each.data}]" if each.data else ""
        expected = f" -> {each.expected}" if each.expected else ""
        phase = f"({each.phase}) " if each.phase != "test" else ""
        return f"{each.label} {phase}{each.action}{data}{expected}"

    def run(document):
        return [
            f"{case.id}|{case.title}: {'; '.join(map(step, case.steps))}".strip()
            for case in document.procedures
        ]

    return run
