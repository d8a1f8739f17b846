from gitkit import FileStatus, step


def test_applied_stash(repo):
    """Applying a stash keeps the entry."""
    with step('Create "plan.txt" containing "step one" and stage it'):
        repo.write("plan.txt", "step one")
        repo.stage("plan.txt")

    with step('Commit with the message "Add a plan"'):
        repo.commit("Add a plan")

    with step('Overwrite "plan.txt" with "step two"'):
        repo.write("plan.txt", "step two")

    with step("Stash the uncommitted changes"):
        repo.stash.push()

    with step('Verify that the content of "plan.txt" is exactly "step one"'):
        assert repo.read("plan.txt") == "step one"

    with step("Apply the stash without removing it"):
        repo.stash.apply()

    with step("Check that the stash still has 1 entry"):
        assert repo.stash.count() == 1

    with step('Verify that "plan.txt" is not staged'):
        assert repo.status("plan.txt") != FileStatus.STAGED

    with step('Throw away the changes to "plan.txt"'):
        repo.restore("plan.txt")

    with step("Verify that there is nothing to commit"):
        assert repo.is_clean()
