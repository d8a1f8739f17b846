import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import transformers

from stepsmith.errors import InputError
from stepsmith.llm import Request, estimate_tokens
from stepsmith.llm.local import engine as engine_module
from stepsmith.llm.local import packed
from stepsmith.llm.local.draft import is_looping
from stepsmith.llm.local.engine import Engine
from stepsmith.llm.local.loader import Loaded, load
from stepsmith.llm.local.source import model_folder
from tests.llm.prompts import ask, texts
from tests.llm.servers import SMALL_MODEL, transformers_serve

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


def generated(loaded, request):
    """What plain transformers writes, and each token's log-probability."""
    tokenizer = loaded.tokenizer
    chat = [{"role": m.role, "content": m.content} for m in request.messages]
    text = request.prefix or tokenizer.apply_chat_template(
        chat, tokenize=False, add_generation_prompt=True
    )
    prompt = torch.tensor([tokenizer.encode(text)])
    output = loaded.model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        do_sample=False,
        max_new_tokens=request.max_tokens,
        output_logits=True,
        return_dict_in_generate=True,
    )
    ids = output.sequences[0, prompt.shape[1] :]
    scores = [logits.log_softmax(-1).max().item() for logits in output.logits]
    return tokenizer.decode(ids, skip_special_tokens=True), scores


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """On a busy machine, threads that wait for each other are far slower than one."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def real():
    loaded = load(SMALL_MODEL, dtype=torch.float32)
    expected = [generated(loaded, request) for request in GREEDY]
    return Engine(loaded), expected


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(model_folder(SMALL_MODEL))


def tiny(kind, tokenizer, **options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    ends = {"eos_token_id": 2, "bos_token_id": 1, "pad_token_id": 2}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(tokenizer), initializer_range=0.3, **sizes, **ends, **options
    )
    return transformers.AutoModelForCausalLM.from_config(config).eval()


GROUPED = {"num_key_value_heads": 2, "intermediate_size": 48, "head_dim": 8}


@pytest.fixture
def folder(tokenizer):
    tiny("llama", tokenizer, max_position_embeddings=64, **GROUPED).save_pretrained("tiny")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(model_folder(SMALL_MODEL) / name, "tiny")
    return Path("tiny")


def test_greedy_output_is_that_of_plain_generate(real):
    engine, expected = real
    assert engine.is_packed
    replies = answers(engine, [replace(request, logprobs=True) for request in GREEDY])
    for reply, (text, scores) in zip(replies, expected, strict=True):
        assert reply.text == text == "".join(token.text for token in reply.tokens)
        logprobs = [token.logprob for token in reply.tokens]
        assert logprobs == pytest.approx(scores[: reply.output_tokens], abs=1e-3)
        assert [token.top[0] for token in reply.tokens] == logprobs
    assert [reply.finish for reply in replies] == ["length", "length", "stop"]


def test_guesses_and_a_known_prefix_save_work(real, monkeypatch):
    engine, _ = real
    answers(engine, [replace(CONTINUE, max_tokens=1)])
    passes, forward = [], packed.forward
    monkeypatch.setattr(
        packed, "forward", lambda m, feeds: passes.append(feeds) or forward(m, feeds)
    )
    (reply,) = answers(engine, [CONTINUE])
    assert len(passes[0][0].ids) == 1
    assert len(passes) < reply.output_tokens * 0.7


def test_a_sample_depends_on_its_seed_and_not_on_its_batch_mates(real):
    engine, _ = real
    requests = [ask("Name an animal.", temperature=1.2, max_tokens=6, seed=n) for n in range(3)]
    together = texts(answers(engine, requests))
    assert len(set(together)) > 1
    assert texts(answers(engine, requests[1:2])) == together[1:2]


@pytest.mark.parametrize(
    ("kind", "options", "is_packed"),
    [
        ("qwen3", GROUPED, True),
        ("mistral", {**GROUPED, "sliding_window": 9}, True),
        ("gemma3_text", {**GROUPED, "sliding_window": 20}, True),
        ("gpt2", {}, True),
        ("gemma2", GROUPED, False),
        ("bloom", {}, False),
    ],
)
def test_other_architectures_agree_with_generate(tokenizer, monkeypatch, kind, options, is_packed):
    monkeypatch.setattr(engine_module, "_PROMPT_TOKENS_A_PASS", 25)
    loaded = Loaded(tokenizer, tiny(kind, tokenizer, **options))
    expected = [generated(loaded, request) for request in GREEDY]
    engine = Engine(loaded)
    assert engine.is_packed == is_packed
    replies = answers(engine, [replace(request, logprobs=True) for request in GREEDY])
    for reply, (text, scores) in zip(replies, expected, strict=True):
        assert reply.text == text.rstrip("\ufffd")
        assert [token.logprob for token in reply.tokens] == pytest.approx(scores, abs=1e-3)


def test_the_real_model_by_its_spec_and_offline(opened, monkeypatch, capfd):
    model_folder(SMALL_MODEL)
    capfd.readouterr()
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("used the network"))
    model = opened(f"local:{SMALL_MODEL}")
    assert model.continues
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
    with pytest.raises(InputError, match="cannot load local:tiny"):
        opened(f"local:{folder}").complete([ask("a")])


def test_weights_are_never_made_up(opened, folder):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, "num_hidden_layers": 3}))
    with pytest.raises(InputError, match="lacks some weights"):
        opened(f"local:{folder}").complete([ask("a")])


@pytest.mark.parametrize(
    ("width", "inner", "layers", "continues"), [(2048, 8192, 24, True), (4096, 14336, 32, False)]
)
def test_size_is_read_from_the_configuration(opened, width, inner, layers, continues):
    config = {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers}
    Path("config.json").write_text(json.dumps(config))
    assert opened("local:.").continues == continues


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
