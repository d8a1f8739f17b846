import pytest

from gitkit import GitError, MergeOutcome, step


def make_commits(repo, count):
    """Add commits that each change the same file."""
    for _ in range(count):
        repo.commit_file("counter.txt", str(repo.commit_count()))


def test_renamed_branch(repo):
    """A renamed branch keeps its commits."""
    with step('Start a new branch "wip"'):
        repo.switch("wip", create=True)

    with step("Make 2 commits"):
        make_commits(repo, 2)

    with step("Note the current commit"):
        noted = repo.head()

    with step('Return to "main"'):
        repo.switch("main")

    with step('Rename the branch "wip" to "topic"'):
        repo.rename_branch("wip", "topic")

    with step('Verify that the branch "wip" does not exist'):
        assert "wip" not in repo.branches()

    with step(
        'Try to delete the branch "topic" and verify that git refuses with "not fully merged"'
    ):
        with pytest.raises(GitError, match="not fully merged"):
            repo.delete_branch("topic")

    with step('Merge "topic" into the current branch'):
        outcome = repo.merge("topic")

    with step("The merge should be a fast-forward"):
        assert outcome == MergeOutcome.FAST_FORWARD

    with step("Check that HEAD is the commit noted earlier"):
        assert repo.head() == noted

    with step("Verify that the history has 3 commits"):
        assert repo.commit_count() == 3
