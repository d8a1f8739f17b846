import pytest

from gitkit import GitError, step


def test_published_branch(workspace, repo, origin):
    """A pushed branch can be used from a clone."""
    with step('Start a new branch "review"'):
        repo.switch("review", create=True)

    try:
        with step('Commit a file "spec.md" with the content "Open questions"'):
            repo.commit_file("spec.md", "Open questions")

        with step('Push "review" to origin'):
            repo.push("review")

        with step('Verify that the branch "review" exists on origin'):
            assert "review" in origin.branches()

        with step('Make a clone of origin named "reviewer"'):
            clone = workspace.clone(origin, "reviewer")

        with step('In the clone, switch to the branch "review"'):
            clone.switch("review")

        with step('Verify that "spec.md" in the clone contains "questions"'):
            assert "questions" in clone.read("spec.md")

        with step('Try to switch to "approved" and verify that it fails'):
            with pytest.raises(GitError):
                repo.switch("approved")
    finally:
        with step("Remove the clone from the disk"):
            workspace.remove(clone)
