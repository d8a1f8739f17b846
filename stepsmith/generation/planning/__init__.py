"""From documents to the files to write, and the steps that each needs drafted."""
