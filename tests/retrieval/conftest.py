import logging

import pytest


@pytest.fixture(autouse=True)
def logs_reach_caplog(monkeypatch):
    """The command line, once it has run in this process, keeps the log to itself."""
    monkeypatch.setattr(logging.getLogger("stepsmith"), "propagate", True)
