"""Drafting a step from known code, with no model: ranking it, adapting it and checking it."""
