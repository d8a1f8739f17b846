from gitkit import MergeOutcome, step


def test_diverged_branches(repo):
    """Branches that touch different files merge cleanly."""
    with step('Create a branch "translations"'):
        repo.create_branch("translations")

    try:
        with step('Add and commit "en.txt" containing "Hello"'):
            repo.commit_file("en.txt", "Hello")

        with step('On the branch "translations", commit "fr.txt" with the content "Bonjour"'):
            repo.switch("translations")
            repo.commit_file("fr.txt", "Bonjour")

        with step('Check out the "main" branch'):
            repo.switch("main")

        with step('Merge the branch "translations"'):
            outcome = repo.merge("translations")

        with step("Verify that the merge was not a fast-forward"):
            assert outcome != MergeOutcome.FAST_FORWARD

        with step('Check that "fr.txt" exists'):
            assert repo.exists("fr.txt")

        with step('Verify that the current branch is "main"'):
            assert repo.current_branch() == "main"
    finally:
        with step('Delete the branch "translations"'):
            repo.delete_branch("translations")
