"""A user's program, for the type checker alone: `make lint` reads it and nothing runs it."""

from typing import assert_type

import dyngraph as dg


def program(device: dg.device, dtype: dg.dtype, generator: dg.Generator) -> None:
    x = dg.zeros(2, 3, dtype=dtype, device=device).normal_(generator=generator)
    assert_type(x, dg.Tensor)
    assert_type(dg.exp(1 - x @ dg.ones_like(x).T).sum(0) > 0.5, dg.Tensor)
    assert_type(dg.randn(2, dtype=dg.float32).tanh().float(), dg.Tensor)
    assert_type(x.shape[1:], dg.Size)
    assert_type(x.size(0), int)
    assert_type(x.max(), dg.Tensor)
    assert_type(x.max(1).indices, dg.Tensor)
    assert_type(x.grad, dg.Tensor | None)
    assert_type(dg.nn.functional.relu(x), dg.Tensor)
    assert_type(dg.config()["threads"], int)
    with dg.no_grad():
        x += 1
    dg.save({"x": x}, "x.safetensors")

    # Strict mode reports an `ignore` that hides nothing, so these must stay errors.
    dg.zeros(2, shape=3)  # type: ignore[call-arg]
    x.no_such_method()  # type: ignore[attr-defined]
