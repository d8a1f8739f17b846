import pytest

from stepsmith.eval import tuning
from stepsmith.eval.cells import Bench, Cell
from stepsmith.kb import KnowledgeBase
from stepsmith.retrieval.finetune import has_seen
from stepsmith.settings import DEFAULT_EMBEDDER, Settings
from tests.eval.suite import is_held_out, write_lines


def test_real_tuning_sees_the_training_part_alone(cli, kb, tmp_path):
    outcome = cli("kb", "finetune", "--out", "tuned", "--json")
    result, tuned = outcome.json, str(tmp_path / "tuned")
    seen = [pair for pair in kb.pairs if has_seen(tuned, [pair])]
    assert len(seen) == result["training_pairs"] > 0
    assert not any(is_held_out(pair.file) for pair in seen)
    # Each file has eight steps that are scored, and one around others.
    assert (len(kb) - len(seen)) * 8 == (result["validation"]["n"] + result["test"]["n"]) * 9
    gains = [result["validation"][name]["difference"]["lcs"] for name in tuning.DEPTHS]
    assert result["adopted"] == (min(gains) > 0)
    in_use = KnowledgeBase.open(kb.path).embedder.name
    assert in_use == (tuned if result["adopted"] else DEFAULT_EMBEDDER)

    def embedder(split):
        cell = Cell(settings=Settings(kb=kb.path, embedder=tuned), split=split)
        return Bench().embedder(cell)

    assert embedder("random").name == DEFAULT_EMBEDDER
    assert embedder("file").name == tuned
    similarity = (embedder("file").embed(["Open it"]) @ kb.embedder.embed(["Open it"]).T).item()
    assert 0.5 < similarity < 0.99999


@pytest.mark.parametrize(("validation", "test"), [(0.01, -0.5), (0, 0.5)])
def test_validation_alone_decides(kb, monkeypatch, validation, test):
    gains = iter([validation, test])
    monkeypatch.setattr(tuning, "tune", lambda base, pairs, folder, **_: folder.mkdir())
    monkeypatch.setattr(
        tuning,
        "_comparison",
        lambda *_: dict.fromkeys(tuning.DEPTHS, {"difference": {"lcs": next(gains)}}),  # noqa: RUF024
    )
    switched = []
    monkeypatch.setattr(kb, "switch_embedder", lambda name, **_: switched.append(name))
    assert tuning.tune_embedder(kb)["adopted"] == (validation > 0)
    assert switched == [str(folder) for folder in kb.path.glob("embedder-*")]
    assert len(switched) == (validation > 0)
    assert not list(kb.cache.glob("tuning-*"))


def test_too_few_pairs(cli, tmp_path):
    pairs = [{"step": f"Set the speed to {n}", "code": f"speed({n})"} for n in range(6)]
    cli("kb", "build", write_lines(tmp_path / "pairs.jsonl", pairs))
    outcome = cli("kb", "finetune")
    assert outcome.code == 2
    assert "tuning needs 8 distinct training pairs" in outcome.err
