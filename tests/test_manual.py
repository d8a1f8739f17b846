"""The commands and the code that the manual shows, run as they are written; and its links."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.commands import commands, flags_of

ROOT = Path(__file__).parents[1]
PAGES = [
    path.relative_to(ROOT).as_posix()
    for pattern in (
        "README.md",
        "CONTRIBUTING.md",
        "docs/*.md",
        "examples/*/README.md",
        "scripts/*/README.md",
        "tests/*/README.md",
    )
    for path in sorted(ROOT.glob(pattern))
]
JOBS = "knowledge-base generating review proving evaluation faults security".split()
# Each installs, or runs these tests.
INSTALLING = ["scripts/setup all", "source .venv/bin/activate", "scripts/demo", "scripts/test"]
# Presidio imports torch and transformers if it can. That takes seconds, and no example uses them.
PYTEST = (
    "import sys, pytest; sys.modules.update(torch=None, transformers=None); sys.exit(pytest.main())"
)
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text_of(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name, language):
    return [code for kind, code in FENCED.findall(text_of(name)) if kind == language]


@pytest.fixture
def shell(cli, monkeypatch, tmp_path):
    """Runs a line in a copy of the examples, and gives its exit code and all that it printed."""
    made = shutil.ignore_patterns(".*", "__*e__", "benchmark", "generated", "results", "small-kb")
    shutil.copytree(ROOT / "examples", "examples", ignore=made)
    monkeypatch.delenv("DESK_FILTER", raising=False)

    def run(line):
        words = shlex.split(line, comments=True)
        variables = dict([words.pop(0).split("=")]) if "=" in words[0] else {}
        if words[0] == "cd":
            monkeypatch.chdir(words[1])
            return 0, ""
        if words[0] == "stepsmith":
            outcome = cli(*words[1:])
            return outcome.code, outcome.out + outcome.err
        assert words[0] == "pytest"
        command = [sys.executable, "-c", PYTEST, *words[1:], "--basetemp", tmp_path / "pytest"]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    return run


def is_generated(code):
    written = "".join(path.read_text(encoding="utf-8") for path in Path("generated").glob("*.py"))
    return "".join(code.split()) in "".join(written.split())


def test_the_readme(shell):
    lines = "".join(blocks("README.md", "sh")).splitlines()
    assert [line.partition("#")[0].strip() for line in lines[: len(INSTALLING)]] == INSTALLING
    for line in lines[len(INSTALLING) :]:
        code, printed = shell(line)
        assert code == 0, (line, printed)
    assert blocks("README.md", "text")[0] in printed
    assert is_generated(blocks("README.md", "python")[0])


def steady(line):
    """Times, scores, token counts and what pruning keeps differ a little between machines."""
    return re.sub(r"\d+[.,]\d+|\d+%|(?<=They use )\d+", "N", " ".join(line.split()))


def replay(shell, session):
    """Run each `$` line. Every line below it must be printed, up to any closing `...`."""
    turns = re.split(r"(?m)^\$ ", re.sub(r"(?m)^#.*\n", "", session))[1:]
    assert turns
    for turn in turns:
        line, *shown = turn.splitlines()
        code, printed = shell(line)
        assert code == bool(re.search(r"For a person:|\d failed", turn)), (line, printed)
        lines = tuple(map(steady, printed.splitlines()))
        for start in (steady(each.removesuffix("...")) for each in shown):
            assert any(each.startswith(start) for each in lines), printed


def test_the_tutorial(shell):
    for kind, block in FENCED.findall(text_of("docs/tutorial.md")):
        if kind == "python":
            assert is_generated(block), block
            continue
        assert kind == "console"
        replay(shell, block)


@pytest.mark.parametrize("name", JOBS)
def test_the_opening_commands_of_a_job(shell, name):
    text = text_of(f"docs/{name}.md")
    shell("cd " + re.search(r"`(examples/\w+)`", text)[1])
    if name not in ("knowledge-base", "proving", "faults"):
        shell("stepsmith kb build tests --framework gitkit")
    kind, block = FENCED.findall(text)[0]
    replay(shell, block if kind == "console" else re.sub(r"(?m)^(?=\w)", "$ ", block))


def test_the_python_example_runs(shell, capsys):
    shell("cd examples/git")
    exec(blocks("docs/reference.md", "python")[0], {})
    assert 'adapted repo.stage("CHANGELOG.md")' in capsys.readouterr().out


@pytest.mark.parametrize(("name", "command"), list(commands()), ids=dict(commands()))
def test_the_help_is_the_whole_reference(cli, monkeypatch, name, command):
    """No word of a help text is lost as markup, or cut off in a terminal of the usual width."""
    monkeypatch.setattr("typer.rich_utils.MAX_WIDTH", 80)
    printed = cli(*name.split(), "--help").out
    shown = [each for each in command.params if not each.hidden]
    assert all(each.help for each in shown)
    flags = [each.opts[0] for each in shown if each.param_type_name == "option"]
    for word in " ".join([command.help, *flags, *(each.help for each in shown)]).split():
        assert word in printed


def test_every_command_and_flag_that_a_page_types_exists():
    known = {name: {"--help", *flags_of(command)} for name, command in commands()}
    typed = [
        line
        for name in PAGES
        for line in re.findall(
            r"(?m)(?:^|\$ |`)stepsmith ([a-z][^`#\n]*)", text_of(name).replace("\\\n", "")
        )
    ]
    assert len(typed) > 40
    for line in typed:
        words = line.split()
        if len(words) == 1 and any(name.startswith(f"{line} ") for name in known):
            continue
        flags = known.get(words[0]) or known.get(" ".join(words[:2]))
        assert flags, line
        assert set(re.findall(r"(?<= )--?[a-z][a-z-]*", line)) <= flags, line


def anchors(path):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.*)", FENCED.sub("", path.read_text(encoding="utf-8")))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(name):
    prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", text_of(name)))
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
        file, _, anchor = target.partition("#")
        yield ((ROOT / name).parent / file).resolve() if file else ROOT / name, anchor


@pytest.mark.parametrize("name", PAGES)
def test_links_resolve(name):
    for path, anchor in links(name):
        assert path.exists()
        assert not anchor or anchor in anchors(path), path


def test_the_readme_lists_every_page():
    assert set(ROOT.resolve().glob("docs/*.md")) <= {path for path, _ in links("README.md")}
