from pathlib import Path

from safetensors.torch import load_file

from stepsmith.llm.local.source import model_folder
from tests.llm.servers import SMALL_MODEL

SUITE = """
def test_valve(rig):
    with step("Open valve {0}"):
        rig.open({0})
    with step("Verify that valve {0} is open"):
        assert rig.is_open({0})
"""


def test_a_tuned_generator_is_a_changed_model_that_local_opens(project):
    for number in range(8):
        project.write(f"tests/test_{number}.py", SUITE.format(number))
    project.build("tests")
    flags = ("--model", f"local:{SMALL_MODEL}", "--out", "tuned", "--minutes", "0.01", "--json")
    result = project.cli("kb", "finetune", "--generator", *flags).json
    assert 0 < result["examples_seen"] <= result["examples"] < 16
    assert result["validation"]["tuned"]["settings"]["model"] == result["model"]

    folders = (Path("tuned"), Path(model_folder(SMALL_MODEL)))
    tuned, base = (load_file(folder / "model.safetensors") for folder in folders)
    changed = [name for name in base if not tuned[name].float().equal(base[name].float())]
    assert "model.layers.29.mlp.up_proj.weight" in changed
    assert not any(".layers.0." in name for name in changed)

    again = project.cli("kb", "finetune", "--generator", *flags)
    assert (again.code, "exists" in again.err) == (2, True)


def test_only_a_small_local_model_is_tuned(git):
    outcome = git.cli("kb", "finetune", "--generator", "--model", "none")
    assert (outcome.code, "local model" in outcome.err) == (2, True)
