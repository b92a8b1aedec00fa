"""DLPack on the CPU, with NumPy and PyTorch as the other side."""

import weakref

import numpy as np
import pytest

import dyngraph as dg


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"])
def test_numpy_shares_strided_memory_both_ways(dtype):
    array = (np.arange(24) % 5).astype(dtype).reshape(4, 6)[::-1, 1::2].T
    tensor = dg.from_dlpack(array)
    assert tensor.dtype.name == dtype and tensor.tolist() == array.tolist()
    tensor[2, 1] = 1
    back = np.from_dlpack(tensor)
    assert array[2, 1] == 1 and back.strides == array.strides and back.ctypes.data == array.ctypes.data


def test_pytorch_shares_bfloat16_both_ways():
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    ours = dg.tensor([[1.5, -2.0], [3.0, 0.25]], dtype=dg.bfloat16)
    theirs = torch.from_dlpack(ours.t())
    theirs[0, 1] = 8
    assert ours[1, 0].item() == 8 and dg.from_dlpack(theirs).tolist() == ours.t().tolist()


def test_memory_lives_as_long_as_a_tensor_or_an_unused_capsule():
    array = np.ones(3)
    alive = weakref.ref(array)
    capsule = dg.from_dlpack(array).__dlpack__()
    del array
    assert alive() is not None
    del capsule
    assert alive() is None


def test_read_only_memory_stays_read_only():
    array = np.ones(3)
    array.flags.writeable = False
    tensor = dg.from_dlpack(array)
    with pytest.raises(RuntimeError, match="read-only"):
        tensor.zero_()
    assert not np.from_dlpack(tensor).flags.writeable


def test_mistakes_are_named():
    capsule = dg.ones(2).__dlpack__()
    dg.from_dlpack(capsule)
    with pytest.raises(TypeError, match="unused capsule"):
        dg.from_dlpack(capsule)
    with pytest.raises(BufferError, match="requires a gradient"):
        dg.ones(2, requires_grad=True).__dlpack__()
    with pytest.raises(BufferError, match="no dtype"):
        dg.from_dlpack(np.ones(2, "complex64"))


def test_from_dlpack_copies_on_request_and_a_cpu_tensor_has_no_stream():
    x = dg.ones(2)
    assert dg.from_dlpack(x, device="cpu", copy=False).data_ptr() == x.data_ptr()
    assert dg.from_dlpack(x, copy=True).data_ptr() != x.data_ptr()
    with pytest.raises(ValueError, match="no stream 5"):
        x.__dlpack__(stream=5)
