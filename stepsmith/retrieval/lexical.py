"""BM25, for the identifiers, numbers and negations that embeddings blur."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_CAMEL_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_IRREGULAR_NEGATION = re.compile(r"\b(cannot|can['’]t|won['’]t)\b")
_SHORT_NEGATION = re.compile(r"n['’]t\b")
_TOKEN = re.compile(r"(?:(?<![\w.])-)?\d+(?:\.\d+)*|[^\W\d_]+")


def tokenize(text: str) -> list[str]:
    """Lower-case words and numbers. Nothing is a stop word: "on", "off" and "not" decide steps."""
    text = _CAMEL_JOINT.sub(" ", text).casefold()
    text = _IRREGULAR_NEGATION.sub(lambda m: "will not" if m[0][0] == "w" else "can not", text)
    return _TOKEN.findall(_SHORT_NEGATION.sub(" not", text))


class LexicalIndex:
    def __init__(self, texts: Sequence[str]) -> None:
        import bm25s

        documents = [tokenize(text) for text in texts]
        self._size = len(documents)
        self._vocabulary = {token for document in documents for token in document}
        self._index = bm25s.BM25()
        if self._vocabulary:
            self._index.index(documents, show_progress=False)

    def scores(self, query: str) -> NDArray[np.float32]:
        """The BM25 score of every text, in order; 0 for one that shares no word with the query."""
        tokens = [token for token in tokenize(query) if token in self._vocabulary]
        if not tokens:
            return np.zeros(self._size, dtype=np.float32)
        return np.asarray(self._index.get_scores(tokens), dtype=np.float32)
