"""Storage objects, and the operations that put a tensor on other memory."""

import copy
import pickle

import numpy as np
import pytest

import dyngraph as dg


def test_tied_tensors_have_one_storage(device):
    x = dg.arange(6.0, device=device)
    storage = x.untyped_storage()
    for tied in (x[2:], x.view(2, 3).T, x.detach(), x.data, dg.nn.Parameter(x)):
        assert tied.untyped_storage() is storage
    assert (storage.data_ptr(), storage.nbytes(), storage.device) == (x.data_ptr(), 24, x.device)
    assert x.clone().untyped_storage()._cdata != storage._cdata
    assert x[2:].storage().tolist() == x.tolist() and x.storage().size() == 6 and x.storage().untyped() is storage
    assert x.is_set_to(x.detach()) and not x.is_set_to(x[:5]) and not x.is_set_to(x.clone())


def test_a_meta_storage_has_a_size_and_no_address():
    first, second = (dg.empty(5, device="meta").untyped_storage() for _ in range(2))
    assert (first.nbytes(), first.data_ptr()) == (20, 0) and first._cdata != second._cdata


def test_a_write_through_a_storage_is_a_change_to_its_tensors():
    x = dg.ones(3, requires_grad=True)
    y = x.exp()
    y.untyped_storage().fill_(0)
    assert y.tolist() == [0, 0, 0]
    with pytest.raises(RuntimeError, match="changed"):
        y.sum().backward()


def test_slices_share_and_copies_do_not():
    x = dg.arange(4, dtype=dg.int32)
    part = x.storage()[1:3]
    part[0] = 9
    dg.asarray(x.untyped_storage()[12:], dtype=dg.int32).add_(1)
    dg.IntTensor(part)[1] = 7
    assert x.tolist() == [0, 9, 7, 4] and list(part) == [9, 7] and not part.resizable()
    for twin in (part.clone(), copy.copy(part), copy.deepcopy(part), pickle.loads(pickle.dumps(part))):
        assert twin.tolist() == [9, 7] and twin.fill_(0).dtype is dg.int32 and x[1] == 9
    x.share_memory_()
    part[0] = 5
    assert x[1] == 5
    with pytest.raises(RuntimeError, match="step"):
        part[::2]
    with pytest.raises(IndexError):
        part[2]
    with pytest.raises(RuntimeError, match="does not fit"):
        part.copy_(x.storage())


@pytest.mark.parametrize("name", [name for name in dir(dg) if name.endswith("Storage")])
def test_each_class_makes_a_storage_of_a_size(name):
    storage = getattr(dg, name)(3)
    assert len(storage) == 3 and storage.nbytes() == 3 * storage.element_size()


def test_storage_classes_stand_for_dtypes():
    assert isinstance(dg.ones(1).storage(), dg.FloatStorage) and not isinstance(dg.ones(1).storage(), dg.LongStorage)
    assert dg.ones(1).half().storage_type() is dg.HalfStorage and dg.LongStorage([1, 2]).nbytes() == 16
    assert dg.LongStorage([1]).double().type() == "dyngraph.DoubleStorage"
    assert dg.is_storage(dg.UntypedStorage(3)) and not dg.is_storage(dg.ones(1))
    assert dg.ByteTensor(dg.ByteStorage.from_buffer(b"ab")).tolist() == [97, 98]
    assert dg.ShortStorage.from_buffer(b"\0\0\1\0\2", "big", offset=1).tolist() == [1, 2]


@pytest.mark.parametrize("start", [0, 3])
def test_a_mapped_file_is_read_at_any_offset_and_left_alone(tmp_path, start):
    path, content = tmp_path / "data", bytes(start) + np.arange(3.0).tobytes() + b"\1\0"
    path.write_bytes(content)
    storage = dg.UntypedStorage.from_file(path, nbytes=len(content))
    values = dg.asarray(storage[start:-2], dtype=dg.uint8).view(dtype=dg.float64)
    assert values.add_(1).tolist() == [1, 2, 3] and path.read_bytes() == content
    assert dg.asarray(storage[-2:]).view(dg.bool).tolist() == [True, False]
    with pytest.raises(RuntimeError, match="bytes, not the 99"):
        dg.UntypedStorage.from_file(path, nbytes=99)


def test_a_shared_file_gets_the_changes(tmp_path):
    x = dg.from_file(tmp_path / "data", shared=True, size=2, dtype=dg.int16).fill_(257)
    assert (tmp_path / "data").read_bytes() == b"\1" * 4 and x.tolist() == [257, 257]


