import functools
import tempfile
from pathlib import Path

import pytest

from tests.review.browser import browser, visit  # noqa: F401
from tests.review.suites import STYLES, Project, write_suite


@pytest.fixture(scope="session")
def new_project(tmp_path_factory):
    """Makes a project in a folder of its own, in a suite that the tests share and do not change."""

    @functools.cache
    def suite(style):
        return write_suite(tmp_path_factory.mktemp(style), style)

    def make(style):
        kb = suite(style)
        return Project(kb, Path(tempfile.mkdtemp(dir=kb.path.parent)))

    return make


@pytest.fixture
def project(new_project):
    return new_project("with")


@pytest.fixture(params=STYLES)
def styled(request, new_project):
    return new_project(request.param)


@pytest.fixture
def own(tmp_path):
    """A project in the current folder, whose knowledge base a test may change."""
    return Project(write_suite(tmp_path, "with"), tmp_path / "tests")
