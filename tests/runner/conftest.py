from functools import partial

import pytest

from tests.runner.projects import write_project


@pytest.fixture
def project(tmp_path):
    """Writes files into a project, and returns its root."""
    return partial(write_project, tmp_path / "my projéct")
