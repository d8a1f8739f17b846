"""The commands and the code that the manual shows, run as they are written."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import stepsmith

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def in_the_example(isolated):
    left_out = shutil.ignore_patterns(".*", "generated", "benchmark", "__pycache__")
    shutil.copytree(ROOT / "examples" / "git", Path(), ignore=left_out, dirs_exist_ok=True)


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_readme_commands_write_the_code_that_it_opens_with(cli):
    commands = re.findall(r"(?m)^stepsmith (.*)", "".join(blocks("README.md", "sh")))
    for command in commands:
        outcome = cli(*shlex.split(command))
        assert outcome.code == 0, (command, outcome.err)
    written = " ".join(Path("generated/test_release.py").read_text().split())
    assert " ".join(blocks("README.md", "python")[0].split()) in written


def test_the_python_example_runs(capsys):
    exec(blocks("docs/settings.md", "python")[0], {})
    assert 'adapted repo.stage("CHANGELOG.md")' in capsys.readouterr().out


def test_every_public_name_loads_and_is_in_the_manual():
    page = (ROOT / "docs" / "settings.md").read_text(encoding="utf-8")
    for name in stepsmith.__all__:
        assert getattr(stepsmith, name).__name__ == name
        assert f"`{name}`" in page
