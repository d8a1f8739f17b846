"""The hub's client reads its address at import, so these run in a process of their own."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

PROBE = """
import pathlib
from stepsmith.errors import StepsmithError
from stepsmith.llm import open_model
from stepsmith.settings import Settings
try:
    open_model(Settings(model="local:owner/model"), pathlib.Path("cache")).continues
except StepsmithError as error:
    print(error.exit_code, error)
"""


class EmptyHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(404)
        self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()

    do_GET = do_HEAD

    def log_message(self, *arguments):
        pass


@pytest.mark.parametrize(
    ("offline", "expected"), [("0", "2 owner/model is no folder"), ("1", "3 cannot download")]
)
def test_a_model_that_cannot_be_fetched(tmp_path, offline, expected):
    with ThreadingHTTPServer(("127.0.0.1", 0), EmptyHub) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        environment = {
            **os.environ,
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_OFFLINE": offline,
        }
        result = subprocess.run(
            [sys.executable, "-c", PROBE], env=environment, capture_output=True, text=True
        )
        hub.shutdown()
    assert result.stdout.startswith(expected)
    assert result.stderr == ""
