from gitkit import FileStatus, MergeOutcome, step


def test_fast_forward(repo):
    """A branch that is simply ahead merges without a merge commit."""
    with step('Start a new branch "docs"'):
        repo.switch("docs", create=True)

    with step('Commit a file "guide.md" with the content "How to install"'):
        repo.commit_file("guide.md", "How to install")

    with step('Switch to the branch "main"'):
        repo.switch("main")

    with step('Merge "docs" into the current branch'):
        outcome = repo.merge("docs")

    with step("Verify that the merge was a fast-forward"):
        assert outcome == MergeOutcome.FAST_FORWARD

    with step('Verify that "guide.md" contains "install"'):
        assert "install" in repo.read("guide.md")

    with step('Delete the branch "docs"'):
        repo.delete_branch("docs")


def test_merge_commit_on_request(repo):
    """A merge commit can be forced where a fast-forward would do."""
    with step('Create the branch "hotfix" and switch to it'):
        repo.switch("hotfix", create=True)

    with step('Commit "patch.txt" with the text "check for null"'):
        repo.commit_file("patch.txt", "check for null")

    with step('Go back to the "main" branch'):
        repo.switch("main")

    with step('Merge "hotfix" without fast-forwarding'):
        outcome = repo.merge("hotfix", fast_forward=False)

    with step("Verify that the merge created a merge commit"):
        assert outcome == MergeOutcome.MERGE_COMMIT

    with step("Check that the last commit has 2 parents"):
        assert len(repo.head().parents) == 2


def test_conflict_is_aborted(repo):
    """Aborting a conflicting merge puts everything back."""
    with step('Create a branch "theme"'):
        repo.create_branch("theme")

    with step('Commit a file "colour.txt" with the content "blue"'):
        repo.commit_file("colour.txt", "blue")

    with step('On the branch "theme", commit "colour.txt" with the content "green"'):
        repo.switch("theme")
        repo.commit_file("colour.txt", "green")

    with step('Merge the branch "main"'):
        outcome = repo.merge("main")

    with step("Verify that the merge stopped with a conflict"):
        assert outcome == MergeOutcome.CONFLICT

    with step('Verify that "colour.txt" is conflicted'):
        assert repo.status("colour.txt") == FileStatus.CONFLICTED

    with step("Abort the merge"):
        repo.abort_merge()

    with step('Check that "colour.txt" reads "green"'):
        assert repo.read("colour.txt") == "green"
