"""A tensor as a Python object: its attributes, NumPy sharing, printing, copying and pickling."""

import copy
import gc
import math
import pickle

import numpy as np
import pytest
from ops.samples import DTYPES

import dyngraph as dg


def test_a_view_describes_its_layout(device):
    base = dg.zeros(2, 3, 4, device=device)
    x = base[1, :, 1::2]
    assert x.shape == x.size() == (3, 2) and x.size(-1) == 2 and len(x) == 3
    assert x.ndim == x.dim() == x.ndimension() == 2 and x.numel() == x.nelement() == 6
    assert (x.stride(), x.stride(0), x.storage_offset(), x.element_size()) == ((4, 2), 4, 13, 4)
    assert x.data_ptr() == base.data_ptr() + 52 and base.is_contiguous() and not x.is_contiguous()
    assert (base.T.stride(), base.mT.stride()) == ((1, 4, 12), (12, 1, 4))
    assert x.is_floating_point() and dg.is_tensor(x) and not dg.is_tensor(x.tolist())
    assert x.device.type == dg.device(device).type and x.is_cuda == (device == "cuda") and not x.cpu().is_cuda


def test_a_conversion_that_changes_nothing_returns_the_tensor_itself(device):
    x = dg.ones(2, device=device)
    moved = x.cuda() if x.is_cuda else x.cpu()
    assert all(each is x for each in (moved, x.float(), x.contiguous(), x.to(device), x.to(x), dg.as_tensor(x)))
    assert x.to(copy=True).data_ptr() != x.data_ptr()


def test_a_size_is_a_tuple():
    size = dg.broadcast_shapes((2, 1, 4), (3, 1))
    assert isinstance(size, dg.Size) and size == (2, 3, 4) and size[-1] == 4
    assert size[1:].numel() == 12 and (size + (2,)).numel() == 48  # noqa: RUF005
    assert pickle.loads(pickle.dumps(size)).numel() == 24


def test_a_0d_tensor_acts_as_a_number(device):
    x, n = dg.tensor(2.5, device=device), dg.tensor(1, device=device)
    assert (float(x), int(x), math.floor(x), f"{x:.2f}", "ab"[n], sum([x, n]).item()) == (2.5, 2, 2, "2.50", "b", 3.5)
    assert 0 < n < x and max(n, x) is x and len({x, x.clone()}) == 2
    assert [type(x.to(dtype).item()) for dtype in ("bool", "int8", "bfloat16")] == [bool, int, float]


def test_a_tensor_iterates_over_its_rows(device):
    x = dg.arange(4, device=device).view(2, 2)
    assert [row.tolist() for row in x] == [[0, 1], [2, 3]] and 3 in x and 4 not in x


@pytest.mark.parametrize("dtype", DTYPES)
def test_numpy_and_from_numpy_share_memory(dtype):
    x = dg.zeros(2, 3, dtype=dtype)
    array = x[:, ::-2].numpy()
    twin = dg.from_numpy(array)
    array[0, 0] = twin[1, 1] = 1
    assert array.dtype.name == dtype and twin.dtype is x.dtype and x.tolist() == [[0, 0, 1], [1, 0, 0]]


def test_tensor_copies_an_array_and_as_tensor_shares_it():
    array = np.zeros(2)
    copied, shared = dg.tensor(array), dg.as_tensor(array)
    array += 1
    assert (copied.tolist(), shared.tolist()) == ([0, 0], [1, 1])
    assert np.shares_memory(np.asarray(shared), array) and not np.shares_memory(np.array(shared), array)


def test_an_array_keeps_its_tensors_memory_alive():
    array = dg.full((100,), 7.0).numpy()
    gc.collect()
    others = [dg.zeros(100) for _ in range(8)]
    assert (array == 7).all() and array.ctypes.data not in [other.data_ptr() for other in others]


def test_what_cannot_be_shared_is_refused_but_can_be_copied():
    swapped = np.arange(3, dtype=np.dtype("float32").newbyteorder())
    with pytest.raises(ValueError, match="byte-swapped"):
        dg.from_numpy(swapped)
    with pytest.raises(RuntimeError, match="detach"):
        dg.ones(1, requires_grad=True).numpy()
    assert dg.tensor(swapped).tolist() == dg.as_tensor(swapped).tolist() == [0, 1, 2]


def test_arithmetic_with_numpy_operands_gives_tensors():
    x, array = dg.ones(2, 2), np.ones((2, 2), "float32")
    for result in (x + array, array + x, np.float64(2) * x, x @ array):
        assert result.dtype is dg.float32 and result.tolist() == [[2, 2], [2, 2]]


def test_repr_shows_values_and_whatever_is_not_the_default():
    leaf = dg.tensor([1.5, -2.25], requires_grad=True)
    assert repr(leaf) == "tensor([ 1.50, -2.25], requires_grad=True)"
    assert repr(leaf.sum()) == "tensor(-0.75, grad_fn=<sum backward>)"
    assert repr(dg.eye(2, dtype="int8")) == "tensor([[1, 0],\n        [0, 1]], dtype=dyngraph.int8)"
    assert repr(dg.tensor([math.nan, 1], dtype="bfloat16")) == "tensor([nan,  1.], dtype=dyngraph.bfloat16)"
    assert repr(dg.zeros(0, 3)) == "tensor([], size=(0, 3))"
    assert repr(dg.full((2000,), 1e-6)) == "tensor([1.e-06, 1.e-06, 1.e-06, ..., 1.e-06, 1.e-06, 1.e-06])"


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_copy_has_the_values_and_attributes_but_its_own_memory(duplicate, dtype, device):
    x = dg.arange(6, device=device).view(2, 3).to(dtype).t()
    x.requires_grad_(x.is_floating_point()).label = ["kept"]
    twin, again = duplicate([x, x])
    assert twin is again and twin.data_ptr() != x.data_ptr() and twin.tolist() == x.tolist()
    assert (twin.dtype, twin.device, twin.requires_grad, twin.label) == (x.dtype, x.device, x.requires_grad, ["kept"])


def test_deepcopy_keeps_all_that_shares_a_storage_together(device):
    x = dg.zeros(2, 3, device=device).T
    family = [x[1:].detach(), x, x.data[::-1, 1], x.T.view(dg.int32), x[0, 0].expand(2)]
    copies = copy.deepcopy(family)
    copies[1].fill_(1)
    assert [each.min().item() for each in copies] == [1, 1, 1, 0x3F800000, 1] and not x.any()
    assert [each.stride() for each in copies] == [each.stride() for each in family]
    assert [each._version for each in copies] == [1, 1, 0, 1, 1]


def test_deepcopy_keeps_gradients_and_ties_and_refuses_a_graph(device):
    x = dg.ones(2, device=device, requires_grad=True)
    (x * 3).sum().backward()
    twin, tied = copy.deepcopy([x, x.detach()])
    assert twin.data_ptr() == tied.data_ptr() and twin.grad.tolist() == [3, 3]
    assert twin.grad.data_ptr() != x.grad.data_ptr() and copy.copy(x).data_ptr() == x.data_ptr()
    with pytest.raises(RuntimeError, match="leaves"):
        copy.deepcopy(x * 2)
