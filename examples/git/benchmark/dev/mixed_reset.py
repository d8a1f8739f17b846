from gitkit import Author, FileStatus, ResetMode, step

RELEASE_BOT = Author("Release Bot", "release-bot@example.org")


def test_mixed_reset(repo):
    """A mixed reset keeps the edit but unstages it."""
    with step('Commit a file "timeout.cfg" with the content "30"'):
        repo.commit_file("timeout.cfg", "30")

    with step('Change "timeout.cfg" to "45" and commit it'):
        repo.commit_file("timeout.cfg", "45")

    with step("Do a mixed reset by 1 commit"):
        repo.reset(ResetMode.MIXED, commits=1)

    with step('Verify that "timeout.cfg" is modified'):
        assert repo.status("timeout.cfg") == FileStatus.MODIFIED

    with step('Check that "timeout.cfg" reads "45"'):
        assert repo.read("timeout.cfg") == "45"

    with step("Stage all the changes"):
        repo.stage_all()

    with step('Commit as the release bot with the message "Raise the timeout"'):
        repo.commit("Raise the timeout", author=RELEASE_BOT)

    with step('Amend the last commit with the message "Raise the timeout to 45 s"'):
        repo.amend("Raise the timeout to 45 s")

    with step('The message of the last commit should be "Raise the timeout to 45 s"'):
        assert repo.head().message == "Raise the timeout to 45 s"

    with step("Check that the release bot is still the author of the last commit"):
        assert repo.head().author == RELEASE_BOT

    with step("Check that the last commit has 1 parent"):
        assert len(repo.head().parents) == 1
