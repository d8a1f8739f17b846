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
