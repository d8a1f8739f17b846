import pytest

from gitkit import Author, GitError, ResetMode, step

RELEASE_BOT = Author("Release Bot", "release-bot@example.org")


def make_commits(repo, count):
    """Add commits that each change the same file."""
    for _ in range(count):
        repo.commit_file("counter.txt", str(repo.commit_count()))


def test_commit_keeps_its_author(repo):
    """A commit made for someone else names them as its author."""
    with step('Create "deps.txt" containing "zlib 1.3" and stage it'):
        repo.write("deps.txt", "zlib 1.3")
        repo.stage("deps.txt")

    with step('Commit as the release bot with the message "Bump zlib"'):
        repo.commit("Bump zlib", author=RELEASE_BOT)

    with step("Verify that the author of the last commit is the release bot"):
        assert repo.head().author == RELEASE_BOT

    with step('Verify that the last commit message is "Bump zlib"'):
        assert repo.head().message == "Bump zlib"

    with step("Try to commit with nothing staged and verify that git refuses"):
        with pytest.raises(GitError, match="nothing to commit"):
            repo.commit("Empty")


def test_amend_replaces_the_commit(repo):
    """Amending rewrites the last commit and adds none."""
    with step("Note the current commit"):
        noted = repo.head()

    with step('Amend the last commit with the message "Start the project"'):
        repo.amend("Start the project")

    with step("Verify that HEAD is no longer the noted commit"):
        assert repo.head() != noted

    with step("Check that the log holds just 1 commit"):
        assert repo.commit_count() == 1


def test_reset_moves_the_branch_back(repo):
    """A soft reset keeps the work, and a hard reset drops it."""
    with step("Remember the current commit"):
        noted = repo.head()

    with step("Make 3 commits"):
        make_commits(repo, 3)

    with step("Verify that the history has 4 commits"):
        assert repo.commit_count() == 4

    with step("Do a soft reset by 1 commit"):
        repo.reset(ResetMode.SOFT, commits=1)

    with step("Verify that the working tree is not clean"):
        assert not repo.is_clean()

    with step("Go back 2 commits with a hard reset"):
        repo.reset(ResetMode.HARD, commits=2)

    with step("Verify that HEAD is the noted commit"):
        assert repo.head() == noted


def test_revert_undoes_a_commit(repo):
    """Reverting adds a commit that takes a change back."""
    with step('Commit a file "limits.cfg" with the content "max=10"'):
        repo.commit_file("limits.cfg", "max=10")

    with step('Change "limits.cfg" to "max=0" and commit it'):
        repo.commit_file("limits.cfg", "max=0")

    with step("Note the current commit"):
        noted = repo.head()

    with step("Revert the noted commit"):
        repo.revert(noted)

    with step('Verify that the content of "limits.cfg" is exactly "max=10"'):
        assert repo.read("limits.cfg") == "max=10"

    with step('Check that the latest commit message starts with "Revert"'):
        assert repo.head().message.startswith("Revert")
