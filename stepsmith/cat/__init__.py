"""Coverage-adaptive testing: a few inputs that cover a taxonomy, handed over for `generate`."""
