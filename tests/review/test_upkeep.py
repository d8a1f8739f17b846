import json
from dataclasses import replace
from pathlib import Path

from stepsmith.generation.job import generate
from stepsmith.kb import KnowledgeBase
from stepsmith.kb.learning import learn
from stepsmith.kb.rows import Row
from stepsmith.kb.syncing import sync
from tests.review.suites import Project, write_suite

OPEN, PUMP, UNKNOWN = 'Open the valve "a"', "Pump 7 litres", 'Polish the "brass" rail'
RAISE = f"raise NotImplementedError('Unresolved step: {UNKNOWN}')"


def from_case(kb):
    pairs = KnowledgeBase.open(kb.path).pairs
    return [(pair.origin, pair.step, pair.code) for pair in pairs if pair.file == "test_case.py"]


def test_learning_takes_corrections_in_any_style_and_counts_them(styled, tmp_path):
    styled.generate(OPEN, PUMP, UNKNOWN, "Sing", "Repeat step 1")
    styled.edit("bench.pump(7)", "bench.pump(7)\nbench.drain()")
    styled.edit(RAISE, 'bench.note("brass")')
    kb = styled.kb.save_as(tmp_path / "kb")
    lesson = learn(kb, [styled.path])
    assert from_case(kb) == [
        ("learned", OPEN, 'bench.open("a")'),
        ("learned", PUMP, "bench.pump(7)\nbench.drain()"),
        ("learned", UNKNOWN, 'bench.note("brass")'),
    ]
    assert [step.rpartition(": ")[2] for step in lesson.unresolved] == ["Sing"]
    assert vars(lesson.acceptance) == {
        "steps": 5,
        "steps_accepted": 2,
        "lines": 7,
        "lines_accepted": 4,
    }
    again = learn(kb, [styled.path])
    assert (again.change.added, again.change.removed, again.acceptance) == (0, 0, lesson.acceptance)


def test_one_correction_redrafts_its_unedited_twins(own):
    cases = {n: [f"Pump {n} litres", f'Polish the "r{n}" rail'] for n in (2, 3, 4)}
    listed = [
        {"id": f"T{n}", "title": "T", "steps": [{"action": s} for s in steps]}
        for n, steps in cases.items()
    ]
    own.document.write_text(json.dumps({"procedures": listed}))

    def run():
        tests = generate(own.document, "out", kb=own.kb, model="none").tests
        return [[step.code for step in test.steps] for test in tests], [t.change for t in tests]

    def edit(number, old, new):
        path = Path(f"out/test_t{number}.py")
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    run()
    edit(2, "bench.pump(2)", "bench.pump(litres=2)")
    edit(2, RAISE.replace("brass", "r2"), 'bench.note("r2")')
    edit(4, "bench.pump(4)", "bench.pump(4)  # mine")
    learn(own.kb, [Path("out/test_t2.py")])
    assert run() == (
        [
            ["bench.pump(litres=2)", 'bench.note("r2")'],
            ["bench.pump(litres=3)", 'bench.note("r3")'],
            ["bench.pump(4)  # mine", 'bench.note("r4")'],
        ],
        ["unchanged", "updated", "updated"],
    )
    assert run()[1] == ["unchanged"] * 3


def test_a_correction_wins_over_mined_pairs_and_earlier_lessons(own):
    earlier = Project(own.kb, own.folder / "a")
    earlier.folder.mkdir()
    for project in (earlier, own):
        project.generate("Pump 5 litres")
    learn(own.kb, [earlier.path])
    own.edit("pump(5)", "pump(litres=5)")
    learn(own.kb, [own.path])
    assert own.kb.search("Pump 5 litres", k=1)[0].pair.code == "bench.pump(litres=5)"


