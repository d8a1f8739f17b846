"""From a model's name in the settings to the model."""

from pathlib import Path

from stepsmith.errors import InputError
from stepsmith.hub import Needs
from stepsmith.llm.batch import BatchProvider
from stepsmith.llm.bedrock import BedrockProvider
from stepsmith.llm.cache import CachedModel, Provider
from stepsmith.llm.local.provider import LocalProvider
from stepsmith.llm.local.source import LANGUAGE_MODEL, own_folder
from stepsmith.llm.openai import OpenAIProvider
from stepsmith.llm.protocol import Model
from stepsmith.settings import Settings


def open_model(settings: Settings, cache: Path) -> Model | None:
    """The model that the settings name. Nothing is loaded until a request misses the cache."""
    kind, name = _parts(settings.model)
    provider: Provider
    match kind:
        case "local":
            provider = LocalProvider(name, cache, settings.models)
        case "openai":
            provider = OpenAIProvider(name, settings)
        case "bedrock":
            provider = BedrockProvider(name, settings)
        case "batch":
            provider = BatchProvider(Path(name).expanduser(), settings)
        case _:
            return None
    return CachedModel(settings.model.strip(), provider, cache)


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
