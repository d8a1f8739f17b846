from gitkit import FileStatus, step


def test_partial_commit(repo):
    """Only staged files are committed."""
    with step('Create a file "ready.txt" with the content "finished"'):
        repo.write("ready.txt", "finished")

    with step('Write "not yet" to "draft.txt"'):
        repo.write("draft.txt", "not yet")

    with step('Add "ready.txt" to the staging area'):
        repo.stage("ready.txt")

    with step('Check that "ready.txt" shows as staged'):
        assert repo.status("ready.txt") == FileStatus.STAGED

    with step('Commit with the message "Add the finished part"'):
        repo.commit("Add the finished part")

    with step('Verify that "draft.txt" is untracked'):
        assert repo.status("draft.txt") == FileStatus.UNTRACKED

    with step('Check that git does not track "draft.txt"'):
        assert "draft.txt" not in repo.tracked_files()

    with step("Remove all untracked files"):
        repo.clean()

    with step('Verify that the file "draft.txt" does not exist'):
        assert not repo.exists("draft.txt")

    with step("Confirm that the working tree is clean"):
        assert repo.is_clean()
