import base64
import json
import logging
import subprocess
from pathlib import Path

import pytest

from stepsmith.credentials import redacted
from tests.llm.servers import BedrockServer, Failure, OpenAIServer, Raw
from tests.resilience.bench import CHORES, GENERATE, edit, note, write_procedures

# Each secret here holds this word, in one of the forms in which it could travel.
SIGNS = (b"secret", base64.b64encode(b"me:url/secret"))


@pytest.fixture(autouse=True)
def secrets(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_hub_secret")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "session-secret")
    monkeypatch.setenv("HTTPS_PROXY", "http://me:proxy-secret@127.0.0.1:9")


def leaks(*texts):
    files = [path for path in Path().rglob("*") if path.is_file() and ".git" not in path.parts]
    contents = [*(text.encode() for text in texts), *map(Path.read_bytes, files)]
    return [content for content in contents if any(sign in content for sign in SIGNS)]


@pytest.mark.parametrize("place", ["key", "url", "aws variables", "aws file"])
def test_a_server_that_echoes_its_headers(bench, cli, monkeypatch, tmp_path, caplog, place):
    caplog.set_level(logging.INFO)
    write_procedures("case.json", CHORES[:1])
    is_aws = place.startswith("aws")
    model = "bedrock:any" if is_aws else "openai:any"
    command = (*GENERATE, "--model", model, "--report", "report.html", "--json")

    def sent():
        names = ("Authorization", "X-Amz-Security-Token")
        return "you sent " + " ".join(server.headers[-1].get(name, "") for name in names)

    with (BedrockServer if is_aws else OpenAIServer)(note) as server:
        server.use(monkeypatch)
        if place == "url":
            url = server.url.replace("//", "//me:url%2Fsecret@")
            monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
        if place == "aws file":
            for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"):
                monkeypatch.delenv(f"AWS_{name}")
            (tmp_path / "no-aws-credentials").write_text(
                "[default]\naws_access_key_id=AKIAsecret\n"
                "aws_secret_access_key=key-secret\naws_session_token=file-secret\n"
            )
        runs = []
        for server.answer in (
            lambda body: Failure(403, sent()),
            lambda body: Failure(500, sent()),
            lambda body: Raw(sent().encode()),
            lambda body: Failure(400, f"the input is too long; {sent()}"),
            note,
        ):
            runs.append(cli(*command))
    assert [run.code for run in runs] == [2, 3, 3, 1, 0] and "you sent" in runs[0].err
    assert any(sign in sent().encode() for sign in SIGNS)
    assert not leaks(caplog.text, *(run.out + run.err for run in runs))


def test_a_batch_error_that_quotes_a_key(bench, cli):
    write_procedures("case.json", CHORES[:1])
    cli(*GENERATE, "--model", "batch:job")
    request = json.loads(Path("job/requests.jsonl").read_text())
    Path("job/responses.jsonl").write_text(json.dumps(request | {"error": "no: session-secret"}))
    assert "no: ***" in cli(*GENERATE, "--model", "batch:job").err


def test_ruff_and_git_get_none(bench, cli, monkeypatch):
    children, launch = {}, subprocess.Popen.__init__

    def watched(process, command, **options):
        children[Path(command[0]).stem] = options.get("env")
        launch(process, command, **options)

    monkeypatch.setenv("OPENAI_API_KEY", "sk-dummy-secret")
    monkeypatch.setattr(subprocess.Popen, "__init__", watched)
    cli(*GENERATE)
    conflict = '<<<<<<< a\n"markers": ["a"]\n=======\n"markers": ["b"]\n>>>>>>> b'
    edit(".stepsmith/kb.json", '  "markers": []', conflict)
    assert cli("kb", "sync").code == 0
    assert all(children[name] and "secret" not in str(children[name]) for name in ("ruff", "git"))


def test_a_test_that_was_given_one_and_fails_with_it(bench, cli):
    edit("benchkit.py", 'LOG.append("drain")', 'import os; raise OSError(os.environ["HF_TOKEN"])')
    done = cli(*GENERATE, "--run", "--pass-env", "HF_TOKEN", "--report", "report.html", "--json")
    assert done.code == 1 and "***" in done.out
    assert not leaks(done.out, done.err)


def test_a_placeholder_for_a_key_spoils_no_message(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    assert redacted("a test in us-east-1") == "a test in us-east-1"
    assert redacted("max_tokens, with the key x", "x") == "max_tokens, with the key ***"
