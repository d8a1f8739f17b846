"""What the team's code offers a test: definitions, fixtures and types, found by parsing."""
