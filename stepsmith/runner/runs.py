"""Running tests once in a fresh process, or many times from a process that forks."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from stepsmith.runner.options import RunOptions
from stepsmith.runner.process import Child
from stepsmith.runner.results import CaseResult, Run
from stepsmith.runner.watch import Session, watch
from stepsmith.runner.workspace import Workspace

# macOS has fork, but its system libraries are not safe after it.
CAN_FORK = sys.platform == "linux"

_SLOWDOWN = 10
# Beyond its slowed-down usual time, a test gets this much: at first, and once one has hung.
_CPU_SLACK = (1.0, 0.02)
_WALL_SLACK = (5.0, 1.0)


def run_pytest(
    workspace: Workspace,
    paths: Sequence[str],
    options: RunOptions | None = None,
    *,
    only: Sequence[str] | None = None,
    cover: Sequence[str] = (),
) -> Run:
    """Run tests as `python -m pytest PATHS` would, in the copy's root.

    `only` picks collected tests by id, and orders them. `cover` names the files and folders whose
    line and branch coverage each test should carry. A test that hangs or ends the process does
    not keep the others from running.
    """
    chosen = options or RunOptions()

    def attempt(tests: Sequence[str] | None, hung: bool) -> Session:
        setup = {"mode": "once", "only": tests, "cover": cover}
        with closing(Child(workspace, chosen, _setup(paths, chosen, setup))) as child:
            return watch(child, chosen, lambda test, hung: chosen.timeout)

    # Coverage is read when the process ends, so it is lost with the process.
    return _to_the_end(attempt, only, start_over=bool(cover))


def _setup(paths: Sequence[str], options: RunOptions, more: Mapping[str, Any]) -> dict[str, Any]:
    return {"arguments": [*options.pytest_args, *paths], **more}


def _to_the_end(
    attempt: Callable[[Sequence[str] | None, bool], Session],
    tests: Sequence[str] | None,
    *,
    start_over: bool = False,
) -> Run:
    first = session = attempt(tests, False)
    results: dict[str, CaseResult] = {}
    while True:
        found = session.run.tests
        results |= {t.id: t for t in (found[-1:] if session.cut_short and start_over else found)}
        left = [test for test in session.planned if test not in results]
        if not (session.cut_short and left):
            break
        session = attempt(left, any(t.outcome in ("timeout", "memory") for t in results.values()))
    return replace(
        session.run,
        tests=tuple(results[test] for test in first.planned if test in results),
        missing=tuple(dict.fromkeys(first.run.missing + session.run.missing)),
    )


class Rerunner:
    """Runs tests of one suite again and again, each time on a changed file, for outcomes alone.

    Each run is a fork of a process that has collected the tests, with the changed functions
    swapped in. Where that would differ from a fresh start, it is a fork of a process that has only
    imported pytest, or else a new process.

    Outside the copy, a changed run may replace or delete only what an unchanged run does too.

    `observer` is the folder of a package that is loaded beside the tests. Its `install()` returns
    an object whose `begin(order)` is called before each test, and whose `end()` gives its `notes`.
    """

    def __init__(
        self,
        workspace: Workspace,
        paths: Sequence[str],
        options: RunOptions,
        *,
        usual_seconds: Mapping[str, float],
        fork: bool = True,
        observer: Path | None = None,
    ) -> None:
        self._observer = observer
        self._workspace, self._paths, self._options = workspace, paths, options
        self._usual = dict(usual_seconds)
        # Any test may be the one that pays for a shared fixture.
        self._shared_seconds = 3 * max(usual_seconds.values(), default=0)
        self._modes = ["collected", "imported"] if fork and CAN_FORK else []
        self._servers: dict[str, Child] = {}
        self._usual_paths: set[str] = set()

    def run(
        self,
        tests: Sequence[str],
        change: tuple[str, bytes] | None = None,
        *,
        reimport: bool = False,
        order: Mapping[str, Any] | None = None,
        seconds: float | None = None,
    ) -> Run:
        """`change` is a file and its content. Set `reimport` if the change runs on import.

        `order` is for the observer. `seconds` replaces each test's usual time limit.
        """

        def once(
            left: Sequence[str] | None, hung: bool, change: tuple[str, bytes] | None
        ) -> Session:
            request: dict[str, Any] = {"only": left, "changed": change and change[0], "hung": hung}
            request |= {"order": order, "seconds": seconds, "usual_paths": [*self._usual_paths]}
            for mode in [*self._modes, "once"]:
                if reimport and mode == "collected":
                    continue
                session = self._attempt(mode, request, change)
                if not session.declined:
                    break
            if not change:
                self._usual_paths |= session.changed_outside
            return session

        def attempt(left: Sequence[str] | None, hung: bool) -> Session:
            session = once(left, hung, change)
            if session.stopped_outside:
                once(left, hung, None)
                if session.stopped_outside & self._usual_paths:
                    return once(left, hung, change)
            return session

        return _to_the_end(attempt, tests)

    def close(self) -> None:
        while self._servers:
            self._servers.popitem()[1].close()

    def _attempt(
        self, mode: str, request: Mapping[str, Any], change: tuple[str, bytes] | None
    ) -> Session:
        def seconds_for(test: str, hung: bool) -> float:
            if request["seconds"] is not None:
                return float(request["seconds"])
            hung = hung or request["hung"]
            usual = self._usual.get(test, self._options.timeout)
            slack = _WALL_SLACK[hung] + self._shared_seconds
            return min(self._options.timeout, _SLOWDOWN * usual + slack)

        if mode != "once" and not self._serving(mode):
            return Session(declined=True)
        try:
            with self._workspace.changed(*change) if change else nullcontext():
                if mode == "once":
                    with closing(self._start(mode, request)) as child:
                        return watch(child, self._options, seconds_for)
                self._servers[mode].forget_output()
                self._servers[mode].send(request)
                session = watch(self._servers[mode], self._options, seconds_for)
                if not session.ready:
                    self._servers.pop(mode).close()
                return session
        finally:
            self._workspace.restore()

    def _serving(self, mode: str) -> bool:
        if mode not in self._servers:
            self._servers[mode] = self._start(mode, {})
            session = watch(self._servers[mode], self._options, lambda test, hung: 0)
            if session.ready and not session.run.collection_errors:
                self._workspace.keep()  # Collection may make files that the tests need.
            else:
                self._servers.pop(mode).close()
                self._modes.remove(mode)
        return mode in self._servers

    def _start(self, mode: str, request: Mapping[str, Any]) -> Child:
        setup = {
            "mode": mode,
            "brief": True,
            "usual_paths": [],
            "observer": self._observer and str(self._observer),
            "cpu_limits": {test: _SLOWDOWN * usual for test, usual in self._usual.items()},
            "cpu_slack": (_CPU_SLACK[0] + self._shared_seconds, _CPU_SLACK[1]),
            **request,
        }
        return Child(self._workspace, self._options, _setup(self._paths, self._options, setup))
