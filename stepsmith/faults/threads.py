"""The survey and the trials on this machine."""

import os
import queue
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from stepsmith.faults.project import Layout
from stepsmith.faults.survey import Survey
from stepsmith.faults.trials import Rig, Trial, Verdict, open_bench
from stepsmith.records import Progress
from stepsmith.runner import RunOptions, Workspace, copy_project

_MOST_BY_DEFAULT = 16
# On Windows, an endless wait ignores Ctrl-C.
_SECONDS_BETWEEN_LOOKS = 0.2


class OnThisMachine:
    def __init__(self, master: Workspace, jobs: int | None) -> None:
        self._master, self._jobs = master, jobs or min(_cores(), _MOST_BY_DEFAULT)

    def survey(self, layout: Layout, options: RunOptions, progress: Progress) -> Survey:
        with copy_project(self._master) as copy:
            return Survey(copy, layout, options, progress)

    def judge(
        self,
        rig: Rig,
        batches: Sequence[Sequence[Trial]],
        receive: Callable[[Trial, Verdict], None],
    ) -> None:
        """Each thread has a bench, and only waits for its child process."""
        waiting = queue.SimpleQueue[Sequence[Trial]]()
        for batch in batches:
            waiting.put(batch)
        results = queue.SimpleQueue[tuple[Trial, Verdict] | BaseException]()

        def work() -> None:
            try:
                with open_bench(self._master, rig) as bench, suppress(queue.Empty):
                    while True:
                        for trial in waiting.get_nowait():
                            results.put((trial, bench.judge(trial)))
            except BaseException as error:
                results.put(error)

        threads = [threading.Thread(target=work) for _ in range(min(self._jobs, len(batches)))]
        left = sum(map(len, batches))
        try:
            for thread in threads:
                thread.start()
            while left:
                try:
                    result = results.get(timeout=_SECONDS_BETWEEN_LOOKS)
                except queue.Empty:
                    continue
                if isinstance(result, BaseException):
                    raise result
                receive(*result)
                left -= 1
        finally:
            self._master.cancelled.set()
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()


def _cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return usable or 1