def test_drafts_are_mined_only_once_accepted_and_never_doubled(own, cli):
    def rebuild():
        assert cli("kb", "build", "tests", "--force").code == 0
        return from_case(own.kb)

    own.generate(OPEN, PUMP)
    assert rebuild() == []
    assert "no one has accepted" in cli("kb", "add", own.path).err
    done = cli("kb", "learn", own.path, "--json")
    assert (done.code, done.json["accepted"]["step_share"]) == (0, 1.0)
    learned = from_case(own.kb)
    assert cli("kb", "add", "tests", "--json").json["added"] == 0
    assert cli("kb", "sync", "--check").code == 0
    assert rebuild() == learned
    own.generate(OPEN, "Pump 8 litres")
    assert cli("kb", "sync", "--check").code == 0
    assert rebuild() == learned[:1]


def test_learning_refuses_what_is_no_test(own, cli):
    Path("broken.py").write_text("def test(:\n")
    for path, cause in (
        ("absent.py", "does not exist"),
        ("broken.py", "line 1"),
        ("conftest.py", "no steps"),
    ):
        done = cli("kb", "learn", path)
        assert done.code == 2 and cause in done.err


def test_sync_follows_the_tests_and_keeps_the_rest(own, cli):
    suite = Path("tests/test_bench.py")
    Path("tests/test_copy.py").write_text(suite.read_text())
    Path("pairs.jsonl").write_text('{"step": "Rest", "code": "rest()"}\n')
    own.generate(OPEN)
    own.kb.add(["tests", "pairs.jsonl"])
    learn(own.kb, [own.path])
    for path in (own.path, Path("tests/test_copy.py"), Path("pairs.jsonl")):
        path.unlink()
    suite.write_text(suite.read_text().replace("pump(5)", "pump(litres=5)"))
    stored = Path(".stepsmith/pairs.jsonl").read_bytes()
    checked = cli("kb", "sync", "--check", "--json")
    assert (checked.code, checked.json["added"], checked.json["removed"]) == (1, 3, 24)
    assert Path(".stepsmith/pairs.jsonl").read_bytes() == stored
    assert cli("kb", "sync").code == cli("kb", "sync", "--check").code == 0
    pairs = KnowledgeBase.open().pairs
    assert {(pair.origin, pair.file) for pair in pairs} == {
        ("learned", "test_case.py"),
        ("mined", "test_bench.py"),
        ("imported", ""),
    }


def test_sync_mends_a_git_conflict(tmp_path, cli):
    kb = write_suite(tmp_path, "with")
    pairs, manifest = kb.path / "pairs.jsonl", kb.path / "kb.json"
    first, *rest = pairs.read_text().splitlines()
    ours, base, theirs = (json.dumps({"step": word, "code": f"{word}()"}) for word in "abc")
    stale = Row.of(replace(kb.pairs[0], code='bench.unlock("inlet")'), pairs).line.decode()
    conflict = [
        "<<<<<<< HEAD",
        first,
        ours,
        "||||||| base",
        base,
        "=======",
        stale,
        ours,
        theirs,
        ">>>>>>> b",
    ]
    pairs.write_text("\n".join([*conflict, *rest]))
    sides = '<<<<<<< HEAD\n"markers": ["one"]\n=======\n"markers": ["two"]\n>>>>>>> b'
    manifest.write_text(manifest.read_text().replace('  "markers": []', sides))
    assert "kb sync" in cli("kb", "export").err
    assert sync(kb.path, check=True).mended == sync(kb.path).mended == ("kb.json", "pairs.jsonl")
    mended = KnowledgeBase.open(kb.path)
    assert mended.markers == ("one", "two")
    assert [pair.step for pair in mended.pairs if pair.origin == "imported"] == ["a", "c"]
    assert [pair for pair in mended.pairs if pair.origin == "mined"] == list(kb.pairs)


def test_a_learned_step_takes_the_next_procedures_rows_and_never_its_own(own):
    step = "Polish the ${rail} twice"
    own.generate(OPEN, step, parameters=[{"rail": "first-row"}])
    own.edit(f'raise NotImplementedError("Unresolved step: {step}")', "bench.note(rail)")
    learn(own.kb, [own.path])
    assert "first-row" not in Path(".stepsmith/pairs.jsonl").read_text()
    own.path.unlink()
    assert not own.generate(step, parameters=[{"rail": "other"}]).needs_a_person
    assert own.run(rail="other") == ["other"]
    own.path.unlink()
    assert own.generate(step).needs_a_person
