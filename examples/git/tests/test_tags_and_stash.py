import pytest

from gitkit import FileStatus, GitError, step


def test_tags_mark_a_release(repo):
    """Tags are created once, and can be deleted."""
    with step('Tag the current commit as "nightly"'):
        repo.tags.create("nightly")

    with step('Create an annotated tag "v1.0" with the message "First release"'):
        repo.tags.create("v1.0", message="First release")

    with step('Verify that the tag "v1.0" exists'):
        assert "v1.0" in repo.tags.names()

    with step('Verify that the tag "v1.0" points at the latest commit'):
        assert repo.tags.target("v1.0") == repo.head().sha

    with step(
        'Try to create the tag "v1.0" again and verify that git refuses with "already exists"'
    ):
        with pytest.raises(GitError, match="already exists"):
            repo.tags.create("v1.0")

    with step('Delete the tag "nightly"'):
        repo.tags.delete("nightly")

    with step('Confirm that the tag "nightly" is gone'):
        assert "nightly" not in repo.tags.names()


def test_stash_shelves_an_edit(repo):
    """A stashed edit leaves the working tree and comes back."""
    with step('Replace the content of "README.md" with "Half an idea"'):
        repo.write("README.md", "Half an idea")

    with step("Stash the changes"):
        repo.stash.push()

    with step("Make sure there is nothing to commit"):
        assert repo.is_clean()

    with step("Verify that the stash has 1 entry"):
        assert repo.stash.count() == 1

    with step("Pop the stash"):
        repo.stash.pop()

    with step('Verify that "README.md" is modified'):
        assert repo.status("README.md") == FileStatus.MODIFIED

    with step("Verify that the stash is empty"):
        assert repo.stash.count() == 0
