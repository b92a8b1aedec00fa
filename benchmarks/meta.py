"""Builds a GPT of 7 billion parameters on the meta device, and takes one training step."""

import resource
import sys
import time
from pathlib import Path

import dyngraph as dg
from dyngraph import nn

WORDS, CONTEXT, WIDTH, HEADS, LAYERS = 50_257, 2048, 4096, 32, 34


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, activation="gelu", batch_first=True, norm_first=True)
            for _ in range(LAYERS)
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WORDS, bias=False))

    def forward(self, tokens):
        x, mask = self.words(tokens) + self.places.weight, nn.Transformer.generate_square_subsequent_mask(CONTEXT)
        for block in self.blocks:
            x = block(x, mask, is_causal=True)
        return self.head(x)


def peak_bytes():
    """Of this process. Linux's `ru_maxrss` starts from that of the parent."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def measure():
    """The number of parameters, the seconds to build and to step, and the peak memory."""
    with dg.device("meta"):
        start = time.perf_counter()
        model = GPT()
        built = time.perf_counter()
        tokens = dg.randint(WORDS, (8, CONTEXT))
        nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten()).backward()
        dg.optim.AdamW(model.parameters()).step()
    return sum(each.numel() for each in model.parameters()), built - start, time.perf_counter() - built, peak_bytes()


if __name__ == "__main__":
    parameters, build, step, peak = measure()
    print(f"{parameters:,} parameters: built in {build:.3f} s, a step in {step:.3f} s, peak {peak / 1e6:.0f} MB")
