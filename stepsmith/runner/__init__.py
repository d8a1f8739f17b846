"""Runs pytest on a throw-away copy of a project, in a child process, within limits.

    with copy_project(root) as copy:
        copy.write("tests/test_new.py", code)
        run = run_pytest(copy, ["tests/test_new.py"], RunOptions(timeout=60))

This guards against accidents. It is no sandbox: tests have the user's rights.
"""

from stepsmith.runner.options import RunOptions
from stepsmith.runner.results import CaseResult, Coverage, Failure, FileCoverage, Frame, Run
from stepsmith.runner.runs import Rerunner, run_pytest
from stepsmith.runner.workspace import Workspace, copy_project, find_root, project_files

__all__ = [
    "CaseResult",
    "Coverage",
    "Failure",
    "FileCoverage",
    "Frame",
    "Rerunner",
    "Run",
    "RunOptions",
    "Workspace",
    "copy_project",
    "find_root",
    "project_files",
    "run_pytest",
]
