import textwrap

import pytest

from stepsmith.kb.mining import mine


@pytest.fixture
def write(tmp_path):
    """Writes files into a suite's folder, and returns the folder."""
    root = tmp_path / "suite"

    def run(files):
        for name, text in files.items():
            path = root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return root

    return run


@pytest.fixture
def mined(write):
    """Mines one test file, with any other files around it."""

    def run(source, others=None, **options):
        result = mine(write({"test_it.py": source, **(others or {})}), **options)
        assert result.skipped == []
        return result

    return run
