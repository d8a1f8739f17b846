import pytest

from gitkit import GitError, step


def test_branch_keeps_work_apart(repo):
    """Work on a branch does not show on main."""
    with step('Create a branch "feature/login"'):
        repo.create_branch("feature/login")

    with step('Verify that the branch "feature/login" exists'):
        assert "feature/login" in repo.branches()

    with step('Switch to the branch "feature/login"'):
        repo.switch("feature/login")

    with step('Verify that the current branch is "feature/login"'):
        assert repo.current_branch() == "feature/login"

    with step('Commit a file "login.html" with the content "Sign in"'):
        repo.commit_file("login.html", "Sign in")

    with step('Switch back to "main"'):
        repo.switch("main")

    with step('Verify that the file "login.html" does not exist'):
        assert not repo.exists("login.html")


def test_unmerged_branch_is_protected(repo):
    """A branch with unmerged work is deleted only by force."""
    with step('Create the branch "spike" and switch to it'):
        repo.switch("spike", create=True)

    with step('Add and commit "idea.txt" containing "try a cache"'):
        repo.commit_file("idea.txt", "try a cache")

    with step('Check out "main"'):
        repo.switch("main")

    with step(
        'Try to delete the branch "spike" and verify that git refuses with "not fully merged"'
    ):
        with pytest.raises(GitError, match="not fully merged"):
            repo.delete_branch("spike")

    with step('Force-delete the branch "spike"'):
        repo.delete_branch("spike", force=True)

    with step('Verify that the branch "spike" no longer exists'):
        assert "spike" not in repo.branches()

    with step('Try to switch to "spike" and verify that it fails'):
        with pytest.raises(GitError):
            repo.switch("spike")
