"""The default embedder, all-MiniLM-L6-v2, on onnxruntime: importing torch alone takes seconds."""

import os
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from stepsmith import hub
from stepsmith.errors import StepsmithError
from stepsmith.files import digest, write_atomic
from stepsmith.retrieval.models import Batch, damaged, unit, warn_too_long
from stepsmith.settings import DEFAULT_EMBEDDER

# Raise it with any change to `quantised` that changes a vector.
_GRAPH_VERSION = 2
_MOST_TOKENS = 256
_TOKENS_PER_BATCH = 256
_TEXTS_PER_CHUNK = 256
_MOST_THREADS = 16
_CHECKSUM_BYTES = 4
_NEEDS = hub.these_files("tokenizer.json", "model.safetensors")

# The places of some texts, and their tokens.
_Tokenised = Sequence[tuple[int, list[int]]]


class MiniLM:
    def __init__(self, models: Path | None) -> None:
        snapshot = hub.find(DEFAULT_EMBEDDER, _NEEDS, models)
        self._folder = snapshot.folder
        self.fingerprint = digest(DEFAULT_EMBEDDER, snapshot.revision, _GRAPH_VERSION)

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        path = self._folder / "tokenizer.json"
        try:
            tokenizer = Tokenizer.from_buffer(path.read_bytes())
        except Exception as error:  # The library raises nothing narrower.
            raise damaged(path) from error
        # The file says 128, and sentence-transformers reads 256.
        tokenizer.enable_truncation(_MOST_TOKENS)
        tokenizer.no_padding()
        return tokenizer

    @cached_property
    def _session(self) -> Any:
        # Official builds report usage to their vendor unless this is set before they start.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        # A batch for each core beats all cores on one batch, above all on a busy machine.
        options.intra_op_num_threads = 1
        # Without this, 8-bit products overflow on x86 processors that lack VNNI.
        options.add_session_config_entry("session.x64quantprecision", "1")
        return onnxruntime.InferenceSession(self._graph(), options, ["CPUExecutionProvider"])

    def _graph(self) -> bytes:
        """Kept beside the hub's cache, since building it takes as long as a whole search."""
        from huggingface_hub.constants import HF_ASSETS_CACHE

        path = Path(HF_ASSETS_CACHE, "stepsmith", f"minilm-{self.fingerprint[:16]}.bin")
        with suppress(OSError), path.open("rb", buffering=0) as stream:
            checksum, graph = stream.read(_CHECKSUM_BYTES), stream.read()
            if graph and checksum == _checksum(graph):
                return graph
        from stepsmith.retrieval.quantised import quantised_graph

        graph = quantised_graph(self._folder / "model.safetensors")
        with suppress(StepsmithError):
            write_atomic(path, _checksum(graph) + graph)
        return graph

    def load(self) -> None:
        _ = self._tokenizer, self._session

    def batches(self, texts: Sequence[str]) -> Iterator[Batch]:
        self.load()
        batches = list(self._of_equal_length(texts))
        if len(batches) == 1:
            yield self._run(batches[0])
            return
        pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
        try:
            yield from pool.map(self._run, batches)
        finally:
            pool.shutdown(cancel_futures=True)

    def _of_equal_length(self, texts: Sequence[str]) -> Iterator[_Tokenised]:
        """Texts of one length need no padding, so no work is wasted."""
        by_length: dict[int, list[tuple[int, list[int]]]] = defaultdict(list)
        too_long = []
        for start in range(0, len(texts), _TEXTS_PER_CHUNK):
            encodings = self._tokenizer.encode_batch(texts[start : start + _TEXTS_PER_CHUNK])
            for place, encoding in enumerate(encodings, start):
                by_length[len(encoding)].append((place, encoding.ids))
                if encoding.overflowing:
                    too_long.append(texts[place])
        warn_too_long(too_long, _MOST_TOKENS)
        for length, group in by_length.items():
            size = _TOKENS_PER_BATCH // length
            yield from (group[start : start + size] for start in range(0, len(group), size))

    def _run(self, batch: _Tokenised) -> Batch:
        places, ids = zip(*batch, strict=True)
        (states,) = self._session.run(None, {"input_ids": np.array(ids, dtype=np.int64)})
        return list(places), unit(states.mean(axis=1))


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)
