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
# Every row of the pointwise table and every reduction, with gradients, on usual and unusual numbers.
FORMULAS = """
import hashlib
import numpy as np
import dyngraph as dg
from dyngraph._core import OPERATIONS

def check(name, function, *inputs):
    inputs = [each.clone().requires_grad_() for each in inputs]
    result = function(*inputs)
    gradients = ()
    if result.requires_grad:
        gradients = dg.autograd.grad(result, inputs, dg.randn_like(result), allow_unused=True)
    arrays = [each.detach().cdouble().numpy().view("float64") for each in (result, *gradients) if each is not None]
    # A NaN's sign and payload are not promised.
    data = b"".join(np.where(a == a, a, np.nan).tobytes() for a in arrays)
    print(name, inputs[0].dtype, hashlib.sha256(data).hexdigest())

dg.manual_seed(0)
edges = dg.tensor([0.0, -0.0, 1e-40, -1e-310, 1e30, -1e300, 710, -745, 3e11, dg.inf, -dg.inf, dg.nan], dtype="float64")
x = dg.cat([*(size * dg.randn(201, dtype=dg.float64) for size in (0.5, 3, 30)), edges])
y, orders = x[dg.randperm(len(x))], dg.randint(2, (2, len(x))).double()
for name, operation in OPERATIONS.items():
    row = operation.row
    if row.kind.name == "INTEGER":
        continue
    counts = "derivative" in row.doc
    operands = (x, *orders) if counts else (x, y, orders[0]) if "int(c)" in str(row.value) else (x, y, x.flip(0))
    if name.startswith("complex_"):
        operands, dtypes = [dg.complex(each, each.roll(7)) for each in operands], (dg.complex64, dg.complex128)
    else:
        dtypes = dg.float32, dg.float64
    params = (0.75, 1.5, 2.5)[: len(row.params)]
    for dtype in dtypes:
        inputs = [each.to(dtype) for each in operands[: len(row.operands)]]
        check(name, lambda *inputs: operation.run(*inputs, params=params), *inputs)
for dtype in (dg.float32, dg.float64):
    m = dg.randn(13, 67, 41, dtype=dtype)
    for dim in (0, 2, (0, 2), (0, 1, 2)):
        for name in "sum nansum var std amax logsumexp".split():
            check(f"{name}{dim}", lambda m: getattr(m, name)(dim, keepdim=True), m)
        check(f"norms{dim}", lambda m: m.norm(1, dim, True) + m.norm(2, dim, True) + m.norm(3, dim, True), m)
    check("prod", lambda m: m.prod(2), m)
    check("cdist", lambda m: dg.cdist(m, m[0], 1.5), m)
    check("cross_entropy", lambda m: dg.nn.functional.cross_entropy(m, dg.randint(67, (13, 41)), reduction="none"), m)
    check("layer_norm", lambda m, w: dg.nn.functional.layer_norm(m, (41,)) * w, m, m[0, 0])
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


def formulas(isa):
    command = [sys.executable, "-c", FORMULAS]
    done = subprocess.run(command, env=os.environ | {"DYNGRAPH_ISA": isa}, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("isa", [isa for isa in dg.config()["available_isas"] if isa != BEST])
@pytest.mark.slow
def test_every_formula_and_reduction_gives_the_same_bytes(isa):
    assert formulas(isa) == formulas(BEST)
