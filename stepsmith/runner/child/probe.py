"""The pytest plugin that picks the tests and reports on each."""

from __future__ import annotations

import os
import signal
import threading
import traceback
from collections.abc import Callable, Generator
from pathlib import Path
from time import perf_counter
from typing import Any

import pytest

from .channel import Channel
from .forks import serve
from .measure import Measurement
from .swap import Swapper

_MESSAGE_LIMIT = 4000
_FRAME_LIMIT = 60
_NOT_TRAITS = frozenset({"parametrize", "usefixtures", "filterwarnings", "skipif"})
_MACHINERY = frozenset({"_pytest", "pluggy", "importlib", __package__})
_HAS_CPU_TIMER = hasattr(signal, "setitimer")

Wrapper = Generator[None, Any, None]


class OutOfTime(BaseException):
    """Not an Exception, so that the code under test does not catch it."""


class Probe:
    def __init__(
        self,
        channel: Channel,
        setup: dict[str, Any],
        measurement: Measurement | None,
        observer: Any,
        after_fork: Callable[[], None],
    ) -> None:
        self._observer = observer
        self._channel, self._setup, self._measurement = channel, setup, measurement
        self._after_fork = after_fork
        self._root = Path(setup["root"])
        self._brief = setup.get("brief", False)
        self._result: dict[str, Any] = {}
        self._raised: BaseException | None = None
        self._out_of_time = False
        self._subtest_passed = False

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: Any, args: list[str]) -> Wrapper:
        """The project's settings may ask for workers or a tracer, which would hide the tests."""
        known = early_config.known_args_namespace
        if hasattr(known, "no_cov"):
            known.no_cov = True
            args.append("--no-cov")
        if hasattr(known, "numprocesses"):
            args.append("-n0")
        outcome = yield
        if outcome.excinfo:
            error = outcome.excinfo[1]
            where = self._relative(str(getattr(error, "path", "")))
            self._channel.send("error", **self._describe(error.__cause__ or error, where))

    def pytest_exception_interact(self, call: Any, report: Any) -> None:
        if report.when == "collect":
            error = call.excinfo.value
            if isinstance(error, pytest.Collector.CollectError):
                error = error.__cause__ or error
            self._channel.send("error", **self._describe(error, report.nodeid))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        by_id = {item.nodeid: item for item in session.items}
        if self._brief:
            _silence_the_terminal(session.config.pluginmanager)
            for item in session.items:
                # Formatting a traceback takes longer than most tests.
                item.repr_failure = item._repr_failure_py = _no_traceback  # type: ignore[method-assign,assignment]
        if self._setup["mode"] == "collected":
            self._serve()
        only = self._setup.get("only")
        wanted = list(by_id if only is None else only)
        session.items[:] = [by_id[test] for test in wanted if test in by_id]
        self._channel.send(
            "planned",
            tests=[test for test in wanted if test in by_id],
            missing=[test for test in wanted if test not in by_id],
            collected=[] if wanted else list(by_id),
        )

    def _serve(self) -> None:
        if threading.active_count() > 1:
            os._exit(0)  # A fork would lack the threads that collection started.
        swapper = Swapper(self._root)
        request = serve(
            self._channel,
            before_fork=lambda request: swapper.prepare(request["changed"] or ""),
            after_fork=self._after_fork,
        )
        self._setup.update(request)
        if request["changed"] and not swapper.swap(request["changed"]):
            self._channel.send("declined")
            os._exit(0)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, exitstatus: int) -> Wrapper:
        if self._setup["mode"] == "collected":
            # What the session set up belongs to the server, which is not finished with it.
            self._channel.send("done", code=int(exitstatus))
            os._exit(0)
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: object) -> Wrapper:
        self._channel.send("start", id=item.nodeid)
        self._result = {"outcome": "passed"}
        self._out_of_time = False
        self._subtest_passed = False
        if self._measurement:
            self._measurement.enter(item.nodeid)
        if self._observer:
            self._observer.begin(self._setup["order"])
        self._start_timer(item.nodeid)
        started = perf_counter()
        outcome = yield
        self._stop_timer()
        result = {**self._result, "seconds": perf_counter() - started}
        if self._observer:
            result["notes"] = self._observer.end()
        if self._measurement:
            result["spawns"] = self._measurement.leave()
        if not self._brief:
            result["markers"] = sorted({mark.name for mark in item.iter_markers()} - _NOT_TRAITS)
        if self._out_of_time:
            result["outcome"] = "timeout"
            self._setup["hung"] = True
        if outcome.excinfo is None:
            (self._channel.hold if nextitem else self._channel.send)("test", **result)
        elif self._out_of_time:  # The interruption hit pytest itself, which cannot go on.
            self._channel.send("timeout")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: Any) -> Wrapper:
        if self._out_of_time:
            self._stop_timer()
        # The exception of a unittest test is put into `call` only while its report is made.
        yield
        self._raised = call.excinfo.value if call.excinfo else None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        raised, self._raised = self._raised, None
        if self._result.get("outcome") in ("failed", "error"):
            return
        # Only a subtest's report has a context. Skipped subtests count only if none has passed.
        if hasattr(report, "context") and not report.failed:
            self._subtest_passed = self._subtest_passed or report.passed
            if self._subtest_passed:
                self._result = {"outcome": "passed"}
                return
        expected_to_fail = hasattr(report, "wasxfail")
        if report.failed:
            outcome = "failed" if report.when == "call" else "error"
        elif report.skipped:
            outcome = "xfailed" if expected_to_fail else "skipped"
        elif expected_to_fail:
            outcome = "xpassed"
        else:
            return
        self._result = {"outcome": outcome}
        if raised is not None and not self._brief:
            self._result["failure"] = self._describe(raised, report.when)
        elif report.longrepr and not self._brief:
            self._result["failure"] = {"message": str(report.longrepr), "where": report.when}

    def _start_timer(self, test: str) -> None:
        """Counts CPU time, so that a busy machine does not look like a loop."""
        limit = self._setup.get("cpu_limits", {}).get(test)
        if limit is not None and _HAS_CPU_TIMER:
            signal.signal(signal.SIGPROF, self._interrupt)
            slack = self._setup["cpu_slack"][self._setup["hung"]]
            signal.setitimer(signal.ITIMER_PROF, limit + slack, 0.1)

    def _stop_timer(self) -> None:
        if self._brief and _HAS_CPU_TIMER:
            signal.setitimer(signal.ITIMER_PROF, 0)

    def _interrupt(self, number: int, frame: object) -> None:
        self._out_of_time = True
        raise OutOfTime

    def _describe(self, error: BaseException, where: str) -> dict[str, Any]:
        places = [
            (frame.f_code.co_filename, line, frame.f_code.co_name)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if str(frame.f_globals.get("__name__")).partition(".")[0] not in _MACHINERY
        ]
        if isinstance(error, SyntaxError) and error.filename:
            places.append((error.filename, error.lineno or 0, "<module>"))
        if len(places) > _FRAME_LIMIT:
            del places[_FRAME_LIMIT // 2 : -_FRAME_LIMIT // 2]
        try:
            # A missing fixture has its message in a report alone.
            missing_fixture = isinstance(error, pytest.FixtureLookupError)
            message = error.formatrepr().errorstring if missing_fixture else str(error)  # type: ignore[attr-defined]
        except Exception:
            message = "(its message cannot be shown)"
        frames = [
            (self._relative(file) or file, line, function, bool(self._relative(file)))
            for file, line, function in places
        ]
        return {
            "exception": type(error).__name__,
            "message": message.replace(f"{self._root}{os.sep}", "")[:_MESSAGE_LIMIT],
            "frames": frames,
            "where": where,
        }

    def _relative(self, file: str) -> str:
        path = Path(file)
        return path.relative_to(self._root).as_posix() if path.is_relative_to(self._root) else ""


def _no_traceback(*arguments: object, **keywords: object) -> str:
    return "failed"


def _silence_the_terminal(plugins: pytest.PytestPluginManager) -> None:
    """Nobody reads it, and it takes a tenth of a quick test's time. Others still use its writer."""
    if reporter := plugins.get_plugin("terminalreporter"):
        plugins.unregister(reporter)
        for event in ("logstart", "logreport", "logfinish"):
            setattr(reporter, f"pytest_runtest_{event}", None)
        plugins.register(reporter, "terminalreporter")
