import json
import random
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import psutil
import pytest
import torch
import transformers

from stepsmith.errors import InputError, UnfinishedError
from stepsmith.llm import Request, estimate_tokens
from stepsmith.llm.local import graph, quantised
from stepsmith.llm.local.beginnings import Beginnings
from stepsmith.llm.local.draft import Draft, is_looping
from stepsmith.llm.local.engine import Engine
from stepsmith.llm.local.plain import Plain, fits_a_gpu
from stepsmith.llm.local.source import model_folder
from tests.llm.prompts import ask, texts
from tests.llm.servers import SMALL_MODEL, transformers_serve

pytestmark = pytest.mark.slow

EXAMPLES = "".join(
    f"# Step: Start cache {n}\ncache{n} = start_cache({n}, force=True)\n\n" for n in (1, 2)
)
CONTINUE = Request(prefix=f"{EXAMPLES}# Step: Start cache 7\n", temperature=0, max_tokens=16)
GREEDY = [
    CONTINUE,
    replace(CONTINUE, prefix=f"{EXAMPLES}# Step: Stop cache 1\n", max_tokens=8),
    ask("What is the capital of France?", temperature=0, max_tokens=10),
]


class Replies(dict):
    deliver = dict.__setitem__


def answers(engine, requests):
    replies = Replies()
    engine.answer(dict(enumerate(requests)), replies)
    return [replies[number] for number in range(len(requests))]


def disagreement(model, engine, request):
    """How far the engine's log-probabilities are from those of transformers, at most."""
    prompt = engine.encode(request)
    draft = Draft(
        "",
        replace(request, logprobs=True),
        prompt,
        room=99,
        tokenizer=engine._tokenizer,
        end_ids=(),
    )
    engine.runner.write(draft)
    with torch.inference_mode():
        scores = model(torch.tensor([draft.ids])).logits[0, len(prompt) - 1 : -1].log_softmax(-1)
    written = zip(scores, draft.ids[len(prompt) :], draft.reply().tokens, strict=True)
    return max(abs(true[chosen].item() - token.logprob) for true, chosen, token in written)


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """On a busy machine, threads that wait for each other are far slower than one."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def real():
    return Engine(SMALL_MODEL)


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(model_folder(SMALL_MODEL))


@pytest.fixture
def tiny(tokenizer, monkeypatch, tmp_path):
    """Saves a model with random weights as `tiny`, whose conversion stays in this test's folder."""
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", tmp_path / "converted")

    def save(kind, **options):
        torch.manual_seed(0)
        sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
        ends = {"eos_token_id": 2, "bos_token_id": 1, "pad_token_id": 2}
        config = transformers.AutoConfig.for_model(
            kind, vocab_size=len(tokenizer), initializer_range=0.15, **sizes, **ends, **options
        )
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
        for vector in (weights for weights in model.parameters() if weights.ndim == 1):
            vector.data += 0.3 * torch.randn_like(vector)
        model.save_pretrained("tiny")
        for name in ("tokenizer.json", "tokenizer_config.json"):
            shutil.copy(model_folder(SMALL_MODEL) / name, "tiny")
        return model

    return save


GROUPED = {"num_key_value_heads": 2, "intermediate_size": 48, "head_dim": 16}


@pytest.fixture
def folder(tiny):
    tiny("llama", max_position_embeddings=64, **GROUPED)
    return Path("tiny")


def test_a_real_model_answers_in_8_bits(real):
    replies = answers(real, [replace(request, logprobs=True) for request in GREEDY])
    assert replies[0].text.startswith("cache7 = start_cache(7, force=True)")
    assert "Paris" in replies[2].text
    assert [reply.finish for reply in replies] == ["length", "length", "stop"]
    for reply in replies:
        assert reply.text == "".join(token.text for token in reply.tokens)
        assert all(token.top[0] == token.logprob for token in reply.tokens)


