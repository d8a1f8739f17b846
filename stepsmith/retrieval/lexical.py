"""BM25, for the identifiers, numbers and negations that embeddings blur, and for no embedder."""

import logging
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from stepsmith.retrieval.models import Batch, Vectors, unit

_CAMEL_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_IRREGULAR_NEGATION = re.compile(r"\b(cannot|can['’]t|won['’]t)\b")
_SHORT_NEGATION = re.compile(r"n['’]t\b")
_TOKEN = re.compile(r"(?:(?<![\w.])-)?\d+(?:\.\d+)*|[^\W\d_]+")
_WORD_DIMENSIONS = 512
_TEXTS_PER_BATCH = 1000


def tokenize(text: str) -> list[str]:
    """Lower-case words and numbers. Nothing is a stop word: "on", "off" and "not" decide steps."""
    text = _CAMEL_JOINT.sub(" ", text).casefold()
    text = _IRREGULAR_NEGATION.sub(lambda m: "will not" if m[0][0] == "w" else "can not", text)
    return _TOKEN.findall(_SHORT_NEGATION.sub(" not", text))


class LexicalIndex:
    def __init__(self, texts: Sequence[str]) -> None:
        import bm25s

        logging.getLogger("bm25s").setLevel(logging.WARNING)  # It sets itself to DEBUG.
        documents = [tokenize(text) for text in texts]
        self._size = len(documents)
        self._vocabulary = Counter(token for document in documents for token in set(document))
        self._mean_length = sum(map(len, documents)) / max(1, self._size) or 1
        self._index = bm25s.BM25()
        if self._vocabulary:
            self._index.index(documents, show_progress=False)

    def scores(self, query: str) -> NDArray[np.float32]:
        """The BM25 score of every text, in order; 0 for one that shares no word with the query."""
        tokens = [token for token in tokenize(query) if token in self._vocabulary]
        if not tokens:
            return np.zeros(self._size, dtype=np.float32)
        return np.asarray(self._index.get_scores(tokens), dtype=np.float32)

    def own_score(self, query: str) -> float:
        """What a text that is the query itself would score, by bm25s's default formula."""
        tokens, k1, b = tokenize(query), self._index.k1, self._index.b
        counts = np.array([tokens.count(token) for token in tokens])
        holders = np.array([self._vocabulary[token] or 1 for token in tokens])
        rarity = np.log1p((self._size - holders + 0.5) / (holders + 0.5))
        saturation = k1 * (1 - b + b * len(tokens) / self._mean_length)
        return float(rarity @ (counts / (counts + saturation)))


class WordVectors:
    """Stands in for a model wherever steps are compared as vectors, as in ranking and pruning.

    A text is the sum of its words, and a word of its three-letter pieces, so that "mount" is near
    "mounted", and a long word outweighs "the".
    """

    fingerprint = f"words-{_WORD_DIMENSIONS}"

    def load(self) -> None:
        """There is nothing to load."""

    def batches(self, texts: Sequence[str]) -> Iterator[Batch]:
        for start in range(0, len(texts), _TEXTS_PER_BATCH):
            chunk = texts[start : start + _TEXTS_PER_BATCH]
            sums = [sum(map(_word_vector, tokenize(text) or ["?"])) for text in chunk]
            yield list(range(start, start + len(chunk))), unit(np.array(sums))


@lru_cache(maxsize=16384)
def _word_vector(word: str) -> Vectors:
    vector, marked = np.zeros(_WORD_DIMENSIONS, np.float32), f"<{word}>"
    for piece in (word, *(marked[start : start + 3] for start in range(len(word)))):
        sign, place = divmod(zlib.crc32(piece.encode()) % (2 * _WORD_DIMENSIONS), _WORD_DIMENSIONS)
        vector[place] += 1 - 2 * sign
    return vector
