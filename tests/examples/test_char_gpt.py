import re

import pytest

import dyngraph as dg

TINY = ("--text", "a.txt", "--window", 8, "--width", 16, "--layers", 1, "--batch", 8)


@pytest.fixture
def model(load):
    gpt = load("models.gpt")
    dg.manual_seed(0)
    model = gpt.GPT(gpt.Config(vocabulary=11, context=8, width=8, layers=2, heads=2)).eval()
    for parameter in model.parameters():
        dg.nn.init.normal_(parameter, std=0.7)
    return model


def test_a_cache_gives_the_logits_of_the_whole_text_however_it_is_cut(model, device):
    tokens, cache = dg.randint(11, (2, 8), device=device), {}
    model.to(device)
    pieces = [model(piece, cache) for piece in tokens.split([3, 1, 3, 1], 1)]
    assert dg.allclose(dg.cat(pieces, 1), model(tokens), atol=1e-4)
    with pytest.raises(ValueError, match="9 tokens do not fit in a context of 8"):
        model(tokens[:, :1], cache)


@pytest.mark.parametrize("temperature", [0, 1e-300])
def test_generation_goes_on_past_the_context_from_its_newer_half(model, temperature):
    tokens, start = list(range(10)), 2
    for token in model.generate(list(tokens), 12, temperature):
        if len(tokens) - start > 8:
            start = len(tokens) - 4
        assert token == int(model(dg.tensor([tokens[start:]]))[0, -1].argmax())
        tokens.append(token)
    assert len(tokens) == 22


def test_a_short_verse_is_learned_by_heart(launch, folder):
    (folder / "a.txt").write_text("añb 猫\r\n" * 50, "utf-16", newline="")
    printed = launch("char_gpt", *TINY, "--steps", 80, "--rate", 0.02, "--length", 17, "--temperature", 0)
    assert printed.endswith("añb 猫\n" * 3 + "\n")


def test_the_seed_decides_the_run(launch, folder, device):
    (folder / "a.txt").write_text("some words " * 10)
    command = ("char_gpt", *TINY, "--steps", 2, "--length", 10, "--device", device)
    assert launch(*command) == launch(*command) != launch(*command, "--seed", 1)


@pytest.mark.slow
def test_the_default_text_is_learned_better_than_by_counting_letters(launch):
    before, after = re.search(
        r"held-out loss (\S+) -> (\S+)", launch("char_gpt", "--steps", 100, "--layers", 1)
    ).groups()
    assert float(after) < 2.8 < 4 < float(before)


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("", [], "a.txt is empty"),
        ("abc", [], "the text has 3 tokens, and --window 8 needs 90"),
        ("abc" * 40, ["--prompt", "abz"], "the text lacks: ['z']"),
        ("abc" * 40, ["--width", 6], "--width must be a multiple of 4, got 6"),
        ("abc" * 40, ["--text", "absent.txt"], "absent.txt"),
    ],
)
def test_unusable_input_is_explained(refusal, folder, text, arguments, message):
    (folder / "a.txt").write_text(text)
    assert message in refusal("char_gpt", *TINY, *arguments)
