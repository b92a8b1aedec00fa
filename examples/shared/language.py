"""Training a GPT on one long run of tokens, and sampling from it."""

import math

from models.gpt import GPT
from tqdm import tqdm, trange

import dyngraph as dg
from dyngraph import Tensor, nn

from .command import BadInput, Parser, bounded


def add_options(parser: Parser, *, steps: int, batch: int, rate: float, prompt: str, length: int) -> None:
    parser.option("--steps", steps, "of training", type=bounded(1))
    parser.option("--batch", batch, "windows of text in a step", type=bounded(1))
    parser.option("--rate", rate, "the peak learning rate", type=bounded(0.0, 1.0))
    parser.option("--prompt", prompt, "the text to continue")
    parser.option("--length", length, "tokens to generate", type=bounded(0))
    parser.option("--temperature", 0.8, "of sampling; 0 always takes the likeliest token", type=bounded(0.0))


@dg.no_grad()
def score(model: GPT, windows: Tensor, batch: int) -> float:
    model.eval()
    return sum(model.loss(part).item() * len(part) for part in windows.split(batch)) / len(windows)


def train(model: GPT, text: list[int], window: int, steps: int, batch: int, rate: float) -> None:
    """Train on random windows of the first nine tenths, and report the loss on the rest before and after."""
    if len(text) < 10 * (window + 1):
        raise BadInput(f"the text has {len(text)} tokens, and --window {window} needs {10 * (window + 1)}")
    tokens = dg.tensor(text, device=model.wte.weight.device)
    cut = len(text) - len(text) // 10
    windows = tokens[:cut].unfold(0, window + 1, 1)
    held_out = tokens[cut:].unfold(0, window + 1, window)
    # Thin them out evenly, so that scoring costs a small part of the run.
    held_out = held_out[:: math.ceil(len(held_out) / max(4, steps * batch // 8))]
    before = score(model, held_out, batch)

    optimizer = dg.optim.AdamW(model.parameters(), betas=(0.9, 0.99))
    model.train()
    for step in (bar := trange(steps, desc="training", unit="step")):
        # The rate rises for a tenth of the run and then falls to zero.
        progress = (step + 0.5) / steps
        optimizer.param_groups[0]["lr"] = rate * min(progress / 0.1, (1 - progress) / 0.9)
        loss = model.loss(windows[dg.randint(len(windows), (batch,))])
        if not math.isfinite(loss.item()):
            raise BadInput(f"the loss is {loss.item()} at step {step + 1}; try a lower --rate")
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        bar.set_postfix_str(f"loss {loss.item():.3f}", refresh=False)
    print(f"held-out loss {before:.3f} -> {score(model, held_out, batch):.3f}")


def continued(model: GPT, prompt: list[int], length: int, temperature: float, end: int | None = None) -> list[int]:
    """The prompt and up to `length` more tokens, stopping before `end`."""
    tokens = list(prompt)
    for token in tqdm(model.generate(prompt, length, temperature), "sampling", length, unit="token"):
        if token == end:
            break
        tokens.append(token)
    return tokens
