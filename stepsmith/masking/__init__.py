"""Finding secrets in the team's code, and putting placeholders in their place."""

from stepsmith.masking.masker import (
    PLACEHOLDER,
    SEPARATOR,
    Masked,
    Masker,
    map_texts,
    spellings,
    texts_in,
)

__all__ = ["PLACEHOLDER", "SEPARATOR", "Masked", "Masker", "map_texts", "spellings", "texts_in"]
