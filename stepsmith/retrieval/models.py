"""The two ways to run an embedding model. Both load on first use."""

import logging
import os
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepsmith.errors import InputError
from stepsmith.files import digest

log = logging.getLogger(__name__)

Vectors = NDArray[np.float32]
# The places of some of the texts asked for, and their vectors.
Batch = tuple[list[int], Vectors]

ONNX_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
ONNX_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_ONNX_MAX_TOKENS = 256
_TOKENS_PER_BATCH = 512
_TEXTS_PER_CHUNK = 256


class OnnxMiniLM:
    """all-MiniLM-L6-v2 without torch, whose import alone takes seconds."""

    fingerprint = digest(ONNX_REPOSITORY, ONNX_REVISION)

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        path = _onnx_file("tokenizer.json")
        try:
            tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # The library raises nothing narrower.
            raise _damaged(path) from error
        # The file says 128, and sentence-transformers reads 256.
        tokenizer.enable_truncation(_ONNX_MAX_TOKENS)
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
        # Idle threads that spin would take the cores from the search or model that runs next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        path = _onnx_file("onnx/model.onnx")
        try:
            return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors share no narrower base.
            raise _damaged(path) from error

    def load(self) -> None:
        _ = self._tokenizer, self._session

    def batches(self, texts: Sequence[str]) -> Iterator[Batch]:
        by_length: dict[int, list[tuple[int, list[int]]]] = defaultdict(list)
        too_long = []
        for start in range(0, len(texts), _TEXTS_PER_CHUNK):
            encodings = self._tokenizer.encode_batch(texts[start : start + _TEXTS_PER_CHUNK])
            for place, encoding in enumerate(encodings, start):
                by_length[len(encoding)].append((place, encoding.ids))
                if encoding.overflowing:
                    too_long.append(texts[place])
        _warn_too_long(too_long, _ONNX_MAX_TOKENS)
        # Texts of one length need no padding, so no work is wasted.
        for length, group in sorted(by_length.items()):
            size = max(1, _TOKENS_PER_BATCH // length)
            for start in range(0, len(group), size):
                places, ids = zip(*group[start : start + size], strict=True)
                yield list(places), self._run(np.array(ids, dtype=np.int64))

    def _run(self, ids: NDArray[np.int64]) -> Vectors:
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        return _unit(self._session.run(None, inputs)[0].mean(axis=1))


class SentenceTransformerModel:
    """Any sentence-transformers model, by its name on the hub or its folder's absolute path."""

    def __init__(self, name: str) -> None:
        self.name = name

    @cached_property
    def fingerprint(self) -> str:
        folder = Path(self.name)
        if folder.is_absolute():
            stats = ((path, path.stat()) for path in sorted(folder.rglob("*")) if path.is_file())
            return digest([(p.relative_to(folder), s.st_size, s.st_mtime_ns) for p, s in stats])
        if not self._revision():
            self.load()
        return digest(self.name, self._revision())

    def _revision(self) -> str:
        for repository in (self.name, f"sentence-transformers/{self.name}"):
            reference = _hub_folder(repository) / "refs" / "main"
            if reference.is_file():
                return reference.read_text(encoding="ascii", errors="replace").strip()
        return ""

    @cached_property
    def _model(self) -> Any:
        if Path(self.name).is_absolute() and not Path(self.name).is_dir():
            raise InputError(
                f"the embedder's folder {self.name} does not exist. Check the path, or choose "
                "another embedder (for a knowledge base: stepsmith kb embedder NAME)."
            )
        from sentence_transformers import SentenceTransformer
        from transformers.utils import logging as transformers_logging

        transformers_logging.disable_progress_bar()
        failure = None
        for offline in (True, False):
            try:
                return SentenceTransformer(self.name, local_files_only=offline)
            except Exception as error:  # Whatever the hub, torch or a bad config file raises.
                failure = error
        raise InputError(
            f"cannot load the embedder {self.name}: {_first_line(failure)} "
            "Name a sentence-transformers model on the hub, or a folder that holds one."
        ) from failure

    def load(self) -> None:
        _ = self._model

    def batches(self, texts: Sequence[str]) -> Iterator[Batch]:
        model = self._model
        limit = model.max_seq_length
        if limit and callable(tokenizer := getattr(model, "tokenizer", None)):
            # No tokenizer makes more tokens than there are bytes, bar its few special ones.
            long = (text for text in texts if len(text.encode()) + 8 > limit)
            _warn_too_long(
                [text for text in long if len(tokenizer(text, verbose=False).input_ids) > limit],
                limit,
            )
        order = sorted(range(len(texts)), key=lambda place: len(texts[place]))
        for start in range(0, len(order), _TEXTS_PER_CHUNK):
            places = order[start : start + _TEXTS_PER_CHUNK]
            yield places, _unit(model.encode([texts[p] for p in places], show_progress_bar=False))


def _unit(vectors: NDArray[Any]) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), dtype=np.float32)


def _warn_too_long(texts: Sequence[str], limit: int) -> None:
    if texts:
        log.warning(
            'the step "%s…"%s is too long for the embedder, which reads the first %d word pieces '
            "only. Split it into shorter steps.",
            " ".join(texts[0].split())[:60],
            f" (and {len(texts) - 1} more)" if len(texts) > 1 else "",
            limit,
        )


def _hub_folder(repository: str) -> Path:
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")


def _onnx_file(name: str) -> Path:
    # Looking first spares the import of the hub's client, a third of a cold search.
    path = _hub_folder(ONNX_REPOSITORY) / "snapshots" / ONNX_REVISION / name
    if path.is_file():
        return path
    from huggingface_hub import hf_hub_download

    log.info("Downloading %s of %s; this happens once.", name, ONNX_REPOSITORY)
    try:
        return Path(hf_hub_download(ONNX_REPOSITORY, name, revision=ONNX_REVISION))
    except Exception as error:  # The client's errors differ from one release to the next.
        raise InputError(
            f"cannot download the embedder {ONNX_REPOSITORY}: {_first_line(error)} Connect to "
            f"the model hub once, or copy {_hub_folder(ONNX_REPOSITORY)} from a machine that has."
        ) from error


def _damaged(path: Path) -> InputError:
    return InputError(
        f"the embedder's file {path} is damaged. "
        f"Delete {_hub_folder(ONNX_REPOSITORY)}, and it is downloaded again."
    )


def _first_line(error: Exception | None) -> str:
    line = str(error).strip().partition("\n")[0] or type(error).__name__
    return textwrap.shorten(line, 200, placeholder="").rstrip(".") + "."
