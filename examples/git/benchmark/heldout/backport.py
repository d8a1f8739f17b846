from gitkit import step


def test_backport(repo):
    """A fix is carried to a maintenance branch."""
    with step('Create a branch "stable"'):
        repo.create_branch("stable")

    with step('Commit a file "feature.txt" with the content "dark mode"'):
        repo.commit_file("feature.txt", "dark mode")

    with step('Commit "fix.txt" with the text "close the handle"'):
        repo.commit_file("fix.txt", "close the handle")

    with step("Make a note of the current commit"):
        noted = repo.head()

    with step('Change to the branch "stable"'):
        repo.switch("stable")

    with step("Cherry-pick the noted commit"):
        repo.cherry_pick(noted)

    with step('Verify that "fix.txt" contains "handle"'):
        assert "handle" in repo.read("fix.txt")

    with step('Check that there is no file "feature.txt"'):
        assert not repo.exists("feature.txt")

    with step("The history should have 2 commits"):
        assert repo.commit_count() == 2

    with step('Tag the current commit as "stable-1"'):
        repo.tags.create("stable-1")

    with step('Check that the tag "stable-1" is listed'):
        assert "stable-1" in repo.tags.names()
