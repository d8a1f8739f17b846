from pathlib import Path

import pytest

from stepsmith.errors import InputError
from stepsmith.settings import load_settings


def test_flags_beat_variables_which_beat_pyproject(monkeypatch):
    Path("pyproject.toml").write_text("[tool.stepsmith]\nk = 1\njobs = 1\nretries = 1")
    monkeypatch.setenv("STEPSMITH_K", "2")
    monkeypatch.setenv("STEPSMITH_JOBS", "2")
    settings = load_settings(k=3, jobs=None)
    assert (settings.k, settings.jobs, settings.retries) == (3, 2, 1)


def test_paths_in_pyproject_are_relative_to_it(monkeypatch, tmp_path):
    Path("pyproject.toml").write_text('[tool.stepsmith]\nkb = "known"')
    Path("deep").mkdir()
    monkeypatch.chdir("deep")
    assert load_settings().kb.resolve() == tmp_path / "known"


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("modle = 'none'", "Did you mean model"),
        ("k = 'many'", "a whole number"),
        ("threshold = 2", "from -1 to 1"),
        ("k =", "not valid TOML"),
    ],
)
def test_a_bad_setting_is_named(line, says):
    Path("pyproject.toml").write_text(f"[tool.stepsmith]\n{line}")
    with pytest.raises(InputError, match=says):
        load_settings()
