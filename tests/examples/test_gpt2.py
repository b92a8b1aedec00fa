import json
import re

import numpy as np
import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import dyngraph as dg

PROMPT = "The quick brown fox, who had never heard of Zoë, jumps over the"
CONFIG = {"model_type": "gpt2", "vocab_size": 256, "n_positions": 16, "n_embd": 8, "n_layer": 2, "n_head": 2}


@pytest.fixture
def tiny(load, folder, no_hub):
    """A folder with an untrained model whose tokens are bytes."""
    gpt, path = load("models.gpt"), folder / "tiny model"
    dg.manual_seed(0)
    load("shared.hub").write(path, CONFIG, load("gpt2").transposed(gpt.GPT(gpt.Config(256, 16, 8, 2, 2)).state_dict()))
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({byte: index for index, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.enable_truncation(4)
    tokenizer.save(str(path / "tokenizer.json"))
    return path


@pytest.fixture
def distilgpt2(pretrained):
    return pretrained("distilbert/distilgpt2", "config.json", "tokenizer.json", "model.safetensors")


@pytest.fixture
def open_model(load):
    def open_model(source):
        example = load("gpt2")
        model = example.load_model(source, load("shared.hub").read_config(source))
        return model, example.load_tokenizer(source).encode(PROMPT).ids

    return open_model


@pytest.fixture
def oracle():
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    transformers = pytest.importorskip("transformers", reason="transformers is the oracle for this test")

    def logits(source, tokens):
        with torch.no_grad():
            return transformers.GPT2LMHeadModel.from_pretrained(source).eval()(torch.tensor([tokens])).logits.numpy()

    return logits


def losses(printed):
    return map(float, re.search(r"held-out loss (\S+) -> (\S+)", printed).groups())


def test_a_fine_tuned_model_is_saved_and_continues_as_it_did(launch, tiny, folder, device):
    (folder / "a.txt").write_text("ab" * 100)
    sampling = ("--prompt", "ababa", "--length", 3, "--temperature", 0, "--device", device)
    training = ("--train", "a.txt", "--window", 4, "--steps", 25, "--rate", 0.1)
    printed = launch("gpt2", "--model", tiny, *training, "--save", "tuned ü", *sampling)
    before, after = losses(printed)
    assert after < before / 2
    assert launch("gpt2", "--model", "tuned ü", *sampling) == printed.splitlines(keepends=True)[-1]


def test_generation_stops_at_the_end_of_a_text(load, open_model, tiny):
    model, prompt = open_model(str(tiny))
    first = next(model.generate(prompt, 1, 0))
    assert load("shared.language").continued(model, prompt, 5, 0, end=first) == prompt


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", None, "config.json is missing"),
        ("config.json", "{", "config.json is not JSON"),
        ("config.json", "[]", "does not hold a JSON object"),
        ("config.json", "{}", "is not a GPT-2"),
        ("config.json", json.dumps(CONFIG | {"n_head": 3}), "is not a GPT-2"),
        ("config.json", json.dumps(CONFIG | {"activation_function": "relu"}), "activation_function 'relu'"),
        ("config.json", json.dumps(CONFIG | {"n_layer": 3}), "do not fit its config.json"),
        ("tokenizer.json", "{}", "tokenizer.json is not a tokenizer"),
        ("model.safetensors", "not the weights at all", "model.safetensors"),
    ],
)
def test_a_damaged_folder_is_explained(refusal, tiny, name, content, message):
    (tiny / name).unlink()
    if content:
        (tiny / name).write_text(content)
    assert message in refusal("gpt2", "--model", tiny)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--prompt", ""], "--prompt is empty"),
        (["--train", "--window", 17], "--window is 17, and the model's context is 16"),
        (["--save", "tiny model"], "must be a new or empty folder"),
        (["--model", "absent"], "absent is not a folder, and Hugging Face did not give its config.json: no network"),
    ],
)
def test_unusable_arguments_are_explained(refusal, tiny, arguments, message):
    assert message in refusal("gpt2", "--model", tiny, *arguments)


@pytest.mark.slow
def test_the_logits_match_those_of_transformers(oracle, open_model, distilgpt2):
    model, tokens = open_model(distilgpt2)
    with dg.no_grad():
        np.testing.assert_allclose(model(dg.tensor([tokens])).numpy(), oracle(distilgpt2, tokens), rtol=0, atol=1e-3)


@pytest.mark.slow
def test_transformers_opens_a_saved_model(oracle, open_model, launch, tiny):
    launch("gpt2", "--model", tiny, "--save", "copy", "--length", 0)
    model, tokens = open_model("copy")
    np.testing.assert_allclose(model(dg.tensor([tokens[:16]])).detach().numpy(), oracle("copy", tokens[:16]), atol=1e-5)


@pytest.mark.slow
def test_cached_generation_equals_uncached(open_model, distilgpt2):
    model, prompt = open_model(distilgpt2)
    tokens = list(prompt)
    with dg.no_grad():
        for _ in range(8):
            tokens.append(int(model(dg.tensor([tokens]))[0, -1].argmax()))
    assert prompt + list(model.generate(prompt, 8, temperature=0)) == tokens


@pytest.mark.slow
def test_fine_tuning_the_pretrained_model_lowers_the_loss(launch, distilgpt2, folder):
    lines = (f"Entry {number}: the wombat audits {number % 7} ledgers.\n" for number in range(100))
    (folder / "a.txt").write_text("".join(lines), "utf-8-sig")
    before, after = losses(
        launch("gpt2", "--train", "a.txt", "--steps", 4, "--batch", 1, "--window", 24, "--length", 2)
    )
    assert after < before - 0.5
