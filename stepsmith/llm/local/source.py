"""Where a local model's files are, and what they tell without being loaded."""

import hashlib
import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from stepsmith.errors import InputError, UnfinishedError
from stepsmith.files import digest, ignored_folder, read_text, write_atomic
from stepsmith.llm.remote import brief

log = logging.getLogger(__name__)

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_MODEL_FILES = ("*.json", "*.safetensors", "*.txt", "*.model", "*.jinja", "*.tiktoken")


def own_folder(name: str) -> Path | None:
    """The folder that `name` means, or None for a model on the hub."""
    folder = Path(name).expanduser()
    if (folder / "config.json").is_file():
        return folder
    if folder.exists() or not _HUB_ID.fullmatch(name):
        raise InputError(
            f"local:{name} is neither a folder with a config.json nor a hub ID. "
            "Name a folder that transformers saved, or an ID like OWNER/MODEL."
        )
    return None


def model_folder(name: str) -> Path:
    """A folder with the whole model. The hub is asked only for what is not on this machine."""
    if folder := own_folder(name):
        return folder
    folder = _config_file(name).parent
    if _is_complete(folder):
        return folder
    from huggingface_hub import snapshot_download

    log.info("Downloading %s; this happens once.", name)
    with _hub_errors(name):
        return Path(
            snapshot_download(name, allow_patterns=list(_MODEL_FILES), ignore_patterns=["*/*"])
        )


def _is_complete(folder: Path) -> bool:
    index = folder / "model.safetensors.index.json"
    shards = _json(index)["weight_map"].values() if index.exists() else ["model.safetensors"]
    needed = {*shards, "tokenizer_config.json"}
    vocabulary = ("tokenizer.json", "tokenizer.model", "vocab.json")
    return all((folder / name).exists() for name in needed) and any(
        (folder / name).exists() for name in vocabulary
    )


def _config_file(name: str) -> Path:
    if folder := own_folder(name):
        return folder / "config.json"
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    with _hub_errors(name):
        cached = try_to_load_from_cache(name, "config.json")
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, "config.json"))


@contextmanager
def _hub_errors(name: str) -> Iterator[None]:
    from huggingface_hub.errors import HFValidationError

    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    except Exception as error:  # The hub's client lets its transport's own errors through.
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        unknown = getattr(response, "status_code", 0) in (401, 403, 404)
        if unknown or isinstance(error, HFValidationError):
            raise InputError(
                f"local:{name} is no folder here, and the model hub does not offer it. "
                "Check the name; a gated or private model needs HF_TOKEN."
            ) from None
        raise UnfinishedError(
            f"cannot download {name}: {brief(error)}. Run the same command again with a network, "
            "or copy the model here and pass --model local:FOLDER."
        ) from None
    finally:
        logger.setLevel(level)


def _json(path: Path) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := json.loads(read_text(path)), dict):
            return value
    raise InputError(f"{path} is damaged. Download or save the model again.")


def parameter_count(name: str) -> float:
    """An estimate from the configuration; infinite where that does not tell."""
    config = _json(_config_file(name))
    config = config.get("text_config") or config

    def first(*keys: str) -> int:
        return next((config[key] for key in keys if isinstance(config.get(key), int)), 0)

    width = first("hidden_size", "n_embd", "d_model")
    layers = first("num_hidden_layers", "n_layer", "num_layers", "n_layers")
    if not width or not layers:
        return float("inf")
    heads = first("num_attention_heads", "n_head") or 1
    attention = 2 * width * width * (1 + (first("num_key_value_heads") or heads) / heads)
    inner = first("moe_intermediate_size", "intermediate_size")
    matrices = 3 if inner and inner != 4 * width else 2
    experts = first("num_local_experts", "num_experts", "n_routed_experts") or 1
    feed_forward = matrices * width * (inner or 4 * width) * experts
    return layers * (attention + feed_forward) + first("vocab_size") * width


def folder_identity(folder: Path, cache: Path) -> str:
    """A hash of the model's files. It is remembered, since weights take seconds to read."""
    files = sorted({path for pattern in _MODEL_FILES for path in folder.glob(pattern)})
    try:
        stats = [(path.resolve(), path.stat()) for path in files]
        stamp = digest([(path, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in stats])
        memo = cache / "folders" / stamp
        with suppress(OSError, ValueError):
            if re.fullmatch("[0-9a-f]{64}", known := memo.read_text("ascii")):
                return known
        identity = digest([(path.name, _file_hash(path)) for path in files])
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}.") from None
    ignored_folder(cache)
    write_atomic(memo, identity)
    return identity


def _file_hash(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
