"""What has been released. A later release may add to these tables, and change nothing in them."""

import ast
import dataclasses
import inspect
import re
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

import stepsmith
from stepsmith import Generation, InputError, KnowledgeBase, Settings
from tests.commands import commands, flags_of

MANUAL = (Path(__file__).parents[1] / "docs" / "reference.md").read_text(encoding="utf-8")

NAMES = (
    "GeneratedStep GeneratedTest Generation InputError KnowledgeBase Match Pair Procedure "
    "Settings Step StepsmithError UnfinishedError generate read_document"
)
# `...` stands for a default that is not written out.
SIGNATURES = [
    "generate(documents, out='generated', *, kb=None, model=None, like='', force=False, "
    "report=None, dry_run=False, encoding=None, columns=(), unvalidated=False, without=(), "
    "min_confidence=0, stepwise=False, seed=0, run=False, python='', test_timeout=300, "
    "memory=4096, pass_env=(), settings=None, progress=...)",
    "read_document(path, *, encoding=None, columns=(), unvalidated=False)",
    "open(path=..., *, embedder='', models=None)",
    "build(sources, path=..., *, framework=(), markers=(), framework_pairs=False, embedder='', "
    "models=None, force=False, progress=...)",
    "add(self, sources, *, framework=(), markers=(), framework_pairs=False, progress=...)",
    "remove(self, sources=(), *, steps=())",
    "search(self, text, *, k=5, threshold=0)",
    "search_many(self, texts, *, k=5, threshold=0)",
]
FIELDS = {
    stepsmith.Match: "pair score",
    stepsmith.Pair: "step code origin root file test",
    stepsmith.Procedure: "id title steps description preconditions expected requirements "
    "parameters source",
    stepsmith.Step: "label action expected data phase where problem",
    Generation: "tests failures notes calibrated usage estimate needs_a_person to_json",
    stepsmith.GeneratedTest: "procedure path name steps like notes change removed conflicts run",
    stepsmith.GeneratedStep: "step code status confidence problems examples line kept edited "
    "accepted conflict proposal",
    Settings: "kb embedder framework markers model models recipe k threshold temperature "
    "prompt_tokens repairs jobs timeout retries batch_format batch_model",
    # These have no public name, and are known by where they turn up.
    get_type_hints(stepsmith.read_document)["return"]: "procedures notes",
    get_type_hints(KnowledgeBase.add)["return"]: "added removed files skipped",
    get_type_hints(Generation)["usage"]: "calls cached input_tokens output_tokens",
    get_args(get_type_hints(Generation)["estimate"])[0]: "paths steps calls input_tokens",
}
COMMANDS = {
    "steps": "--encoding --columns --unvalidated --json",
    "generate": "--out --kb --model --recipe --without -k --threshold --like --report "
    "--min-confidence --stepwise --batch-format --batch-model --jobs --seed --embedder --encoding "
    "--columns --unvalidated --run --python --test-timeout --memory --pass-env --force --dry-run "
    "--json",
    "check": "--kb --junit --trace --json",
    "score": "--against --json",
    "eval": "--kb --split --recipe --model --without -k --threshold --retrieval --embedder "
    "--context --limit --max-lines --seed --jobs --out --against --dry-run --json",
    "ablate": "--preset --vary --kb --split --recipe --model --without -k --threshold "
    "--retrieval --embedder --context --limit --max-lines --seed --jobs --out --scheduler "
    "--dry-run --json",
    "cat": "--out --method --runs --report --generator --model --judge --taxonomy --budget "
    "--max-rounds --seed --jobs --cache --force --json",
    "strengthen": "--tests --model --pin --routing --rounds --target --sample --dry-run "
    "--history --kb --root --python --pytest-arg --test-timeout --memory --pass-env --jobs --seed "
    "--json",
    "mcp": "--kb --root",
    "kb build": "--kb --framework --marker --framework-pairs --embedder --force --json",
    "kb add": "--kb --framework --marker --framework-pairs --embedder --json",
    "kb remove": "--step --kb --json",
    "kb learn": "--kb --json",
    "kb sync": "--kb --check --json",
    "kb search": "-k --threshold --kb --embedder --json",
    "kb export": "--kb --json",
    "kb embedder": "--kb --json",
    "kb stats": "--kb --all --json",
    "kb suggest": "-n --limit --threshold --kb --seed --encoding --columns --unvalidated --json",
    "kb prune": "--out --size --method --kb --seed --force --json",
    "kb finetune": "--kb --out --epochs --seed --json",
    "faults run": "--source --tests --out --root --python --jobs --sample --fresh --fork "
    "--no-fork --pytest-arg --test-timeout --memory --pass-env --scheduler --json",
    "faults select": "--budget --strategy --score-on --withhold --out --plot --seed --json",
    "faults admit": "--root --python --test-timeout --memory --pass-env --json",
    "models save": "--model --embedder --kb --json",
    "models check": "--json",
}


