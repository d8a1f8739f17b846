import pytest

from gitkit import GitError, ResetMode, step


def make_commits(repo, count):
    """Add commits that each change the same file."""
    for _ in range(count):
        repo.commit_file("counter.txt", str(repo.commit_count()))


def test_hard_reset(repo):
    """A hard reset does not move a tag."""
    with step("Make 4 commits"):
        make_commits(repo, 4)

    with step('Create an annotated tag "rc1" with the message "Candidate"'):
        repo.tags.create("rc1", message="Candidate")

    with step("Do a hard reset by 3 commits"):
        repo.reset(ResetMode.HARD, commits=3)

    with step("Check that the log holds just 2 commits"):
        assert repo.commit_count() == 2

    with step('Verify that the tag "rc1" does not point at the latest commit'):
        assert repo.tags.target("rc1") != repo.head().sha

    with step(
        'Try to create the tag "rc1" again and verify that git refuses with "already exists"'
    ):
        with pytest.raises(GitError, match="already exists"):
            repo.tags.create("rc1")

    with step('Remove the tag "rc1"'):
        repo.tags.delete("rc1")

    with step('Check that the latest commit message starts with "Update"'):
        assert repo.head().message.startswith("Update")
