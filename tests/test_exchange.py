"""DLPack on the CPU, with NumPy and PyTorch as the other side."""

import subprocess
import sys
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
    back, forwards = np.from_dlpack(tensor[:, ::-1]), array[:, ::-1]
    assert array[2, 1] == 1 and back.strides == forwards.strides and back.ctypes.data == forwards.ctypes.data


def test_negative_strides_leave_as_a_read_only_copy():
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    backwards = dg.arange(6).view(2, 3)[:, ::-1]
    for found in (np.from_dlpack(backwards), torch.from_dlpack(backwards), torch.from_dlpack(backwards.__dlpack__())):
        assert found.tolist() == [[2, 1, 0], [5, 4, 3]]
    assert not np.from_dlpack(backwards).flags.writeable and np.from_dlpack(backwards, copy=True).flags.writeable
    assert dg.from_dlpack(backwards).data_ptr() == backwards.data_ptr()
    assert torch.from_dlpack(backwards[:, :1]).data_ptr() == backwards.data_ptr()
    with pytest.raises(BufferError, match="negative"):
        np.from_dlpack(backwards, copy=False)


@pytest.mark.slow
@pytest.mark.parametrize("trip", ["dg.from_dlpack(np.from_dlpack(x))", "dg.frombuffer(x.numpy().data, dtype=x.dtype)"])
def test_a_long_chain_of_owners_is_freed_without_a_stack_overflow(trip):
    source = f"import dyngraph as dg, numpy as np\nx = dg.ones(1)\nfor _ in range(200_000): x = {trip}\ndel x"
    subprocess.run([sys.executable, "-c", source], check=True)


def test_round_trips_through_numpy_keep_no_array_between_alive():
    tensor = dg.from_numpy(dg.ones(3).numpy())
    array = tensor.numpy()[1:]
    alive, tensor = weakref.ref(array), dg.from_numpy(array)
    del array
    assert alive() is None and tensor.tolist() == [1, 1]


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
        dg.from_dlpack(np.ones(2, "uint16"))


def test_from_dlpack_copies_on_request_and_a_cpu_tensor_has_no_stream():
    x = dg.ones(2)
    assert dg.from_dlpack(x, device="cpu", copy=False).data_ptr() == x.data_ptr()
    assert dg.from_dlpack(x, copy=True).data_ptr() != x.data_ptr()
    with pytest.raises(ValueError, match="no stream 5"):
        x.__dlpack__(stream=5)


def test_only_a_stream_can_be_recorded():
    with pytest.raises(TypeError, match=r"record_stream: expected a cuda\.Stream"):
        dg.ones(1).record_stream(None)
