import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.cluster.machines import Machines


@pytest.fixture(scope="package")
def _machines(tmp_path_factory):
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        closing(Machines(Path(folder), forbidden=tmp_path_factory.getbasetemp())) as machines,
    ):
        yield machines


@pytest.fixture
def machines(_machines):
    """A scheduler with no workers yet."""
    yield _machines
    _machines.kill_workers()
    trespasses = _machines.trespasses.read_text()
    _machines.trespasses.write_text("")
    assert not trespasses
