"""Drafting a test one step at a time: with no model, a small one, or the published recipes."""
