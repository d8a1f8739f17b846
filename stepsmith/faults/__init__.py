"""Which test kills which mutant, and the compact suites and the gate that follow from it."""
