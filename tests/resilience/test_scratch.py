import subprocess
import sys

from stepsmith.scratch import tuning_folder

KILLED = """
import os, pathlib, sys
from stepsmith.scratch import tuning_folder
with tuning_folder(pathlib.Path(sys.argv[1])) as folder:
    (folder / "model.safetensors").write_bytes(b"half")
    os._exit(0)
"""


def test_git_ignores_what_a_killed_tuning_left_and_the_next_removes_it(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED, tmp_path], check=True)
    (left,) = tmp_path.glob(".tuning-*")
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    assert subprocess.check_output(["git", "status", "--short"], cwd=tmp_path) == b""
    with tuning_folder(tmp_path):
        assert not left.exists()
    assert not list(tmp_path.glob(".tuning-*"))


def test_a_running_tuning_and_the_users_folder_are_left_alone(tmp_path):
    (tmp_path / ".tuning-notes").mkdir()
    with tuning_folder(tmp_path) as first, tuning_folder(tmp_path):
        assert first.is_dir()
    assert [path.name for path in tmp_path.iterdir()] == [".tuning-notes"]
