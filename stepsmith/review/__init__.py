"""The loop around a generated test: checking it, revising it, and reporting on it."""
