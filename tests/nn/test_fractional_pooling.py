import numpy as np
import pytest

import dyngraph as dg
from dyngraph import nn

F = nn.functional


@pytest.mark.parametrize(
    ("shape", "kernel", "options"),
    [
        ((2, 3, 9, 12), (2, 3), {"output_size": (5, 7)}),
        ((3, 9, 12), 2, {"output_ratio": 0.6}),
        ((2, 3, 9, 12), 3, {"output_size": (1, 10)}),
        ((2, 3, 7, 8, 9), (2, 3, 2), {"output_ratio": (0.5, 0.4, 0.7)}),
    ],
)
def test_windows_indices_and_gradients_are_pytorchs(shape, kernel, options, device):
    random, rank = np.random.RandomState(0), max(len(shape) - 2, 2)
    values, samples = random.normal(size=shape), random.uniform(size=(2, 3, rank))

    def run(library, device):
        x, layer = library.tensor(values, device=device), getattr(library.nn, f"FractionalMaxPool{rank}d")
        pool = layer(kernel, return_indices=True, _random_samples=library.tensor(samples), **options).to(device)
        result, indices = pool(x.requires_grad_())
        result.sum().backward()
        return result.tolist(), indices.tolist(), x.grad.tolist()

    assert run(dg, device) == run(pytest.importorskip("torch"), "cpu")


def test_each_channel_draws_its_own_windows(device):
    x = dg.arange(400.0, device=device).view(20, 20).expand(8, 20, 20)
    assert len(F.fractional_max_pool2d(x, 2, 13).unique(dim=0)) > 1
    assert F.fractional_max_pool3d(x[None], 2, output_ratio=0.5).shape == (1, 4, 10, 10)


def test_sizes_that_cannot_be_had_are_refused():
    with pytest.raises(RuntimeError, match="at most"):
        F.fractional_max_pool2d(dg.ones(1, 4, 4), 2, 4)
    with pytest.raises(ValueError, match="output_size or output_ratio"):
        F.fractional_max_pool2d(dg.ones(1, 4, 4), 2)
    with pytest.raises(ValueError, match="between 0 and 1"):
        nn.FractionalMaxPool2d(2, output_ratio=1.5)
