"""Training gives the same bytes whatever the thread count and the instruction set."""

import os
import subprocess
import sys

import pytest

import dyngraph as dg

# Each kernel of the first block has enough work to be shared among five threads. The odd sizes leave vector tails.
# The later stages have the sizes at which the special kernels take over.
TRAIN = """
import hashlib, sys
import dyngraph as dg
from dyngraph import nn
from dyngraph.nn import functional as F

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
    loss = F.cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()
    assert loss.isfinite()
for tensor in (loss, model.eval()(images), *model.state_dict().values(), *(p.grad for p in model.parameters())):
    digest.update(tensor.detach().numpy().tobytes())


def stage(function, *shapes, dtypes=(dg.float32, dg.float64)):
    for dtype in dtypes:
        inputs = [dg.randn(shape).to(dtype).requires_grad_() for shape in shapes]
        if isinstance(function, nn.Module):
            function.to(dtype)
        result = function(*inputs)
        result = result[0] if isinstance(result, tuple) else result
        weights = function.parameters() if isinstance(function, nn.Module) else ()
        for tensor in (result, *dg.autograd.grad(result, [*inputs, *weights], dg.randn(result.shape).to(dtype))):
            assert tensor.isfinite().all()
            digest.update(tensor.detach().numpy().tobytes())


for winograd in (True, False):
    dg.set_winograd_enabled(winograd)
    stage(nn.Conv2d(17, 51, 3, padding=1), (9, 17, 23, 18), dtypes=[dg.float32])  # Winograd's goes in two slabs
    for width in (16, 23, 40, 64, 90):
        stage(nn.Conv2d(16, width, 3, padding=1), (1, 16, 14, 19), dtypes=[dg.float32])
stage(nn.Conv2d(51, 102, 3, padding=1, groups=51), (9, 51, 9, 11))  # depthwise
stage(nn.Conv2d(5, 2, 3, padding=1), (3, 5, 37, 53))  # few output channels
for width in (16, 23, 40, 64, 90):  # every width of panel, whole and ragged
    stage(nn.Conv2d(3, width, 2), (2, 3, 6, 7))
    stage(dg.matmul, (3, 15, 9), (3, 9, width))
stage(dg.matmul, (5, 300), (300, 203))  # swept
stage(F.linear, (3, 300), (203, 300), (203,))  # dot products
stage(F.linear, (21, 300), (203, 300), (203,))  # turned
attention = F.scaled_dot_product_attention
stage(lambda *qkv: attention(*qkv, dropout_p=0.1, is_causal=True), *[(5, 101, 11)] * 3)
stage(lambda *qkv: attention(*qkv, dg.rand(203) < 0.9), (7, 3, 19), (7, 203, 19), (7, 203, 27))  # few queries
for kind in (nn.RNN, nn.GRU, nn.LSTM):
    stage(kind(7, 101, bidirectional=True), (3, 19, 7))
stage(lambda x: x.softmax(1) + x.log_softmax(1), (5, 7, 601))  # down the columns
stage(lambda x: x.sum(1) + x.amax(1), (7001, 5))  # short lines
stage(lambda x: x.sum(1, True) + x.sum(0) + x.cumsum(1), (37, 1001))
stage(lambda x: dg.cat([x.sort()[0], x.topk(5)[0], x[:, :50].sort()[0]], 1), (21, 301))
for rows in (3, 301):  # crowded places are summed in float64
    stage(lambda table: F.embedding(dg.randint(rows, (2001,)), table), (rows, 37))
for dim in (0, 1):
    stage(lambda x: dg.fft.irfft(dg.fft.fft(dg.fft.rfft(x, dim=dim), 420, dim), 64, dim), (90, 70), dtypes=[dg.float32])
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
@pytest.mark.slow
def test_training_gives_the_same_bytes(isa, threads, reference):
    assert train(isa, threads) == reference


@pytest.mark.slow
def test_another_seed_gives_other_bytes(reference):
    assert train(BEST, 1, seed=1) != reference
