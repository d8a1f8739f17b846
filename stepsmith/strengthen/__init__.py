"""Adds unit tests that gain coverage or kill mutants: a generator, an enhancer and a supervisor."""
