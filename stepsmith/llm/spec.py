"""From a model's name in the settings to the model."""

from pathlib import Path

from stepsmith.errors import InputError
from stepsmith.hub import Needs
from stepsmith.llm.batch import BatchProvider
from stepsmith.llm.bedrock import BedrockProvider
from stepsmith.llm.cache import CachedModel, Provider
from stepsmith.llm.local.provider import LocalProvider
from stepsmith.llm.local.source import LANGUAGE_MODEL, own_folder
from stepsmith.llm.masked import MaskedModel
from stepsmith.llm.openai import OpenAIProvider
from stepsmith.llm.protocol import Model
from stepsmith.masking import Masker
from stepsmith.settings import Settings


def open_model(settings: Settings, cache: Path, masker: Masker | None = None) -> Model | None:
    """The model that the settings name. Nothing is loaded until a request misses the cache."""
    provider = open_provider(settings, cache)
    if provider is None:
        return None
    return MaskedModel(CachedModel(settings.model.strip(), provider, cache), masker or Masker())


def open_provider(settings: Settings, cache: Path) -> Provider | None:
    kind, name = _parts(settings.model)
    match kind:
        case "local":
            return LocalProvider(name, cache, settings.models, settings.reply_tokens)
        case "openai":
            return OpenAIProvider(name, settings)
        case "bedrock":
            return BedrockProvider(name, settings)
        case "batch":
            return BatchProvider(Path(name).expanduser(), settings)
        case _:
            return None


def folder_for(spec: str) -> Path | None:
    """The folder that a local model is named by, if it is not the hub's."""
    kind, name = _parts(spec)
    return own_folder(name) if kind == "local" else None


def downloads_for(spec: str) -> dict[str, Needs]:
    """What a model needs from the hub, by repository."""
    kind, name = _parts(spec)
    return {name: LANGUAGE_MODEL} if kind == "local" and not own_folder(name) else {}


def _parts(spec: str) -> tuple[str, str]:
    kind, _, name = (part.strip() for part in spec.partition(":"))
    if kind.lower() not in (("local", "openai", "bedrock", "batch") if name else ("none",)):
        raise InputError(
            f"{spec.strip()!r} does not name a model. Use local:ID_OR_FOLDER, bedrock:MODEL_ID, "
            "openai:MODEL, batch:DIR or none."
        )
    return kind.lower(), name
