"""From drafted steps to a test file that the team would commit."""
