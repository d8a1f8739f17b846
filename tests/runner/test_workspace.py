import shutil

import pytest

from stepsmith.errors import InputError
from stepsmith.runner import copy_project, find_root, project_files


def test_the_copy_leaves_out_what_can_be_rebuilt_and_is_removed(project):
    left_out = [".git/HEAD", "any/pyvenv.cfg", "any/lib/x.py", "pkg/__pycache__/a.pyc"]
    root = project(dict.fromkeys(["pkg/a.py", "venv/notes.txt", *left_out], ""))
    with copy_project(root) as copy:
        found = {p.relative_to(copy.root).as_posix() for p in copy.root.rglob("*") if p.is_file()}
    assert found == {"pkg/a.py", "venv/notes.txt"}
    assert not copy.root.exists()


def test_no_write_reaches_the_users_files(project, tmp_path):
    root = project({"real.py": "mine"})
    (tmp_path / "outside").mkdir()
    (root / "link.py").symlink_to(root / "real.py")
    (root / "away").symlink_to(tmp_path / "outside")
    with copy_project(root) as copy:
        (copy.root / "link.py").write_text("by a test")
        copy.write("link.py", "by us")
        for path in ("away/x.py", "../x.py", str(root / "real.py")):
            with pytest.raises(InputError, match="outside the project"):
                copy.write(path, "")
    assert (root / "real.py").read_text() == "mine"
    assert not list((tmp_path / "outside").iterdir())


def test_restore_undoes_what_tests_did(project):
    with copy_project(project({"data/a.txt": "a", "b.txt": "b"})) as copy:
        copy.write("new/c.txt", "c")
        shutil.rmtree(copy.root / "data")
        (copy.root / "b.txt").write_text("spoilt")
        (copy.root / "new/c.txt").write_text("spoilt")
        (copy.root / "litter").mkdir()
        (copy.root / "litter/d.txt").write_text("d")
        copy.restore()
        found = {name: (copy.root / name).read_text() for name in project_files(copy.root)}
    assert found == {"data/a.txt": "a", "b.txt": "b", "new/c.txt": "c"}


def test_the_root_is_found_above_packages_and_by_its_settings(project):
    root = project({"pkg/__init__.py": "", "pkg/tests/test_a.py": "", "sub/deep/a.py": ""})
    assert find_root([root / "pkg", root / "pkg/tests"]) == root
    project({"sub/pytest.ini": ""})
    assert find_root([root / "sub/deep/a.py"]) == root / "sub"
