"""Whatever is in the cache folder may be damaged, and only time is lost."""

import random
from pathlib import Path

import pytest

from tests.llm.servers import OpenAIServer
from tests.resilience.bench import CHORES, GENERATE, Meter, committable, note, write_procedures


def flipped(content):
    changed, chance = bytearray(content), random.Random(0)
    for place in chance.sample(range(len(content)), min(len(content), 200)):
        changed[place] ^= 1 << chance.randrange(8)
    return bytes(changed)


DAMAGES = {
    "emptied": lambda content: b"",
    "cut in half": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "bits flipped": flipped,
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_every_file_of_the_cache(bench, cli, monkeypatch, damage):
    # With so few pairs no ranker would be stored.
    monkeypatch.setattr("stepsmith.generation.reuse.ranking.ranker.FEWEST_STEPS", 1)
    write_procedures("case.json", ["Pump 7 litres", CHORES[0]])

    def results():
        generated = cli(*GENERATE, "--model", "openai:any", "--force", "--stepwise")
        found = cli("kb", "search", "Pump 2 litres", "--json").json
        return generated.code, found, cli("kb", "add", "tests").code, committable()

    with OpenAIServer(Meter(note)) as server:
        server.use(monkeypatch)
        sound = results()
        files = [path for path in Path(".stepsmith/cache").rglob("*") if path.is_file()]
        assert {"vectors", "rankers", "replies"} <= {path.parts[2] for path in files}
        for path in files:
            path.write_bytes(DAMAGES[damage](path.read_bytes()))
        assert results() == sound
        assert results() == sound and len(server.requests) == 2
