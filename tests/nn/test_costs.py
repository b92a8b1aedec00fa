"""Time and memory in proportion to what is touched, and the results of the functions that go block by block."""

import subprocess
import sys
import time

import numpy as np
import pytest
from sequence_oracle import assert_matches_torch, normal

import dyngraph as dg
from dyngraph import nn
from dyngraph.nn import functional as F
from dyngraph.nn.functional import recomputed

MANY = 30_000


def use_a_list(layers):
    for index in range(MANY):
        layers.insert(index, layers[-1])
        assert layers[index] is layers[index : index + 1][0] is layers.get_submodule(str(index))
    while len(layers) > 1:
        layers.pop(-1)


def use_hooks(layers):
    handles = [layers[0].register_forward_hook(lambda *given: given[2] + 1, prepend=True) for _ in range(MANY)]
    assert layers[0](0) == len(dict(layers[0]._forward_hooks)) == MANY
    for handle in handles:
        handle.remove()


@pytest.mark.slow
@pytest.mark.parametrize("use", [use_a_list, use_hooks])
def test_many_members_or_hooks_take_linear_time(use):
    start = time.process_time()
    use(nn.ModuleList([nn.Identity()]))
    assert time.process_time() - start < 10  # it needs about one second, and minutes if it is quadratic


LARGE = {
    "multilabel_margin_loss": "F.multilabel_margin_loss(leaf(64, 2000), dg.randint(2000, (64, 2000)))",
    "pdist": "F.pdist(leaf(500, 512))",
    "bilinear": "F.bilinear(leaf(4000, 128), leaf(4000, 8), leaf(128, 128, 8))",
    "sum": "F.embedding_bag(dg.randint(99, (200, 900)), leaf(99, 256), mode='sum', per_sample_weights=leaf(200, 900))",
    "max": "F.embedding_bag(dg.randint(99, (200, 500)), leaf(99, 256), mode='max', max_norm=1.0)",
    "groups": "F.scaled_dot_product_attention(dg.ones(64, 1, 64), *dg.ones(2, 2, 9000, 64), enable_gqa=True) * leaf(1)",
}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("call", LARGE.values(), ids=LARGE)
def test_no_intermediate_is_far_larger_than_the_operands(call):
    source = f"""
import re, dyngraph as dg, dyngraph.nn.functional as F
dg.set_num_threads(1)
leaf = lambda *shape: dg.randn(shape, requires_grad=True)
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak()
({call}).sum().backward()
print(peak() - before)
"""
    assert int(subprocess.check_output([sys.executable, "-c", source])) < 90 * 1024


INDEX = np.random.RandomState(0).randint(6, size=14)
OFFSETS = np.array([0, 0, 9, 10])
LABELS = np.array([[3, 0, -1, 1, 1], [2, 2, 4, -1, 0], [-1, 0, 0, 0, 0], [0, 1, 2, 3, 4]])
BLOCKED = {
    "pdist": (lambda f, x: f.pdist(x, 3), normal(6, 2)),
    "bilinear": (lambda f, *xs: f.bilinear(*xs), normal(2, 1, 3), normal(2, 1, 2), normal(5, 3, 2), normal(5)),
    "grid_sample": (lambda f, *xs: f.grid_sample(*xs, align_corners=True), normal(2, 2, 3, 4), normal(2, 3, 2, 2)),
    "margins": (lambda f, *xs: f.multilabel_margin_loss(*xs, reduction="none"), normal(4, 5), LABELS),
    "margins at the kink": (lambda f, *xs: f.multilabel_margin_loss(*xs), normal(4, 5).round(), LABELS),
    "mean": (lambda f, *xs: f.embedding_bag(*xs, padding_idx=2), INDEX, normal(6, 3), OFFSETS),
    "max": (lambda f, *xs: f.embedding_bag(*xs, mode="max", padding_idx=2), INDEX, normal(6, 3).round(), OFFSETS),
    "weighted": (
        lambda f, index, table, weights: f.embedding_bag(index, table, mode="sum", per_sample_weights=weights),
        *(INDEX.reshape(2, 7), normal(6, 3), normal(2, 7)),
    ),
}


@pytest.mark.parametrize("case", BLOCKED)
def test_small_blocks_give_torchs_results_and_true_second_derivatives(monkeypatch, device, case):
    monkeypatch.setattr(recomputed, "BLOCK_ELEMENTS", {"cpu": 12, "cuda": 12})
    call, *arrays = BLOCKED[case]
    assert_matches_torch(lambda engine, *xs: call(engine.nn.functional, *xs), *arrays, device=device, orders=[1])
    if device == "cpu" and case not in ("max", "margins at the kink"):
        inputs = [dg.tensor(each, requires_grad=each.dtype.kind == "f") for each in arrays]
        assert dg.autograd.gradgradcheck(lambda *xs: call(F, *xs), inputs)


def test_the_multilabel_margin_of_scores_that_are_not_finite_and_of_an_empty_batch():
    scores = dg.tensor([[0, -np.inf, 0.5], [np.inf, 1, 2], [0, np.inf, 0], [np.nan, 0, 0], [0, np.nan, 0]])
    labels = dg.tensor([[0, -1, -1]] * 5)
    losses = F.multilabel_margin_loss(scores, labels, reduction="none")
    np.testing.assert_array_equal(losses.numpy(), [0.5, 0, np.inf, np.nan, np.nan])
    assert F.multilabel_margin_loss(scores[:0], labels[:0]) == F.multi_margin_loss(scores[:0], labels[:0, 0]) == 0
