"""Runs one function on dyngraph and on PyTorch, and compares results and gradients."""

import numpy as np
import pytest

import dyngraph as dg


def host(tensor):
    return tensor.detach().cpu().numpy()


def normal(*shape, seed=0):
    return np.random.RandomState(seed + sum(shape)).standard_normal(shape)


def flat(result):
    if isinstance(result, tuple | list):
        return [tensor for each in result for tensor in flat(each)]
    return [] if result is None else [result]


def observed(engine, device, call, arrays, parameters, orders):
    inputs = [engine.tensor(array, device=device, requires_grad=array.dtype.kind == "f") for array in arrays]
    leaves = [tensor for tensor in inputs if tensor.requires_grad] + list(parameters)
    seen = results = flat(call(engine, *inputs))
    for order in range(orders):
        loss = sum(((each + 1) ** 2 * engine.tensor(normal(*each.shape), device=device)).sum() for each in results)
        results = engine.autograd.grad(loss, leaves, create_graph=order + 1 < orders, materialize_grads=True)
        seen = [*seen, *results]
    return [host(each) for each in seen]


def assert_matches_torch(call, *arrays, build=None, device="cpu", orders=(1, 2)):
    """`call(engine, *tensors)`, or `call(engine, layer, *tensors)` for a float64 `layer = build(engine.nn)`.

    Each of `orders` is a run of its own, since a backward that is recorded takes other paths.
    """
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    layers = {dg: [], torch: []}
    if build is not None:
        dg.manual_seed(0)
        ours, theirs = build(dg.nn).double(), build(torch.nn).double()
        assert [(k, v.shape) for k, v in ours.state_dict().items()] == [
            (k, v.shape) for k, v in theirs.state_dict().items()
        ]
        for parameter in ours.parameters():
            parameter.detach().uniform_(-0.6, 0.6)
        theirs.load_state_dict({key: torch.tensor(host(value)) for key, value in ours.state_dict().items()})
        layers = {dg: [ours.to(device)], torch: [theirs]}

    def run(engine, device, order):
        parameters = [parameter for layer in layers[engine] for parameter in layer.parameters()]
        return observed(engine, device, lambda e, *xs: call(e, *layers[e], *xs), arrays, parameters, order)

    # Only PyTorch's plain attention has a second derivative.
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        expected = run(torch, "cpu", max(orders))
    for order in orders:
        for actual, wanted in zip(run(dg, device, order), expected, strict=order == max(orders)):
            assert actual.shape == wanted.shape
            assert np.isfinite(wanted).all()
            np.testing.assert_allclose(actual, wanted, rtol=1e-8, atol=1e-9 * max(1, abs(wanted).max(initial=0)))
