import pytest

import dyngraph as dg
from dyngraph import nn


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("chunk", [None, 2])
def test_it_is_a_linear_layer_and_a_cross_entropy(chunk, soft, reduction, device):
    settings = {"weight": dg.rand(4).double().to(device), "reduction": reduction, "label_smoothing": 0.1}
    options = chunk and nn.LinearCrossEntropyOptions(batch_chunk_size=chunk)
    loss = nn.LinearCrossEntropyLoss(3, 4, out_features=(2,), bias=True, options=options, **settings)
    x = dg.randn(5, 3, dtype="float64", device=device, requires_grad=True)
    target = dg.rand(5, 4, 2).double() if soft else dg.tensor([[0, 1], [2, -100], [3, 3], [1, 0], [-100, 2]])
    found = loss.to(device, "float64")(x, target.to(device))
    wanted = nn.functional.cross_entropy(loss.linear(x).view(5, 4, 2), target.to(device), **settings)
    dg.testing.assert_close(found, wanted)
    dg.testing.assert_close(*(dg.autograd.grad(each.sum(), [x, *loss.parameters()]) for each in (found, wanted)))
    assert dg.autograd.gradgradcheck(lambda x: loss(x, target.to(device)), x)
