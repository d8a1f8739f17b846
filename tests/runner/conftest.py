import textwrap

import pytest


@pytest.fixture
def project(tmp_path):
    """Writes files into a project, and returns its root."""

    def write(files):
        root = tmp_path / "my projéct"
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return root

    return write