def test_the_names_are_those_of_the_manual():
    listed = re.findall(r"`(\w+)", "".join(re.findall(r"(?m)^\|.*?\|", _names_table())))
    assert sorted(listed) == sorted(stepsmith.__all__) == dir(stepsmith)
    assert set(NAMES.split()) <= set(listed)
    for name in listed:
        assert getattr(stepsmith, name).__name__ == name


def _names_table():
    return MANUAL.partition("| Name | Is |")[2].partition("\n\n")[0]


def test_errors_keep_their_family_and_exit_codes():
    for error, code in ((InputError, 2), (stepsmith.UnfinishedError, 3)):
        assert issubclass(error, stepsmith.StepsmithError) and error.exit_code == code


@pytest.mark.parametrize("written", SIGNATURES, ids=lambda written: written.partition("(")[0])
def test_a_released_call_still_works(written):
    (released,) = ast.parse(f"def {written}: pass").body
    function = getattr(stepsmith, released.name, None) or getattr(KnowledgeBase, released.name)
    now = dict(inspect.signature(function).parameters)
    arguments = released.args
    by_place = [name for name, each in now.items() if each.kind is not each.KEYWORD_ONLY]
    assert by_place == [each.arg for each in arguments.args]
    defaults = [None] * (len(by_place) - len(arguments.defaults)) + arguments.defaults
    for argument, default in zip(
        arguments.args + arguments.kwonlyargs, defaults + arguments.kw_defaults, strict=True
    ):
        found = now.pop(argument.arg)
        assert (found.default is found.empty) == (default is None)
        assert default is None or ast.literal_eval(default) in (..., found.default)
        assert argument.arg == "self" or re.search(rf"[`( ]{argument.arg}[`,)=]", MANUAL)
    assert all(added.default is not added.empty for added in now.values())


@pytest.mark.parametrize("kind", FIELDS, ids=lambda kind: kind.__name__)
def test_a_result_keeps_its_fields(kind):
    for name in FIELDS[kind].split():
        assert name in {field.name for field in dataclasses.fields(kind)} or hasattr(kind, name)
        assert re.search(rf"`{name}(\(\))?`", MANUAL), name


def test_every_setting_is_in_the_manual():
    for field in dataclasses.fields(Settings):
        assert f"| `{field.name}` |" in MANUAL


def test_a_released_command_line_still_works():
    now = {name: flags_of(command) for name, command in commands()}
    for name, flags in COMMANDS.items():
        assert set(flags.split()) <= now[name], name


def test_one_text_does_for_a_list(tmp_path):
    (tmp_path / "pairs.csv").write_text("step,code\nOpen the valve,v.open()\nShut it,v.shut()\n")
    (tmp_path / "case.csv").write_text("Was\nOpen the valve\n")
    kb = KnowledgeBase.build("pairs.csv", markers="section", embedder="none")
    assert kb.markers == ("section",)
    assert kb.remove(steps="Shut it").removed == 1
    assert [len(found) for found in kb.search_many("Open the valve")] == [1]
    assert stepsmith.read_document("case.csv", columns="action=Was").procedures[0].steps
    made = stepsmith.generate("case.csv", model="none", columns="action=Was", without="ranking")
    assert made.tests[0].steps[0].code == "v.open()"
    assert (kb.path, len(kb.pairs)) == (tmp_path.resolve() / ".stepsmith", 1)


def test_settings_that_are_made_in_code_are_checked_too():
    with pytest.raises(InputError, match="k is 0; it must be 1 or more"):
        Settings(k=0)
