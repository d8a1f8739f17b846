import textwrap
from pathlib import Path

import pytest

from stepsmith.faults.syntax import SourceFile
from stepsmith.strengthen.subject import Subject
from tests.llm.servers import OpenAIServer, chat_completion, prompt_of
from tests.runner.projects import write_project

PRICES = '''
    BULK = 10


    def total(count):
        """The price of some items."""
        if count < 0:
            raise ValueError("a negative count")
        if count >= BULK:
            return count * 2
        return count * 5


    def tags(text):
        return list(set(text.split()))
'''


@pytest.fixture
def shop(monkeypatch):
    """A small project without tests, as the current folder."""
    # Loading this environment's plugins would take most of each child's time.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    files = {
        "pytest.ini": "[pytest]\npythonpath = src\n",
        "src/shop/__init__.py": "",
        "src/shop/prices.py": PRICES,
    }
    return write_project(Path.cwd(), files)


@pytest.fixture
def subject_of(tmp_path):
    def read(code=PRICES):
        write_project(tmp_path, {"shop/prices.py": code})
        source = SourceFile("shop/prices.py", (tmp_path / "shop/prices.py").read_bytes())
        return Subject(tmp_path, source, "shop.prices", 50)

    return read


@pytest.fixture
def strengthen(shop, cli, monkeypatch):
    """Runs the command against a scripted server.

    `replies` maps a piece of a prompt to its reply, and `sure` is each token's log-probability.
    """

    def run(replies, *flags, source="src/shop/prices.py", sure=-0.01):
        def answer(body):
            text = next((code for cue, code in replies.items() if cue in prompt_of(body)), "Sorry.")
            text = f"```python\n{textwrap.dedent(text)}\n```" if "def " in text else text
            top = [{"token": "x", "logprob": logprob} for logprob in (sure, sure - 0.1 / -sure)]
            tokens = [{"token": text, "logprob": sure, "top_logprobs": top}]
            return chat_completion(text, logprobs={"content": tokens})

        with OpenAIServer(answer) as server:
            server.use(monkeypatch)
            outcome = cli("strengthen", source, "--tests", "tests", "--model", "openai:m", *flags)
        outcome.prompts = server.prompts
        return outcome

    return run
