"""From procedures to test files: retrieve, draft, check, repair and write."""
