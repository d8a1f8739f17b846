"""A client for Pyrefly, the type checker, as a process that stays up between files.

It keeps what it has worked out about the framework, so a further file takes milliseconds. Files
are sent to it as text, and its settings replace any that the project has, so it neither writes
into the project nor runs anything of it.
"""

import json
import os
import subprocess
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from stepsmith.scratch import scratch_folder

_PATIENCE_SECONDS = 120


class ServerError(Exception):
    """The type checker did not start, or stopped answering."""


class LanguageServer:
    """`settings` go into its pyrefly.toml, and `stubs` are further modules. Not for threads."""

    def __init__(self, settings: Mapping[str, Any], stubs: Mapping[str, str]) -> None:
        from pyrefly.__main__ import get_pyrefly_bin

        stack = ExitStack()
        self.close = weakref.finalize(self, stack.close)
        self._requests = 0
        folder = stack.enter_context(scratch_folder("stepsmith-types-"))
        for name, text in stubs.items():
            (folder / f"{name}.pyi").write_text(text, "utf-8")
        settings = {**settings, "search-path": [*settings["search-path"], str(folder)]}
        lines = (f"{k} = {json.dumps(v, ensure_ascii=False)}\n" for k, v in settings.items())
        try:
            (config := folder / "pyrefly.toml").write_text("".join(lines), "utf-8")
            self._process = subprocess.Popen(
                [get_pyrefly_bin(), "lsp", "--indexing-mode", "none", "--threads", "1"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd=folder,
                env={k: v for k, v in os.environ.items() if not k.startswith("PYREFLY_")},
            )
        except UnicodeEncodeError as error:
            raise ServerError("pyrefly cannot read a folder whose name is not UTF-8") from error
        except OSError as error:
            raise ServerError(f"pyrefly did not start: {error}") from error
        stack.callback(_stop, self._process)
        options = {"configPath": str(config), "displayTypeErrors": "force-on"}
        self._ask(
            "initialize",
            processId=None,
            rootUri=None,
            capabilities={"textDocument": {"diagnostic": {}}},
            initializationOptions={"pyrefly": options},
        )
        self._send(method="initialized", params={})

    @contextmanager
    def showing(self, path: Path, text: str) -> Iterator[None]:
        """Within the block, the server sees this text at `path`."""
        document = {"uri": path.as_uri(), "languageId": "python", "version": 1, "text": text}
        with self._watchdog():
            self._send(method="textDocument/didOpen", params={"textDocument": document})
        yield
        self._send(method="textDocument/didClose", params={"textDocument": {"uri": path.as_uri()}})

    def diagnostics(self, path: Path) -> list[dict[str, Any]]:
        report = self._ask("textDocument/diagnostic", textDocument={"uri": path.as_uri()})
        return list(report["items"])

    def is_defined(self, path: Path, position: Mapping[str, int]) -> bool:
        """Whether the name at a position has a definition, in any of the types that it may have."""
        document = {"uri": path.as_uri()}
        return bool(self._ask("textDocument/definition", textDocument=document, position=position))

    def _send(self, **message: object) -> None:
        assert self._process.stdin
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        try:
            self._process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            self._process.stdin.flush()
        except (OSError, ValueError) as error:
            raise ServerError("pyrefly has stopped") from error

    def _ask(self, method: str, **params: object) -> Any:
        self._requests += 1
        with self._watchdog():
            self._send(id=self._requests, method=method, params=params)
            while "method" in (message := self._receive()) or message["id"] != self._requests:
                pass
        if "error" in message:
            raise ServerError(f"pyrefly says: {message['error']['message']}")
        return message["result"]

    def _receive(self) -> Any:
        assert self._process.stdout
        length = 0
        while header := self._process.stdout.readline().strip():
            if header.lower().startswith(b"content-length:"):
                length = int(header.partition(b":")[2])
        try:
            return json.loads(self._process.stdout.read(length))
        except ValueError as error:
            raise ServerError("pyrefly has stopped") from error

    @contextmanager
    def _watchdog(self) -> Iterator[None]:
        """Ends a server that hangs, which also ends the wait for it."""
        timer = threading.Timer(_PATIENCE_SECONDS, self._process.kill)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()


def _stop(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    with suppress(OSError), process:
        pass  # Leaving the block closes the pipes, and waits for the process.
