from gitkit import FileStatus, MergeOutcome, step


def test_abandoned_merge(repo):
    """A conflicting branch is given up."""
    with step('Create the branch "metric" and switch to it'):
        repo.switch("metric", create=True)

    with step('Add and commit "units.txt" containing "metres"'):
        repo.commit_file("units.txt", "metres")

    with step('Switch back to the "main" branch'):
        repo.switch("main")

    with step('Commit a file "units.txt" with the content "feet"'):
        repo.commit_file("units.txt", "feet")

    with step('Merge "metric" into the current branch'):
        outcome = repo.merge("metric")

    with step("Check that the merge ended in a conflict"):
        assert outcome == MergeOutcome.CONFLICT

    with step('The status of "units.txt" should be conflicted'):
        assert repo.status("units.txt") == FileStatus.CONFLICTED

    with step("Cancel the merge"):
        repo.abort_merge()

    with step('Verify that "units.txt" does not contain "metres"'):
        assert "metres" not in repo.read("units.txt")

    with step('Force-delete the branch "metric"'):
        repo.delete_branch("metric", force=True)

    with step('Confirm that the branch "metric" is gone'):
        assert "metric" not in repo.branches()