def test_only_zeros_and_ones_are_read_as_bool():
    with pytest.raises(RuntimeError, match="0 or 1"):
        dg.tensor([2], dtype=dg.uint8).view(dg.bool)


RESIZINGS = [
    lambda m, x: x.resize_(2, 2),
    lambda m, x: x.resize_(0).resize_([3, 2]),
    lambda m, x: x[1:].resize_(()),
    lambda m, x: x[1:3].resize_(4),
    lambda m, x: x.view(2, 3).T.resize_(3, 2),
    lambda m, x: x.view(2, 3).T.resize_(6),
    lambda m, x: x.resize_as_(m.ones(1, 5)),
    lambda m, x: m.empty(0, dtype=x.dtype).set_(x[2:]),
    lambda m, x: x.new_empty(0).set_(x.untyped_storage()),
    lambda m, x: x.new_empty(0).set_(x.storage(), 1, (2, 2)),
    lambda m, x: x.new_empty(0).set_(x.untyped_storage(), 1, (2, 2), (1, 3)),
    lambda m, x: x.new_empty(0).set_(x[1:], 1, (2,), (2,)),
    lambda m, x: x.set_(),
    lambda m, x: x.as_strided_((2, 2), (1, 2), 1),
]


@pytest.mark.filterwarnings("ignore:TypedStorage is deprecated")
@pytest.mark.parametrize("change", RESIZINGS)
def test_layouts_change_as_in_pytorch(change):
    torch = pytest.importorskip("torch")
    ours, theirs = (change(module, module.arange(6)) for module in (dg, torch))
    assert (ours.tolist(), ours.stride(), ours.storage_offset()) == (
        theirs.tolist(),
        theirs.stride(),
        theirs.storage_offset(),
    )


def test_a_tensor_alone_on_its_storage_grows(device):
    assert dg.arange(2, device=device).resize_(2, 2).tolist() == [[0, 1], [0, 0]]
    assert dg.arange(4, device=device)[2:].resize_(3).tolist() == [2, 3, 0]
    assert dg.empty(0, device=device).data.resize_(2).tolist() == [0, 0]
    assert dg.UntypedStorage([1, 2], device=device).resize_(3).tolist() == [1, 2, 0]
    assert dg.empty(1, device="meta").resize_(7).untyped_storage().nbytes() == 28


@pytest.mark.parametrize(
    "use", [lambda x: x[1:], dg.Tensor.numpy, lambda x: x.data, lambda x: x * dg.ones(2, requires_grad=True)]
)
def test_memory_that_others_use_is_not_moved(use):
    x = dg.ones(2)
    user = use(x)
    with pytest.raises(RuntimeError, match="not resizable"):
        x.resize_(3)
    with pytest.raises(RuntimeError, match="not resizable"):
        x.untyped_storage().resize_(0)
    assert x.tolist() == [1, 1] and len(user)


def test_what_cannot_be_resized_or_set():
    with pytest.raises(RuntimeError, match="array or a file"):
        dg.from_numpy(np.ones(2)).resize_(3)
    with pytest.raises(RuntimeError, match="require grad"):
        dg.ones(2, requires_grad=True).resize_(1)
    with pytest.raises(RuntimeError, match="negative"):
        dg.ones(2).resize_(-1)
    with pytest.raises(RuntimeError, match="leave the storage"):
        dg.empty(0).set_(dg.ones(2).untyped_storage(), 1, (2,))
    with pytest.raises(RuntimeError, match="int64"):
        dg.empty(0).set_(dg.arange(2))
    with pytest.raises(RuntimeError, match="no_grad"):
        dg.ones(2, requires_grad=True).set_(dg.ones(2))
    with pytest.raises(RuntimeError, match="detach"):
        dg.ones(2).set_(dg.ones(2, requires_grad=True))


def test_older_names_of_a_tensors_parts():
    x = dg.ones(2, requires_grad=True)
    x._grad = dg.arange(2.0)
    assert x.grad.apply_(lambda value: value + 1).tolist() == [1, 2] and x[0]._is_view() and not x._is_view()


def test_layouts_are_taken_in_place():
    x = dg.arange(6)
    assert x.resize_as_(dg.ones(2, 2)).as_strided_((2,), (3,)).tolist() == [0, 3]


def test_a_graph_keeps_what_it_saved():
    w, x, y = dg.ones(2, requires_grad=True), dg.tensor([2.0, 3.0]), dg.tensor([5.0, 7.0])
    loss = (w * x * y).sum()
    x.resize_(1), y.set_(dg.zeros(4))
    loss.backward()
    assert w.grad.tolist() == [10, 21]
    with dg.no_grad():
        assert w.set_(y).requires_grad and w.shape == (4,)
