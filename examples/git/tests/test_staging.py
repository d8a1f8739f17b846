import pytest

from gitkit import FileStatus, GitError, step


def test_new_file_is_committed(repo):
    """A new file goes from untracked to staged to committed."""
    with step('Create a file "notes.txt" with the content "first draft"'):
        repo.write("notes.txt", "first draft")

    with step('Verify that "notes.txt" is untracked'):
        assert repo.status("notes.txt") == FileStatus.UNTRACKED

    with step('Stage "notes.txt"'):
        repo.stage("notes.txt")

    with step('Verify that "notes.txt" is staged'):
        assert repo.status("notes.txt") == FileStatus.STAGED

    with step('Commit with the message "Add notes"'):
        repo.commit("Add notes")

    with step("Verify that the working tree is clean"):
        assert repo.is_clean()

    with step('Check that git tracks "notes.txt"'):
        assert "notes.txt" in repo.tracked_files()


def test_edit_is_discarded(repo):
    """An edit can be unstaged and then thrown away."""
    with step('Append the line "Work in progress" to "README.md"'):
        repo.append("README.md", "Work in progress")

    with step("Stage all changes"):
        repo.stage_all()

    with step('Unstage "README.md"'):
        repo.unstage("README.md")

    with step('Check that "README.md" shows as modified'):
        assert repo.status("README.md") == FileStatus.MODIFIED

    with step('Discard the changes to "README.md"'):
        repo.restore("README.md")

    with step('Verify that "README.md" does not contain "Work in progress"'):
        assert "Work in progress" not in repo.read("README.md")


def test_ignored_file_stays_out(repo):
    """A file that matches .gitignore is never staged."""
    with step('Add "*.log" to the ignore list'):
        repo.ignore("*.log")

    with step('Write "stack trace" to "debug.log"'):
        repo.write("debug.log", "stack trace")

    with step('Try to stage "debug.log" and verify that git refuses with "ignored"'):
        with pytest.raises(GitError, match="ignored"):
            repo.stage("debug.log")

    with step('Stage everything and commit it as "Ignore logs"'):
        repo.stage_all()
        repo.commit("Ignore logs")

    with step('Make sure "debug.log" is not tracked'):
        assert "debug.log" not in repo.tracked_files()


def test_deleted_file_is_restored(repo):
    """A file deleted by mistake comes back."""
    with step('Delete "README.md" from the disk'):
        repo.delete("README.md")

    with step('The status of "README.md" should be deleted'):
        assert repo.status("README.md") == FileStatus.DELETED

    with step('Restore "README.md"'):
        repo.restore("README.md")

    with step('Verify that the file "README.md" exists'):
        assert repo.exists("README.md")
