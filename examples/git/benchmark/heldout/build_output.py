from gitkit import FileStatus, step


def test_build_output(repo):
    """Build output stays out of the history."""
    with step('Add "*.o" to the ignore list'):
        repo.ignore("*.o")

    with step('Create a file "main.c" with the content "int main;"'):
        repo.write("main.c", "int main;")

    with step('Put the text "object code" in a new file "main.o"'):
        repo.write("main.o", "object code")

    with step('Verify that "main.o" is ignored'):
        assert repo.status("main.o") == FileStatus.IGNORED

    with step('Stage everything and commit it as "Add the source"'):
        repo.stage_all()
        repo.commit("Add the source")

    with step('Make sure "main.c" is tracked'):
        assert "main.c" in repo.tracked_files()

    with step('Make sure "main.o" is not tracked'):
        assert "main.o" not in repo.tracked_files()

    with step('Rename "main.c" to "app.c" with git'):
        repo.move("main.c", "app.c")

    with step("Check that the working tree is not clean"):
        assert not repo.is_clean()

    with step('Commit the staged changes with the message "Rename the source"'):
        repo.commit("Rename the source")

    with step('Verify that the file "app.c" exists'):
        assert repo.exists("app.c")
