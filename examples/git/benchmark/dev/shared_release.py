from gitkit import step


def test_shared_release(workspace, repo, origin):
    """A release made in one clone is seen in another."""
    with step('Clone origin into "build-server"'):
        clone = workspace.clone(origin, "build-server")

    try:
        with step('In the clone, commit a file "VERSION" with the content "3.1"'):
            clone.commit_file("VERSION", "3.1")

        with step('From the clone, push "main"'):
            clone.push("main")

        with step("Verify that origin has 2 commits"):
            assert origin.commit_count() == 2

        with step('Verify that the file "VERSION" does not exist'):
            assert not repo.exists("VERSION")

        with step("Pull the latest changes from origin"):
            repo.pull()

        with step('Verify that the content of "VERSION" is exactly "3.1"'):
            assert repo.read("VERSION") == "3.1"

        with step('Create an annotated tag "v3.1" with the message "Autumn release"'):
            repo.tags.create("v3.1", message="Autumn release")

        with step('Verify that the message of the tag "v3.1" is "Autumn release"'):
            assert repo.tags.message("v3.1") == "Autumn release"

        with step('Verify that the tag "v3.0" does not exist'):
            assert "v3.0" not in repo.tags.names()
    finally:
        with step("Delete the clone"):
            workspace.remove(clone)
