"""Reading the English of a step: its values, its verbs, and the words that mean the same."""
