import pytest

from tests.eval.suite import write_lines

GOOD = '{"prediction": "f()", "reference": "f()"}\n'


def lines(*predictions):
    return [{"prediction": text, "reference": "abcdefgh"} for text in predictions]


def test_means(cli, tmp_path):
    path = write_lines(tmp_path / "run.jsonl", lines("abcdefgh", "abcd", ""))
    result = cli("score", path, "--json").json
    assert (result["n"], result["ast"], result["lcs"], result["edit"]) == (3, 1 / 3, 0.5, 0.5)
    assert "0.500 [0.000, 1.000]" in cli("score", path).out


def test_comparison_is_paired(cli, tmp_path):
    # Each step gains one letter of eight, however much the steps differ from each other.
    better = write_lines(tmp_path / "a.jsonl", lines("ab", "abcd", "abcdefg"))
    worse = write_lines(tmp_path / "b.jsonl", lines("a", "abc", "abcdef"))
    difference = cli("score", better, "--against", worse, "--json").json["difference"]
    assert difference["intervals"]["lcs"] == [0.125, 0.125]
    (tmp_path / "c.jsonl").write_text(GOOD)
    assert "no step in common" in cli("score", better, "--against", "c.jsonl").err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows(cli, tmp_path, encoding):
    (tmp_path / "run.jsonl").write_bytes(f"{GOOD}\n{GOOD}".replace("\n", "\r\n").encode(encoding))
    assert cli("score", "run.jsonl", "--json").json["n"] == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no lines"),
        (GOOD + '{"prediction": "f(', "line 2: this is not a JSON object"),
        (GOOD + '\n{"prediction": "f()"}', 'line 3: "reference" is missing'),
        ('{"prediction": null, "reference": "f()"}', 'line 1: "prediction" must be text'),
        ('{"format": 2}\n' + GOOD, "Upgrade Stepsmith"),
        (f'{{"format": 1}}\n{GOOD}' * 2, "line 3: a second run starts here"),
    ],
)
def test_malformed_files(cli, tmp_path, content, message):
    (tmp_path / "run.jsonl").write_text(content)
    outcome = cli("score", "run.jsonl")
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err
