"""Finding the known code that suits a step best, given the test so far."""
