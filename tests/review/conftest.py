import functools
import re
import tempfile
from pathlib import Path

import pytest

from tests.review.browser import browser, visit  # noqa: F401
from tests.review.suites import STYLES, Project, write_suite

PAGE = Path("review.html")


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


@pytest.fixture
def review(own, cli, visit):  # noqa: F811
    """Generates and opens the page, whose heading must agree with the summary and `check`."""

    def run(*flags, out=None, model="none"):
        out = out or own.path
        done = cli(
            "generate", own.document, "--model", model, "--out", out, "--report", PAGE, *flags
        )
        page = visit(PAGE)
        page.summary = done.out
        waiting = re.search(r"(\d+) needs? you", page.texts("h2")[0])
        assert done.code == bool(waiting), done.err
        if waiting:
            assert f"{waiting[0]}." in done.out
        assert ("All have code" in page.texts("h2")[0]) == (not waiting)
        assert page.texts("button.waiting b") == ([waiting[1]] if waiting else [])
        if "--run" not in flags:
            page.checked = cli("check", out)
            assert page.checked.code == done.code
        return page

    return run
