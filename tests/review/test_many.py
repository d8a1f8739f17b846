import json
from pathlib import Path

import pytest

from stepsmith.errors import InputError
from stepsmith.generation.job import Job, generate
from stepsmith.generation.project import Project


def write_case(name, case, step="Pump 7 litres"):
    Path("cases").mkdir(exist_ok=True)
    Path("cases", name).write_text(f"# {case}: A title\n\n1. {step}\n")


def test_what_goes_wrong_with_one_case_does_not_stop_the_rest(project, cli):
    for number in range(1, 7):
        write_case(f"{number}.md", f"TC-{number}")
    arguments = ("generate", "cases", "--out", "out", "--kb", project.kb.path, "--model", "none")
    assert cli(*arguments).code == 0
    Path("cases/empty.md").write_text("Nothing to do.")
    Path("out/test_tc_1.py").write_text("def test_mine(): ...\n")
    Path("out/test_tc_2.py").unlink()
    Path("out/test_tc_2.py").mkdir()
    Path("out/test_tc_3.py").write_text(Path("out/test_tc_4.py").read_text())
    write_case("5.md", "TC-5", "Pump 8 litres")
    done = cli(*arguments, "--json")
    assert done.code == 1
    assert [(case["id"], case["change"]) for case in done.json["procedures"]] == [
        ("TC-4", "unchanged"),
        ("TC-5", "updated"),
        ("TC-6", "unchanged"),
    ]
    causes = ("empty.md", "written by hand", "is a folder", 'belongs to "TC-4"')
    assert all(c in failure for c, failure in zip(causes, done.json["failures"], strict=True))
    assert len(cli(*arguments, "--force", "--json").json["procedures"]) == 5


def test_an_id_that_two_documents_use_is_a_collision(project):
    write_case("one.md", "TC-1")
    write_case("two.md", "TC-1", "Read the gauge")
    with pytest.raises(InputError, match="would both become test_tc_1"):
        generate("cases", "out", kb=project.kb, model="none")
    assert not Path("out").exists()
    generate("cases/one.md", "out", kb=project.kb, model="none")
    with pytest.raises(InputError, match=r"belongs to .* of cases.one\.md"):
        generate("cases/two.md", "out", kb=project.kb, model="none")


def test_an_edit_made_during_drafting_is_not_overwritten(project):
    project.generate("Pump 7 litres")
    project.describe("Pump 8 litres")
    job = Job([project.document], project.path, Project(project.kb))
    project.edit("pump(7)", "pump(7)  # mine")
    with pytest.raises(InputError, match="changed while its steps were drafted"):
        job.run()
    assert "# mine" in project.text


def test_only_changed_steps_reach_the_model(project):
    def requests(*steps):
        project.describe(*steps)
        result = generate(
            project.document, project.path, kb=project.kb, model="batch:b", dry_run=True
        )
        return result.estimate.calls

    project.generate("Polish the rail", "Pump 7 litres")
    assert requests("Polish the rail", "Pump 7 litres") == 1
    project.edit("raise NotImplementedError(", "print(")
    assert requests("Polish the rail", "Pump 7 litres") == 0
    assert requests("Polish the rail", "Pump 7 litres", "Oil the hinge") == 1


def test_check_reads_a_document_as_generate_did(project, cli):
    Path("case.md").write_bytes('# TC-1: T\n\n1. Open the valve "вход"\n'.encode("cp1251"))
    done = cli(
        "generate",
        "case.md",
        "--encoding",
        "cp1251",
        "--kb",
        project.kb.path,
        "--model",
        "none",
        "--json",
    )
    assert json.loads(done.out)["procedures"][0]["steps"][0]["code"] == 'bench.open("вход")'
    assert cli("check", "generated").code == 0
