"""Training gives the same bytes whatever the thread count and the instruction set."""

import os
import subprocess
import sys

import pytest

import dyngraph as dg

# Each kernel of the first block has enough work to be shared among five threads. The odd sizes leave vector tails.
TRAIN = """
import hashlib, sys
import dyngraph as dg
from dyngraph import nn

dg.set_num_threads(int(sys.argv[1]))
dg.manual_seed(int(sys.argv[2]))
model = nn.Sequential(
    nn.Conv2d(3, 13, 3, padding=1), nn.BatchNorm2d(13), nn.GELU(), nn.Dropout(0.1), nn.MaxPool2d(2),
    nn.Conv2d(13, 18, 3, stride=2), nn.ReLU(), nn.AvgPool2d(2, 1), nn.Flatten(),
    nn.Linear(18 * 36, 131), nn.LayerNorm(131), nn.Tanh(), nn.Linear(131, 10),
)
optimizer = dg.optim.AdamW(model.parameters())
images, labels = dg.randn(23, 3, 30, 30), dg.randint(10, (23,))
digest = hashlib.sha256()
for _ in range(3):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()
    assert loss.isfinite()
for tensor in (loss, model.eval()(images), *model.state_dict().values(), *(p.grad for p in model.parameters())):
    digest.update(tensor.detach().numpy().tobytes())
print(dg.config()["isa"], dg.config()["threads"], digest.hexdigest())
"""
BEST = dg.config()["isa"]


def train(isa, threads, seed=0):
    command = [sys.executable, "-c", TRAIN, str(threads), str(seed)]
    done = subprocess.run(command, env=os.environ | {"DYNGRAPH_ISA": isa}, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    *used, digest = done.stdout.split()
    assert used == [isa, str(threads)]
    return digest


@pytest.fixture(scope="module")
def reference():
    return train(BEST, 1)


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("isa", dg.config()["available_isas"])
def test_training_gives_the_same_bytes(isa, threads, reference):
    assert train(isa, threads) == reference


def test_another_seed_gives_other_bytes(reference):
    assert train(BEST, 1, seed=1) != reference
