"""From a model's name in the settings to the model."""

from pathlib import Path

from stepsmith.errors import InputError
from stepsmith.llm.batch import BatchProvider
from stepsmith.llm.bedrock import BedrockProvider
from stepsmith.llm.cache import CachedModel, Provider
from stepsmith.llm.local.provider import LocalProvider
from stepsmith.llm.openai import OpenAIProvider
from stepsmith.llm.protocol import Model
from stepsmith.settings import Settings


def open_model(settings: Settings, cache: Path) -> Model | None:
    """The model that the settings name. Nothing is loaded until a request misses the cache."""
    spec = settings.model.strip()
    if spec.lower() == "none":
        return None
    kind, _, name = (part.strip() for part in spec.partition(":"))
    provider: Provider
    match kind.lower() if name else "":
        case "local":
            provider = LocalProvider(name, cache)
        case "openai":
            provider = OpenAIProvider(name, settings)
        case "bedrock":
            provider = BedrockProvider(name, settings)
        case "batch":
            provider = BatchProvider(Path(name).expanduser(), settings)
        case _:
            raise InputError(
                f"{spec!r} does not name a model. Use local:ID_OR_FOLDER, bedrock:MODEL_ID, "
                "openai:MODEL, batch:DIR or none."
            )
    return CachedModel(spec, provider, cache)
