"""Measuring quality on a knowledge base's own held-out pairs."""