def test_guesses_and_a_known_beginning_save_work_and_change_nothing(real, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(quantised, "_MOST_GUESSES", 0)
        _, plain = answers(real, [Request(prefix="A", max_tokens=1), CONTINUE])
    answers(real, [replace(CONTINUE, max_tokens=1)])
    passes, score = [], real.runner._score
    monkeypatch.setattr(real.runner, "_score", lambda *given: passes.append(given) or score(*given))
    (reply,) = answers(real, [CONTINUE])
    assert reply == plain
    first_tokens, scored = passes[0]
    assert len(first_tokens) == scored
    assert len(passes) < reply.output_tokens * 0.7


def test_prompts_that_take_turns_each_keep_their_beginning(tiny, monkeypatch):
    tiny("llama", **GROUPED)
    kinds = [f"{EXAMPLES}{word * 100}" for word in (" write", " judge", " repair")]
    requests = [Request(prefix=f"{kind} this", max_tokens=4, logprobs=True) for kind in kinds]
    engine = Engine("tiny")
    first = [answers(engine, [request]) for request in requests]
    read, score = [], engine.runner._score
    monkeypatch.setattr(engine.runner, "_score", lambda new, n: read.extend(new) or score(new, n))
    for request, (expected,) in zip(requests, first, strict=True):
        read.clear()
        (reply,) = answers(engine, [request])
        assert len(read) < 40
        assert reply.text == expected.text
        assert reply.tokens[0].top == pytest.approx(expected.tokens[0].top, abs=0.05)


def test_beginnings_give_back_what_was_kept_and_stay_within_their_room():
    def layers_of(ids):
        """As in a model, what a token leaves depends on all the tokens before it."""
        sums = np.pad(np.cumsum(ids, dtype="f4"), (0, 200 - len(ids))).reshape(1, 1, -1, 1)
        return [sums, -sums]

    chance, room = random.Random(0), 160 * 8
    beginnings, ids = Beginnings(room), []
    for _ in range(200):
        ids = ids[: chance.randrange(120)] + chance.choices(range(1, 9), k=chance.randrange(80))
        layers = layers_of([])
        held = beginnings.restore(ids, layers, 0)
        assert np.array_equal(layers, layers_of(ids[:held]))
        beginnings.keep(ids, layers_of(ids))
        assert beginnings.restore(ids, layers, held) == min(160, len(ids) // 16 * 16)
        assert sum(block.nbytes for block in beginnings._blocks.values()) <= room


def test_a_sample_depends_on_its_seed_and_not_on_its_batch_mates(real):
    engine = real
    requests = [ask("Name an animal.", temperature=1.2, max_tokens=6, seed=n) for n in range(3)]
    together = texts(answers(engine, requests))
    assert len(set(together)) > 1
    assert texts(answers(engine, requests[1:2])) == together[1:2]


GRANITE = {
    "embedding_multiplier": 3.0,
    "attention_multiplier": 0.1,
    "residual_multiplier": 0.5,
    "logits_scaling": 2.0,
}


@pytest.mark.parametrize(
    ("kind", "options", "is_plain"),
    [
        ("llama", GROUPED, False),
        ("smollm3", {**GROUPED, "no_rope_layer_interval": 2}, False),
        ("granite", {**GROUPED, **GRANITE}, False),
        ("llama", {**GROUPED, "mlp_bias": True, "attention_bias": True}, False),
        ("qwen2", GROUPED, False),
        ("qwen3", GROUPED, False),
        ("mistral", {**GROUPED, "sliding_window": None}, False),
        ("mistral", {**GROUPED, "sliding_window": 9}, True),
        ("gpt2", {}, True),
    ],
)
def test_each_architecture_agrees_with_transformers(tiny, monkeypatch, kind, options, is_plain):
    monkeypatch.setattr(quantised, "_TOKENS_A_PASS", 25)
    monkeypatch.setattr(quantised, "_SPARE_ROOM", 5)
    monkeypatch.setattr(graph, "_CHANNELS_A_PART", 32)
    monkeypatch.setattr("stepsmith.llm.local.plain._best_dtype", lambda _: torch.float32)
    model, engine = tiny(kind, **options), Engine("tiny")
    assert isinstance(engine.runner, Plain) == is_plain
    for request in GREEDY:
        assert disagreement(model, engine, request) < (1e-3 if is_plain else 0.4)


def test_a_chat_template_may_ask_for_the_date(opened, folder):
    template = "{{ strftime_now('%Y') }} {{ messages[0].content }}"
    (folder / "chat_template.jinja").write_text(template)
    (reply,) = opened("local:tiny").complete([ask("a", max_tokens=1)])
    assert reply.input_tokens == 5


def test_a_conversion_is_made_once_and_again_when_it_is_damaged(folder):
    def reply_and_file():
        replies = answers(Engine("tiny"), [Request(prefix="a", max_tokens=3)])
        (matrices,) = Path("converted").rglob(graph.MATRICES)
        return replies, matrices, matrices.stat().st_mtime_ns

    replies, matrices, written = reply_and_file()
    assert reply_and_file() == (replies, matrices, written)
    matrices.write_bytes(b"cut short")
    assert reply_and_file()[0] == replies


def test_too_little_memory_is_said_before_the_weights_are_read(opened, monkeypatch):
    config = {"hidden_size": 2048, "intermediate_size": 11008, "num_hidden_layers": 36}
    Path("config.json").write_text(json.dumps(config))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**8))
    with pytest.raises(UnfinishedError, match=r"needs 3\.4 GB more.* 0\.1 GB is.*--model none"):
        opened("local:.").complete([ask("a")])


