import pytest

from gitkit import GitError, step


def test_pushed_work_reaches_a_clone(workspace, repo, origin):
    """What one person pushes, another pulls."""
    with step('Clone origin into "colleague"'):
        clone = workspace.clone(origin, "colleague")

    try:
        with step('Commit a file "api.txt" with the content "version 2"'):
            repo.commit_file("api.txt", "version 2")

        with step('Push "main" to origin'):
            repo.push("main")

        with step("Verify that origin has the same latest commit as the local repository"):
            assert origin.head() == repo.head()

        with step("Pull in the clone"):
            clone.pull()

        with step('Verify that "api.txt" in the clone contains "version 2"'):
            assert "version 2" in clone.read("api.txt")
    finally:
        with step("Remove the clone"):
            workspace.remove(clone)


def test_stale_push_is_rejected(workspace, repo, origin):
    """A push that would lose someone's work is refused until it is pulled."""
    with step('Make a clone of origin named "laptop"'):
        clone = workspace.clone(origin, "laptop")

    try:
        with step('In the clone, commit a file "todo.txt" with the content "buy disks"'):
            clone.commit_file("todo.txt", "buy disks")

        with step('Push "main" from the clone'):
            clone.push("main")

        with step('Commit a file "done.txt" with the content "racked server"'):
            repo.commit_file("done.txt", "racked server")

        with step('Try to push "main" and verify that git refuses with "rejected"'):
            with pytest.raises(GitError, match="rejected"):
                repo.push("main")

        with step("Pull from origin"):
            repo.pull()

        with step('Push the branch "main"'):
            repo.push("main")

        with step("Verify that origin has 4 commits"):
            assert origin.commit_count() == 4
    finally:
        with step("Delete the clone from the disk"):
            workspace.remove(clone)
