import numpy as np
import pytest

import dyngraph as dg


def test_axis_stands_for_dim():
    x = dg.arange(6.0).view(2, 1, 3)
    for name, arguments in {
        "squeeze": (),
        "unsqueeze": (),
        "softmax": (),
        "log_softmax": (),
        "unbind": (),
        "chunk": (2,),
    }.items():
        method = getattr(x, name)
        assert repr(method(*arguments, axis=-2)) == repr(method(*arguments, dim=-2))
        with pytest.raises(TypeError, match=name):
            method(*arguments, dim=1, axis=2)


@pytest.mark.parametrize("name", ["int32", "uint8", "float16", "float64"])
def test_a_view_in_another_dtype_shows_the_same_bytes(name):
    array = np.arange(24, dtype="float32").reshape(3, 8)
    seen = dg.from_numpy(array)[::2, 2:6].view(getattr(dg, name)).numpy()
    assert np.array_equal(seen, array[::2, 2:6].view(name))
    assert np.shares_memory(seen, array)


@pytest.mark.parametrize("cut", [np.s_[:, :3], np.s_[:, ::2], np.s_[:, 1:3], np.s_[0, 0]])
def test_a_view_in_a_wider_dtype_needs_whole_aligned_elements(cut):
    with pytest.raises(RuntimeError, match="does not divide into whole float64"):
        dg.zeros(2, 4)[cut].view(dg.float64)


def test_a_device_is_the_default_within_its_block(device):
    with dg.device(device):
        assert dg.zeros(1).device.type == dg.device(device).type
    assert dg.get_default_device() == dg.device("cpu")


def test_a_window_may_be_a_numpy_integer():
    assert dg.nn.MaxPool2d(np.int64(2))(dg.ones(1, 4, 4)).shape == (1, 2, 2)


def test_one_sided_clamps_take_their_bound_by_either_keyword():
    x = dg.tensor([-1, 1])
    assert x.clamp_min(min=0).tolist() == dg.clamp_min(x, other=0).tolist() == [0, 1]
    assert dg.clamp_max(x, max=0).tolist() == x.clamp_max_(max=0).tolist() == [-1, 0]
    with pytest.raises(TypeError, match="min"):
        x.clamp_min(min=0, other=1)


def test_the_default_device_can_be_set(device):
    try:
        dg.set_default_device(device)
        assert dg.zeros(1).device.type == dg.get_default_device().type == device
    finally:
        dg.set_default_device("cpu")


def test_winograd_is_off_until_it_is_switched_on():
    assert not dg.is_winograd_enabled()
    try:
        dg.set_winograd_enabled(True)
        assert dg.is_winograd_enabled()
    finally:
        dg.set_winograd_enabled(False)


def test_cuda_and_pin_memory_need_a_gpu():
    x = dg.ones(2)
    assert not x.is_pinned()
    if dg.cuda.is_available():
        assert x.cuda().is_cuda and x.pin_memory().is_pinned()
    else:
        with pytest.raises(RuntimeError, match="CUDA"):
            x.cuda()
        with pytest.raises(RuntimeError, match="CUDA"):
            x.pin_memory()