def test_a_container_s_limit_counts_and_a_prompt_too_long_for_it_gets_a_message(tiny, monkeypatch):
    tiny("llama", max_position_embeddings=9000, **GROUPED)
    monkeypatch.setattr("stepsmith.llm.local.memory._CONTAINER", Path())
    Path("memory.max").write_text("510000000\n")
    Path("memory.stat").write_text("anon 100000000\nfile 400000000\n")
    engine = Engine("tiny")
    assert answers(engine, [Request(prefix="word", max_tokens=1)])
    with pytest.raises(UnfinishedError, match=r"more memory, and 0\.4 GB is free"):
        answers(engine, [Request(prefix="word " * 8000, max_tokens=1)])


@pytest.mark.parametrize(
    ("free", "has_bfloat16", "fits"),
    [(9e9, True, True), (9e9, False, False), (4e9, True, False), (RuntimeError, True, False)],
)
def test_the_default_model_goes_to_a_gpu_only_if_it_fits(monkeypatch, free, has_bfloat16, fits):
    answer = RuntimeError("CUDA error: out of memory") if free is RuntimeError else (free, 16e9)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "mem_get_info", Mock(side_effect=[answer]))
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: has_bfloat16)
    assert fits_a_gpu(3.1e9) == fits


def test_a_model_with_no_room_on_the_gpu_runs_in_8_bits(folder, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (1e8, 4e9))
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    engine = Engine("tiny")
    assert isinstance(engine.runner, quantised.Quantised)
    assert answers(engine, [Request(prefix="a", max_tokens=2)])[0].output_tokens


def test_a_conversion_that_cannot_be_stored_says_how_to_store_it_elsewhere(folder):
    Path("converted").write_text("a file, where a folder should be")
    with pytest.raises(InputError, match=r"cannot write .*converted.* HF_ASSETS_CACHE"):
        Engine("tiny")


def test_the_real_model_by_its_spec_and_offline(opened, monkeypatch, capfd):
    model_folder(SMALL_MODEL)
    capfd.readouterr()
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("used the network"))
    model = opened(f"local:{SMALL_MODEL}")
    assert model.is_small
    (reply,) = model.complete([replace(CONTINUE, stop=("\n\n",), max_tokens=60, logprobs=True)])
    assert (reply.text, reply.finish) == ("cache7 = start_cache(7, force=True)", "stop")
    assert "".join(token.text for token in reply.tokens) == reply.text
    assert reply.output_tokens < 20
    assert reply.input_tokens <= estimate_tokens(CONTINUE.prefix) < reply.input_tokens * 1.3
    assert capfd.readouterr().err == ""


def test_a_long_prompt_is_refused_alone(opened, folder, caplog):
    requests = [Request(prefix="word " * count, max_tokens=50) for count in (99, 59)]
    long, fitting = opened(f"local:{folder}").complete(requests)
    assert (long.finish, fitting.finish, fitting.output_tokens) == ("refused", "length", 4)
    assert "context holds 64" in caplog.text


def test_a_folder_is_known_by_its_content(opened, folder):
    def calls(path):
        model = opened(f"local:{path}")
        model.complete([Request(prefix="a", max_tokens=2)])
        return model.usage.calls

    assert calls(folder) == 1
    assert calls(shutil.copytree(folder, "copy")) == 0
    weights = folder / "model.safetensors"
    (folder / "new").write_bytes(weights.read_bytes()[:-4] + b"\0\0\0\0")
    (folder / "new").replace(weights)
    assert calls(folder) == 1


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "config.json"])
def test_a_damaged_folder_gets_one_message(opened, folder, name):
    (folder / name).write_text("{")
    with pytest.raises(InputError, match=r"cannot load local:tiny|config\.json is damaged"):
        opened(f"local:{folder}").complete([ask("a")])


def test_weights_are_never_made_up(opened, folder):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, "num_hidden_layers": 3}))
    with pytest.raises(InputError, match="lacks some weights"):
        opened(f"local:{folder}").complete([ask("a")])


@pytest.mark.parametrize(
    ("width", "inner", "layers", "is_small"), [(2048, 8192, 24, True), (4096, 14336, 32, False)]
)
def test_size_is_read_from_the_configuration(opened, width, inner, layers, is_small):
    config = {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers}
    Path("config.json").write_text(json.dumps(config))
    assert opened("local:.").is_small == is_small


def test_only_long_exact_repetition_is_a_loop():
    line = list(range(20))
    assert not is_looping(line * 5)
    assert not is_looping([0] * 40)
    assert not is_looping([token for n in range(30) for token in (*line, 100 + n)])
    assert is_looping([7, *line * 6])


def test_openai_against_a_real_server(opened, monkeypatch, tmp_path):
    path = model_folder(SMALL_MODEL)
    with transformers_serve(path, tmp_path / "serve.log") as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        question = ask(
            "What is the capital of France?", temperature=0, max_tokens=12, logprobs=True
        )
        (reply,) = opened(f"openai:{path}").complete([question])
    assert "Paris" in reply.text
    assert reply.input_tokens > reply.output_tokens > 0
