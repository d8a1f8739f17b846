"""Texts to unit vectors, computing each distinct text once."""

import logging
import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from stepsmith import hub
from stepsmith.errors import InputError
from stepsmith.records import Progress, no_progress
from stepsmith.retrieval.cache import VectorCache
from stepsmith.retrieval.lexical import WordVectors
from stepsmith.retrieval.minilm import MiniLM
from stepsmith.retrieval.models import (
    SENTENCE_MODEL,
    SentenceTransformerModel,
    Vectors,
)
from stepsmith.settings import DEFAULT_EMBEDDER

log = logging.getLogger(__name__)

NO_EMBEDDER = "none"
_VECTORS_PER_WRITE = 2000
_QUERIES_IN_MEMORY = 20_000


def embedder_name(name: str) -> str:
    """The one spelling of an embedder: a folder's absolute path, or a model's name on the hub."""
    if name in ("", DEFAULT_EMBEDDER, DEFAULT_EMBEDDER.partition("/")[2]):
        return DEFAULT_EMBEDDER
    if name.lower() == NO_EMBEDDER:
        return NO_EMBEDDER
    path = Path(name).expanduser()
    is_folder = path.is_dir() or path.is_absolute() or name.startswith(".")
    if is_folder:
        return str(path.resolve())
    if not hub.is_hub_name(name):
        raise InputError(f"the embedder {name!r} is neither a folder nor a name like OWNER/MODEL.")
    # As sentence-transformers reads it, a bare name is one of its own.
    return name if "/" in name else f"sentence-transformers/{name}"


def downloads_for(name: str) -> dict[str, hub.Needs]:
    """What an embedder needs from the hub, by repository."""
    name = embedder_name(name)
    if name == NO_EMBEDDER or Path(name).is_absolute():
        return {}
    return {name: SENTENCE_MODEL}


def open_embedder(
    name: str = "", cache: Path | None = None, *, models: Path | None = None, optional: bool = False
) -> "CachedEmbedder":
    """An embedder that keeps its vectors under `cache`. Its model loads when first needed.

    Where an `optional` one is out of reach, words stand in for it, with a warning.
    """
    return CachedEmbedder(embedder_name(name), cache, models, optional)


class CachedEmbedder:
    """Safe to share between threads."""

    def __init__(self, name: str, cache: Path | None, models: Path | None, optional: bool) -> None:
        self.name = name
        self.models = models
        self._optional = optional
        self._folder = cache
        self._queries: dict[str, bytes] = {}
        self._lock = threading.Lock()

    @cached_property
    def _model(self) -> MiniLM | SentenceTransformerModel | WordVectors:
        if self.name == NO_EMBEDDER:
            return WordVectors()
        try:
            if self.name == DEFAULT_EMBEDDER:
                return MiniLM(self.models)
            return SentenceTransformerModel(self.name, self.models)
        except (hub.OutOfReachError, hub.NotOnHubError) as error:
            if not self._optional:
                raise
            log.warning(
                "there is no embedder, so retrieval falls back to BM25, which matches words and "
                "not meanings: %s",
                error,
            )
            return WordVectors()

    def keeping_vectors_in(self, cache: Path) -> "CachedEmbedder":
        """The same model, not looked for or loaded again."""
        other = CachedEmbedder(self.name, cache, self.models, self._optional)
        other._model = self._model
        return other

    @property
    def in_use(self) -> str:
        """The name, or "none" after a fall back."""
        return NO_EMBEDDER if isinstance(self._model, WordVectors) else self.name

    @property
    def fingerprint(self) -> str:
        """Changes when the model does, even under the same name."""
        return self._model.fingerprint

    @cached_property
    def _disk(self) -> VectorCache | None:
        return VectorCache(self._folder / "vectors", self.fingerprint) if self._folder else None

    def load(self) -> None:
        """Load the model now, to learn that it cannot be before anything is changed."""
        with self._lock:
            self._model.load()

    def embed(
        self, texts: Sequence[str], *, store: bool = True, progress: Progress = no_progress
    ) -> Vectors:
        """One unit vector for each text. Without `store`, new ones are kept in memory only."""
        if not texts:
            return self.embed([""], store=False)[:0]
        places: dict[str, int] = {}
        rows = [places.setdefault(text, len(places)) for text in texts]
        distinct = list(places)
        matrix = np.empty((0, 0), dtype=np.float32)
        with self._lock:
            for place, vector in self._vectors(distinct, store, progress):
                if not matrix.size:
                    matrix = np.empty((len(distinct), len(vector) // 4), dtype=np.float32)
                matrix[place] = np.frombuffer(vector, dtype="<f4")
        return matrix if len(distinct) == len(rows) else matrix[rows]

    def _vectors(
        self, texts: list[str], store: bool, progress: Progress
    ) -> Iterator[tuple[int, bytes]]:
        disk = self._disk
        to_disk = disk if store else None
        missing = dict(enumerate(texts))
        if not to_disk:
            for place, text in enumerate(texts):
                if text in self._queries:
                    yield place, self._queries[missing.pop(place)]
        if disk and missing:
            asked = list(missing)
            for index, vector in disk.read(list(missing.values())):
                missing.pop(asked[index], None)
                yield asked[index], vector
        if not missing:
            return
        asked = list(missing)
        # Tokenizers refuse the lone surrogates that an undecodable argument leaves.
        clean = [text.encode("utf-8", "replace").decode() for text in missing.values()]
        fresh: dict[str, bytes] = {}
        done = 0
        for indices, vectors in self._model.batches(clean):
            for index, row in zip(indices, vectors.astype("<f4"), strict=True):
                vector = fresh[texts[asked[index]]] = row.tobytes()
                yield asked[index], vector
            done += len(indices)
            progress("Embedding", done, len(asked))
            # Writing as it goes lets an interrupted build resume.
            if len(fresh) >= _VECTORS_PER_WRITE or done == len(asked):
                (to_disk.write if to_disk else self._remember)(fresh)
                fresh = {}

    def _remember(self, vectors: dict[str, bytes]) -> None:
        if len(self._queries) > _QUERIES_IN_MEMORY:
            self._queries.clear()
        self._queries.update(vectors)
