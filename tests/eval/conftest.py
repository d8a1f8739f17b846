import shutil

import pytest

from stepsmith.kb import KnowledgeBase
from tests.eval.suite import write_suite


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    home = tmp_path_factory.mktemp("rig")
    suite = write_suite(home / "suite")
    KnowledgeBase.build([suite], home / ".stepsmith", framework=[suite / "rig.py"])
    return home


@pytest.fixture
def kb(built, tmp_path):
    """The suite and its knowledge base, in the test's own folder."""
    shutil.copytree(built, tmp_path, dirs_exist_ok=True)
    return KnowledgeBase.open(tmp_path / ".stepsmith")
