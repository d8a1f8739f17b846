"""Finding the known texts that are most like a new one."""

from stepsmith.retrieval.dense import DenseIndex
from stepsmith.retrieval.embedder import (
    NO_EMBEDDER,
    CachedEmbedder,
    downloads_for,
    embedder_name,
    open_embedder,
)
from stepsmith.retrieval.lexical import LexicalIndex, tokenize
from stepsmith.retrieval.models import Vectors
from stepsmith.retrieval.search import Method, Searcher, fuse_ranks

__all__ = [
    "NO_EMBEDDER",
    "CachedEmbedder",
    "DenseIndex",
    "LexicalIndex",
    "Method",
    "Searcher",
    "Vectors",
    "downloads_for",
    "embedder_name",
    "fuse_ranks",
    "open_embedder",
    "tokenize",
]
