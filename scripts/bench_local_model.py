"""Times the `local:` provider against plain `transformers.generate`, on a checkout's own steps.

Each prompt shows earlier `with ...step("..."):` blocks and asks for the next. Both sides decode
greedily and stop at the same string; loading is not timed.
"""

import argparse
import ast
import random
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from stepsmith.llm import Message, Request, open_model
from stepsmith.llm.local.provider import share_the_processor
from stepsmith.llm.text import cut_at_stop
from stepsmith.pycode import parse
from stepsmith.settings import DEFAULT_MODEL, Settings

STOP = "\n# Step:"


def steps_in(path):
    for node in ast.walk(parse(path.read_text(errors="replace")) or ast.Pass()):
        match node:
            case ast.With(items=[ast.withitem(ast.Call(args=[ast.Constant(str(text))]))]):
                code = "\n".join(map(ast.unparse, node.body))
                if 100 < len(code) < 400:
                    yield text, code


def requests_from(checkout, count, chat):
    """One a file, so that prompts share no more than real ones do."""
    paths = sorted(checkout.rglob("test*.py"))
    random.Random(0).shuffle(paths)
    files = (steps for path in paths if len(steps := list(steps_in(path))) > 6)
    for _, steps in zip(range(count), files, strict=False):
        *examples, (text, _) = steps[:9]
        if chat:
            message = Message("user", f"Write a support message from a user who tried to: {text}")
            yield Request(messages=(message,), temperature=0, max_tokens=60)
        else:
            shown = "".join(f"# Step: {step}\n{code}\n\n" for step, code in examples)
            prefix = f"{shown}# Step: {text}\n"
            yield Request(prefix=prefix, temperature=0, max_tokens=100, stop=(STOP,))


def plain(name, requests, dtype):
    import torch

    from stepsmith.llm.local.loader import load

    loaded = load(name, dtype=getattr(torch, dtype))
    tokenizer, texts = loaded.tokenizer, []
    start = time.perf_counter()
    for request in requests:
        chat = [{"role": m.role, "content": m.content} for m in request.messages]
        prompt = request.prefix or tokenizer.apply_chat_template(
            chat, tokenize=False, add_generation_prompt=True
        )
        inputs = tokenizer(prompt, return_tensors="pt").to(loaded.model.device)
        width = inputs.input_ids.shape[1]

        def stopped(ids, scores, width=width):
            return torch.tensor([STOP in tokenizer.decode(ids[0, width:])], device=ids.device)

        ids = loaded.model.generate(
            **inputs,
            do_sample=False,
            max_new_tokens=request.max_tokens,
            stopping_criteria=[stopped],
        )
        texts.append(
            cut_at_stop(tokenizer.decode(ids[0, width:], skip_special_tokens=True), [STOP])
        )
    return time.perf_counter() - start, texts


def ours(name, requests, together):
    with tempfile.TemporaryDirectory() as cache:
        model = open_model(Settings(model=f"local:{name}"), Path(cache))
        model.complete([replace(requests[0], messages=(), prefix="Load", max_tokens=1)])
        start = time.perf_counter()
        calls = [requests] if together else [[request] for request in requests]
        replies = [reply for call in calls for reply in model.complete(call)]
        return time.perf_counter() - start, replies


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL.removeprefix("local:"))
    parser.add_argument("--count", type=int, default=8)
    parser.add_argument("--chat", action="store_true", help="short chat prompts instead")
    options = parser.parse_args()
    requests = list(requests_from(options.checkout, options.count, options.chat))
    if not requests:
        parser.error(f"{options.checkout} has no test file with enough step blocks")

    results = {}
    share_the_processor()  # Both sides get it.
    for dtype in ("float32", "bfloat16"):
        results[f"generate, {dtype}"] = plain(options.model, requests, dtype)
    for label, together in (("local, one at a time", False), ("local, together", True)):
        seconds, replies = ours(options.model, requests, together)
        results[label] = seconds, [reply.text for reply in replies]

    count = len(requests)
    read = sum(reply.input_tokens for reply in replies) / count
    written = sum(reply.output_tokens for reply in replies) / count
    print(
        f"{options.model}: {count} prompts, {read:.0f} tokens in and {written:.0f} out on average"
    )
    baseline, expected = next(iter(results.values()))
    for label, (seconds, texts) in results.items():
        same = sum(a == b for a, b in zip(texts, expected, strict=True))
        print(
            f"{label:26}{seconds / count:6.2f} s a prompt{baseline / seconds:6.1f}x"
            f"   {same}/{count} texts as in the first row"
        )


if __name__ == "__main__":
    main()
