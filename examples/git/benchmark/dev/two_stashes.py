from gitkit import step


def test_two_stashes(repo):
    """The stash holds several entries."""
    with step('Append the line "Attempt one" to "README.md"'):
        repo.append("README.md", "Attempt one")

    with step("Stash the local changes"):
        repo.stash.push()

    with step('Add the line "Attempt two" at the end of "README.md"'):
        repo.append("README.md", "Attempt two")

    with step("Stash the changes"):
        repo.stash.push()

    with step("Verify that the stash has 2 entries"):
        assert repo.stash.count() == 2

    with step("Drop the latest stash entry"):
        repo.stash.drop()

    with step("Verify that the stash is not empty"):
        assert repo.stash.count() != 0

    with step("Pop the latest stash entry"):
        repo.stash.pop()

    with step('Verify that "README.md" contains "Attempt one"'):
        assert "Attempt one" in repo.read("README.md")

    with step('Make sure "Attempt two" does not appear in "README.md"'):
        assert "Attempt two" not in repo.read("README.md")
