"""Loads a local model and answers requests with it."""

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch
import transformers
from jinja2 import TemplateError
from transformers.utils import logging as transformers_logging

from stepsmith.errors import InputError, StepsmithError, UnfinishedError
from stepsmith.llm.cache import Inbox
from stepsmith.llm.local.draft import Draft
from stepsmith.llm.local.graph import can_convert
from stepsmith.llm.local.memory import require_memory
from stepsmith.llm.local.plain import Plain, fits_a_gpu
from stepsmith.llm.local.quantised import Quantised
from stepsmith.llm.local.source import end_tokens, model_folder, parameter_count
from stepsmith.llm.local.weights import MissingWeightsError
from stepsmith.llm.protocol import Request
from stepsmith.llm.remote import RESUME, brief, conversation

_WHOLE = "Name a whole causal language model."


class Engine:
    """For a hub ID or a folder. It runs no code from there and reads no pickle."""

    def __init__(self, name: str, models: Path | None = None) -> None:
        parameters = parameter_count(name, models)
        on_a_gpu = fits_a_gpu(parameters)
        # A parameter takes a byte at least. This is asked before gigabytes are downloaded.
        if not on_a_gpu and math.isfinite(parameters):
            require_memory(name, parameters)
        folder = model_folder(name, models)
        options = {"local_files_only": True, "trust_remote_code": False}
        try:
            with _quiet():
                config = transformers.AutoConfig.from_pretrained(folder, **options)
                self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **options)
                # Where the files are missing, transformers makes an empty vocabulary in silence.
                if not self._tokenizer.encode("step", add_special_tokens=False):
                    raise InputError(f"local:{name} lacks its tokenizer. {_WHOLE}")
                # Apple's GPU shares the memory, and would hold the model at four times the size.
                is_quantised = not on_a_gpu and can_convert(config)
                self.runner = (
                    Quantised(name, folder, config) if is_quantised else Plain(name, folder)
                )
        except StepsmithError:
            raise
        except MissingWeightsError:
            raise InputError(f"local:{name} lacks some weights. {_WHOLE}") from None
        except Exception as error:  # Each file format's reader has errors of its own.
            raise InputError(
                f"cannot load local:{name}: {brief(error)}. It must be a causal language model "
                "with safetensors weights, whole, that fits in memory."
            ) from None
        text_config = config.get_text_config()
        self._context: int = getattr(text_config, "max_position_embeddings", None) or 2**31
        self._end_ids = {self._tokenizer.eos_token_id, *end_tokens(folder)}

    def answer(self, requests: Mapping[str, Request], inbox: Inbox) -> None:
        with _quiet(), torch.inference_mode():
            drafts = [d for item in requests.items() if (d := self._draft(*item, inbox))]
            # In this order, prompts that begin alike are neighbours.
            for draft in sorted(drafts, key=lambda draft: draft.ids):
                try:
                    self.runner.write(draft)
                except (torch.OutOfMemoryError, MemoryError):
                    raise UnfinishedError(
                        f"the model ran out of memory. Free some, or choose a smaller one. {RESUME}"
                    ) from None
                inbox.deliver(draft.key, draft.reply())

    def _draft(self, key: str, request: Request, inbox: Inbox) -> Draft | None:
        prompt = self.encode(request)
        room = self._context - len(prompt)
        if room < 1:
            inbox.refuse(
                key,
                f"its prompt has {len(prompt):,} tokens, and the model's context holds "
                f"{self._context:,}. Lower -k, or choose a model with a longer context.",
            )
            return None
        return Draft(
            key, request, prompt, room=room, tokenizer=self._tokenizer, end_ids=self._end_ids
        )

    def encode(self, request: Request) -> list[int]:
        if request.prefix:
            text, templated = request.prefix, False
        elif templated := bool(self._tokenizer.chat_template):
            try:
                text = self._chat_text(request, system=True)
            except TemplateError:
                text = self._chat_text(request, system=False)
        else:
            text = "".join(f"{message.content}\n\n" for message in request.messages)
        readable = text.encode(errors="replace").decode()
        return list(self._tokenizer.encode(readable, add_special_tokens=not templated))

    def _chat_text(self, request: Request, *, system: bool) -> str:
        turns = [
            {"role": m.role, "content": m.content} for m in conversation(request, system=system)
        ]
        text = self._tokenizer.apply_chat_template(
            turns, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        return str(text)


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep transformers' advice and progress bars off standard error."""
    verbosity = transformers_logging.get_verbosity()
    bars = transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity(transformers_logging.CRITICAL)
    transformers_logging.disable_progress_bar()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if bars:
            transformers_logging.enable_progress_bar()
