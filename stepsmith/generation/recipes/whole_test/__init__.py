"""A large model writes the whole test: brief, write, look up, check, repair."""
