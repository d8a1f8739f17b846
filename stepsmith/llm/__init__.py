"""Language models behind one protocol, with a cache of their replies."""

from stepsmith.llm.masked import MaskedModel
from stepsmith.llm.protocol import Message, Model, Reply, Request, Token, Usage
from stepsmith.llm.spec import open_model
from stepsmith.llm.text import estimate_tokens, extract_code, strip_thinking

__all__ = [
    "MaskedModel",
    "Message",
    "Model",
    "Reply",
    "Request",
    "Token",
    "Usage",
    "estimate_tokens",
    "extract_code",
    "open_model",
    "strip_thinking",
]
