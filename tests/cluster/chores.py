"""Work that starts quickly, for testing the plumbing alone."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

from stepsmith.cluster import connect


class Chores:
    @contextmanager
    def open(self, site):
        yield self.do

    def do(self, chore):
        if chore == "crash":
            os._exit(7)
        if chore == "kill the worker":
            os.kill(os.getppid(), signal.SIGTERM if sys.platform == "win32" else signal.SIGKILL)
        if chore in ("hang", "kill the worker"):
            subprocess.run([sys.executable, "-c", "import time; time.sleep(600)"])
        if chore == "read":
            os.listdir(os.environ["FOLDER"])  # noqa: PTH208
        if chore == "tell":
            raise ValueError(os.environ["OPENAI_API_KEY"])
        return chore.upper()


def run(address, *chores, results=None):
    results = {} if results is None else results
    with connect(address) as cluster:
        batches = [[chore] for chore in chores]
        cluster.run(Chores(), batches, results.__setitem__, archives={}, name_of=repr)
    return results
