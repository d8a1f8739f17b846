"""Keeping a knowledge base small, healthy and worth adding to."""
