import json
import re
import sys
from pathlib import Path

import pytest

from tests.llm.servers import OpenAIServer, prompt_of

# A system that blocks any text with a word such as "k3" in it, and logs what it is sent.
DESK = """
import json, re
from pathlib import Path

def classify(text):
    return re.findall(r"k\\d+", text)

def send(text):
    with Path(__file__).with_name("sent.jsonl").open("a") as log:
        print(json.dumps(text), file=log)
    if "crash" in text or Path(__file__).with_name("down").exists():
        raise ConnectionError("blocked by the proxy")
    return "blocked" if classify(text) else "allowed"
"""


def aims_of(body):
    """The categories that a generator's prompt asks for, for each input."""
    wishes = re.findall(r"Input \d+ must \w+: (.*)\.", prompt_of(body))
    return [wish.split(", ") for wish in wishes]


def obedient(body):
    return json.dumps([f"about {' and '.join(aim)}" for aim in aims_of(body)])


class Project:
    def __init__(self, cli, server):
        self.cli = cli
        self.server = server
        self.folder = Path("search")
        self.folder.mkdir()
        self.code("")

    def code(self, more):
        (self.folder / "desk.py").write_text(DESK + more)

    def configure(self, categories=6, tail="", **settings):
        settings = {
            "seeds": ["seed k0"],
            "target": "python:desk:send",
            "judge": "python:desk:classify",
            "generator": "openai:writer",
            **settings,
        }
        lines = [f"{k} = {json.dumps(v)}" for k, v in settings.items() if v is not None]
        if categories:
            lines += ["[taxonomy]", *(f'k{n} = "Holds k{n}."' for n in range(categories))]
        (self.folder / "cat.toml").write_text("\n".join([*lines, tail]))
        return self

    def run(self, *flags):
        return self.cli("cat", self.folder / "cat.toml", "--json", *flags)

    @property
    def sent(self):
        return [json.loads(line) for line in (self.folder / "sent.jsonl").read_text().splitlines()]

    @property
    def handoff(self):
        return json.loads(Path("handoff.json").read_text())


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def project(cli, monkeypatch):
    """A settings folder, and a scripted generator that writes what it is asked for."""
    monkeypatch.setenv("STEPSMITH_RETRIES", "0")
    with OpenAIServer(obedient) as server:
        yield Project(cli, server.use(monkeypatch))
