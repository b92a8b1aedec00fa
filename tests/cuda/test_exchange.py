"""Sharing device memory with CuPy."""

import gc

import numpy as np
import pytest

import dyngraph as dg

TO_CUPY = ["asarray", "from_dlpack"]


@pytest.mark.parametrize("share", TO_CUPY)
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", "float16", "float32", "float64"])
def test_cupy_sees_a_tensor_with_its_strides(cupy, share, dtype):
    x = dg.arange(24, device="cuda").to(getattr(dg, dtype)).reshape(4, 6)
    for view in (x, x.t(), x[1:, ::2], x[2, 3]):
        array = getattr(cupy, share)(view)
        assert (array.data.ptr, array.dtype, array.tolist()) == (view.data_ptr(), dtype, view.tolist())
    assert getattr(cupy, share)(x[:0]).shape == (0, 6)


@pytest.mark.parametrize("share", TO_CUPY)
def test_an_array_shares_the_memory_and_keeps_it(cupy, share):
    gc.collect()
    before = dg.cuda.memory_allocated()
    x = dg.zeros(3, device="cuda")
    array = getattr(cupy, share)(x)
    array.set(np.float32([1, 2, 3]))
    x.mul_(2)
    del x
    assert dg.cuda.memory_allocated() > before and array.tolist() == [2, 4, 6]
    del array
    assert dg.cuda.memory_allocated() == before


@pytest.mark.parametrize("share", [dg.from_dlpack, dg.as_tensor])
def test_a_tensor_shares_the_memory_and_keeps_it(cupy, share):
    pool = cupy.get_default_memory_pool()
    array = cupy.asarray(np.float32([[1, 2, 3], [4, 5, 6]]))
    x = share(array.T)
    x[0] += 10
    assert (x.device, x.stride(), array.tolist()) == (dg.device("cuda:0"), (1, 3), [[11, 2, 3], [14, 5, 6]])
    del array
    assert x.sum().item() == 41
    gc.collect()
    used = pool.used_bytes()
    del x
    assert pool.used_bytes() == used - 512


def test_the_device_travels_with_the_memory(cupy, two_devices):
    x = dg.ones(2, device="cuda:1")
    assert x.__dlpack_device__() == (2, 1)
    with cupy.cuda.Device(1):
        array = cupy.from_dlpack(x)
    back = dg.from_dlpack(array)
    assert (back.device, back.data_ptr(), (back + x).tolist()) == (x.device, x.data_ptr(), [2, 2])


def test_another_stream_is_made_to_wait(cupy, machine):
    before = machine.counts.copy()
    dg.ones(2, device="cuda").__dlpack__(stream=cupy.cuda.Stream(non_blocking=True).ptr)
    done = machine.counts - before
    assert (done["stream orderings"], done["waits"]) == (1, 0)


def test_what_cannot_be_shared_is_refused(cuda):
    assert not hasattr(dg.ones(1), "__cuda_array_interface__")
    with pytest.raises(RuntimeError, match="detach"):
        _ = dg.ones(1, device="cuda", requires_grad=True).__cuda_array_interface__
    with pytest.raises(TypeError, match="use DLPack"):
        _ = dg.ones(1, device="cuda", dtype=dg.bfloat16).__cuda_array_interface__
    for convert in (dg.Tensor.numpy, np.asarray):
        with pytest.raises(TypeError, match=r"cpu\(\)"):
            convert(dg.ones(1, device="cuda"))
