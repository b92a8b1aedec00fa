"""Another build gives the same bytes. `make test-arm` names the command that starts its Python."""

import os
import shlex
import subprocess
import sys

import pytest
from test_determinism import FORMULAS, TRAIN

OTHER = shlex.split(os.environ.get("DYNGRAPH_OTHER_PYTHON", ""))
pytestmark = pytest.mark.skipif(not OTHER, reason="DYNGRAPH_OTHER_PYTHON is not set")

OPERATIONS = """
import hashlib
import numpy as np
import dyngraph as dg
from dyngraph import nn
from dyngraph.nn import functional as F

def show(name, *tensors):
    arrays = [tensor.detach().double().numpy() for tensor in tensors]
    # A NaN's sign and payload are not promised.
    print(name, hashlib.sha256(b"".join(np.where(a == a, a, np.nan).tobytes() for a in arrays)).hexdigest())

def check(name, function, *inputs):
    inputs = [each.clone().requires_grad_() for each in inputs]
    result = function(*inputs)
    show(name, result, *dg.autograd.grad(result, inputs, dg.randn_like(result)))

dg.manual_seed(0)
show("draws", dg.rand(1001), dg.randn(1001), dg.randn(1001, dtype=dg.float64), dg.randint(99, (1001,)), dg.randperm(99))
edges = dg.tensor([0.0, -0.0, 1e-40, -1e-40, 1e30, -1e30, 65520.0, 3e9, dg.inf, -dg.inf, dg.nan])
x = dg.cat([dg.randn(1001), 30 * dg.randn(1001), edges])
for name in "exp expm1 log log1p sin cos tan tanh sigmoid erf sqrt rsqrt reciprocal atan asin floor round".split():
    check(name, getattr(dg, name), x)
for name in "relu gelu silu softplus elu mish".split():
    check(name, getattr(F, name), x)
for name in "add mul div pow maximum minimum atan2".split():
    check(name, getattr(dg, name), x, x.flip(0))
for dtype in (dg.float16, dg.bfloat16, dg.int32, dg.int64, dg.uint8):
    show(dtype, x.to(dtype))
m = dg.randn(67, 531)
for name in "sum mean var amax logsumexp cumsum softmax log_softmax".split():
    for dim in (0, 1):
        check(f"{name}{dim}", lambda m: getattr(dg, name)(m, dim), m)
check("product", lambda a, b: a @ b.T, m, m[:45])
check("row product", lambda a, b: a @ b.T, m[:1], m)
check("depthwise", lambda x, w: F.conv2d(x, w, groups=5), dg.randn(2, 5, 11, 11), dg.randn(5, 1, 3, 3))
check("attention", lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True), *dg.randn(3, 2, 2, 37, 16))
for layer in (nn.LSTM, nn.GRU):
    check(layer.__name__, lambda x: layer(9, 21)(x)[0], dg.randn(7, 3, 9))
"""


def output(python, folder, *arguments):
    done = subprocess.run([*python, "-c", *arguments], cwd=folder, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("threads", ["1", "3"])
def test_training_gives_the_same_bytes(tmp_path, threads):
    here, there = (output(python, tmp_path, TRAIN, threads, "0").split()[-1] for python in ([sys.executable], OTHER))
    assert here == there


@pytest.mark.parametrize("program", [OPERATIONS, FORMULAS], ids=["operations", "formulas"])
def test_operations_and_their_gradients_give_the_same_bytes(tmp_path, program):
    here, there = (output(python, tmp_path, program).splitlines() for python in ([sys.executable], OTHER))
    assert here == there
