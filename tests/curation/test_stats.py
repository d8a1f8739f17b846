import pytest

from tests.eval.suite import FRAMEWORK, NAMES, write_lines


def test_coverage_of_the_framework(cli, kb):
    result = cli("kb", "stats", "--json").json
    # Of seven, `step` stands only around the steps, and `drain` is called on a connected rig too.
    assert result["api"] == {
        "methods": 7,
        "used": 5,
        "share": pytest.approx(5 / 7),
        "certain": 5,
        "unused": {"rig": ["step", "Rig.calibrate"]},
    }
    assert result["stale"] == []
    assert "5 of the framework's 7 public functions and methods (71%)" in cli("kb", "stats").out


@pytest.mark.parametrize(
    ("old", "new", "step", "problem"),
    [
        ("def open_valve", "def open", "Open the inlet valve", "Rig has no `open_valve`"),
        ("def connect", "def attach", "Connect to the rig", "rig has no `connect`"),
        ("def pressure(self, ", "def pressure(self, unit, ", "Wait for the pump", "needs `tag`"),
    ],
)
def test_pairs_that_the_framework_has_left_behind(cli, kb, tmp_path, old, new, step, problem):
    (tmp_path / "suite/rig.py").write_text(FRAMEWORK.replace(old, new))
    stale = cli("kb", "stats", "--json").json["stale"]
    assert problem in next(each for each in stale if each["step"] == step)["problems"][0]
    assert not any(each["step"].startswith("Close") for each in stale)


def test_imported_pairs_have_no_types_to_go_by(cli, tmp_path):
    (tmp_path / "rig.py").write_text(FRAMEWORK)
    codes = ["rig.drain(1)", "rig.calibrate()", "rig.vent()", "log.info('x')", "names.append(1)"]
    pairs = [{"step": f"Step {n}", "code": code} for n, code in enumerate(codes)]
    cli("kb", "build", write_lines(tmp_path / "pairs.jsonl", pairs), "--framework", "rig.py")
    result = cli("kb", "stats", "--json").json
    assert (result["api"]["used"], result["api"]["certain"]) == (2, 0)
    assert [each["step"] for each in result["stale"]] == ["Step 2"]


def test_conflicts_ignore_layout_and_the_names_of_variables(cli, kb, tmp_path):
    conflicts = cli("kb", "stats", "--json").json["conflicts"]
    assert {len(each["versions"]) for each in conflicts} == {len(NAMES)}
    pairs = [
        {"step": "Stop the cache", "code": "cache.stop()"},
        {"step": "stop the cache.", "code": "first_cache.stop( )"},
        {"step": "Flush", "code": "cache.flush()"},
        {"step": "flush.", "code": "cache.flush(force=True)"},
    ]
    cli("kb", "build", write_lines(tmp_path / "pairs.jsonl", pairs), "--force")
    result = cli("kb", "stats", "--json").json
    assert [each["step"] for each in result["conflicts"]] == ["Flush"]
    assert result["api"] is None
