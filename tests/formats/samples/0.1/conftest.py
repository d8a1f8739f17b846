import pytest

from deskkit import Desk


@pytest.fixture
def desk() -> Desk:
    """A support desk with an empty inbox."""
    return Desk()
