"""The functions that make a tensor from nothing, or from Python data."""

import numpy as np
import pytest
from ops.samples import assert_same

import dyngraph as dg

CALLS = [
    "tensor(2)",
    "tensor([])",
    "tensor([[], []])",
    "tensor([True, 2])",
    "tensor([[1, 2.5]])",
    "tensor(range(3))",
    "tensor([2**53 + 1])",
    "tensor([1.9, -1.9], dtype=T.int32)",
    "tensor([0.5, 0], dtype=T.bool)",
    "tensor(np.arange(3.0))",
    "tensor(np.float16(2))",
    "tensor([T.tensor(1.0), 2])",
    "as_tensor(np.arange(3, dtype='uint16'), dtype=T.int32)",
    "zeros(2, 3)",
    "zeros(())",
    "ones(size=[np.int64(2), 0], dtype=T.int8)",
    "full((2,), 7)",
    "full((2,), True)",
    "full((2,), 0.1, dtype=T.bfloat16)",
    "eye(3)",
    "eye(0)",
    "eye(2, 4, dtype=T.bool)",
    "eye(4, 2)",
    "arange(0)",
    "arange(5, dtype=T.float64)",
    "arange(end=3)",
    "arange(7, -3, -4)",
    "arange(2**53, 2**53 + 3)",
    "arange(0, 1, 0.1)",
    "linspace(0, 1, 0)",
    "linspace(2, 3, 1)",
    "linspace(1, -2, 8)",
    "linspace(0, 10, 4, dtype=T.int64)",
]


@pytest.mark.parametrize("call", CALLS)
def test_a_new_tensor_is_pytorchs(call, device):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    found = eval(f"T.{call[:-1]}, device=device)", {"T": dg, "np": np, "device": device})
    assert found.device.type == device
    assert_same([found], [eval(f"T.{call}", {"T": torch, "np": np})])


def test_uninitialised_tensors_have_the_shape_and_dtype_asked_for(device):
    model = dg.empty(2, 3, dtype="int16", device=device)
    for tensor in (model, dg.empty_like(model), model.new_empty((2, 3)), model.new(2, 3)):
        assert (tensor.shape, tensor.dtype, tensor.device.type) == ((2, 3), dg.int16, device)


def test_the_legacy_constructor_takes_a_shape_or_data():
    assert dg.Tensor(2, 3).shape == dg.Tensor(dg.Size([2, 3])).shape == (2, 3)
    assert (dg.Tensor((2, 3)).tolist(), dg.Tensor(np.ones(1)).dtype, dg.Tensor().shape) == ([2, 3], dg.float32, (0,))


def test_the_default_dtype_governs_python_floats():
    dg.set_default_dtype("float64")
    try:
        made = [dg.tensor(0.5), dg.zeros(1), dg.arange(2.0), dg.linspace(0, 1, 2), dg.arange(2) / 2]
        assert {tensor.dtype for tensor in made} == {dg.get_default_dtype()} == {dg.float64}
    finally:
        dg.set_default_dtype(dg.float32)
