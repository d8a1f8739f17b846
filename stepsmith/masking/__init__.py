"""Finding secrets in the team's code, and putting placeholders in their place."""

from stepsmith.masking.masker import PLACEHOLDER, Masked, Masker, map_texts

__all__ = ["PLACEHOLDER", "Masked", "Masker", "map_texts"]
