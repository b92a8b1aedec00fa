"""Runs a function and its gradients on CUDA and on the CPU, and compares them."""

import numpy as np

import dyngraph as dg

TOLERANCES = {dg.float64: 1e-12, dg.float32: 2e-5, dg.float16: 2e-3, dg.bfloat16: 2e-2}


def normal(*shape, dtype=dg.float32):
    return dg.tensor(np.random.default_rng(shape).standard_normal(shape)).to(dtype)


def whole(high, *shape):
    return dg.tensor(np.random.default_rng(shape).integers(0, high, shape))


def run(device, function, inputs):
    inputs = [x.detach().to(device).requires_grad_(x.is_floating_point()) for x in inputs]
    dg.manual_seed(3)
    results = function(*inputs)
    results = list(results) if isinstance(results, tuple) else [results]
    if results[0].requires_grad:
        results[0].backward(normal(*results[0].shape, dtype=results[0].dtype).to(device))
    results += [x.grad for x in inputs if x.grad is not None]
    assert {result.device.type for result in results} == {device}
    return [result.detach().cpu() for result in results]


def check(function, *inputs, exact=False):
    """Results and gradients. The tolerance is relative to the largest value, since sums are made in another order."""
    for got, expected in zip(run("cuda", function, inputs), run("cpu", function, inputs), strict=True):
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
        if exact or not got.is_floating_point():
            assert got.numpy().tobytes() == expected.numpy().tobytes()
        else:
            tolerance, got, expected = TOLERANCES[got.dtype], got.double().numpy(), expected.double().numpy()
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=0.1)
            np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * scale)
