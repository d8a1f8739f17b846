"""Where a local model's files are, and what they tell without being loaded."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from stepsmith import hub
from stepsmith.errors import InputError, UnfinishedError
from stepsmith.files import digest, file_hash, ignored_folder, read_text, write_atomic

_MODEL_FILES = ("*.json", "*.safetensors", "*.txt", "*.model", "*.jinja", "*.tiktoken")


def own_folder(name: str) -> Path | None:
    """The folder that `name` means, or None for a model on the hub."""
    folder = Path(name).expanduser()
    if (folder / "config.json").is_file():
        return folder
    if folder.exists() or not hub.is_hub_name(name):
        raise InputError(
            f"local:{name} is neither a folder with a config.json nor a hub ID. "
            "Name a folder that transformers saved, or an ID like OWNER/MODEL."
        )
    return None


def model_folder(name: str, models: Path | None = None) -> Path:
    """A folder with the whole model. The hub is asked only for what is not on this machine."""
    return _folder_with(LANGUAGE_MODEL, name, models)


def _folder_with(needs: hub.Needs, name: str, models: Path | None) -> Path:
    try:
        return own_folder(name) or hub.find(name, needs, models).folder
    except hub.OutOfReachError as error:
        raise UnfinishedError(f"{error} Or go without a model: --model none.") from None


def weight_files(folder: Path) -> list[Path]:
    index = folder / "model.safetensors.index.json"
    shards = _json(index)["weight_map"].values() if index.exists() else ["model.safetensors"]
    return [folder / name for name in sorted(set(shards))]


def end_tokens(folder: Path) -> list[int]:
    own = folder / "generation_config.json"
    config = _json(own if own.exists() else folder / "config.json")
    ends = config.get("text_config", config).get("eos_token_id")
    return [end for end in (ends if isinstance(ends, list) else [ends]) if end is not None]


def _is_complete(folder: Path) -> bool:
    needed = [*weight_files(folder), folder / "config.json", folder / "tokenizer_config.json"]
    vocabulary = ("tokenizer.json", "tokenizer.model", "vocab.json")
    return all(path.exists() for path in needed) and any(
        (folder / name).exists() for name in vocabulary
    )


LANGUAGE_MODEL = hub.Needs(
    patterns=_MODEL_FILES,
    unwanted=("*/*",),
    are_in=_is_complete,
    to_do_without="To go without a language model, press Ctrl-C and pass --model none.",
)


def _json(path: Path) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := json.loads(read_text(path)), dict):
            return value
    raise InputError(f"{path} is damaged. Download or save the model again.")


def parameter_count(name: str, models: Path | None = None) -> float:
    """An estimate from the configuration; infinite where that does not tell."""
    folder = _folder_with(hub.these_files("config.json"), name, models)
    config = _json(folder / "config.json")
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
        identity = digest([(path.name, file_hash(path)) for path in files])
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}.") from None
    ignored_folder(cache)
    write_atomic(memo, identity)
    return identity
