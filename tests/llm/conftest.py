import pytest

from stepsmith.llm import open_model
from stepsmith.settings import Settings


@pytest.fixture
def opened(tmp_path):
    """Opens a model afresh, as a new run would, on one cache."""
    return lambda spec, **more: open_model(Settings(model=spec, **more), tmp_path / "cache")
