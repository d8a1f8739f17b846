"""The ways to turn a plan into a test."""
