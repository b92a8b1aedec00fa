"""Tensors in files: values, layouts, shared memory and devices."""

import copy
import io
import random
import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import dyngraph as dg
from dyngraph import nn
from dyngraph.serialization import container

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]


def saved(value):
    stream = io.BytesIO()
    dg.save(value, stream)
    stream.seek(0)
    return stream


def through_a_file(value, **options):
    return dg.load(saved(value), **options)


def data_size(value):
    data = saved(value).getvalue()
    return len(data) - 8 - int.from_bytes(data[:8], "little")


def host(t):
    return t.detach().cpu().numpy().copy()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1, 1), (2, 3, 4)], ids=str)
def test_a_tensor_keeps_its_dtype_shape_device_and_values(dtype, shape, device):
    x = dg.tensor(np.random.RandomState(0).rand(*shape) * 100, device=device).to(dtype=dtype)
    loaded = through_a_file(x)
    assert (type(loaded), loaded.dtype, loaded.shape, loaded.device) == (dg.Tensor, x.dtype, x.shape, x.device)
    assert host(loaded).tobytes() == host(x).tobytes() and loaded.is_contiguous()


def test_tensors_load_as_leaves_that_keep_requires_grad(device):
    x = dg.ones(2, device=device, requires_grad=True)
    with dg.no_grad():
        part = x[:1]
    loaded = through_a_file([x, x * 2, x.detach(), part])
    assert [t.requires_grad for t in loaded] == [True, True, False, part.requires_grad]
    assert all(t.is_leaf and t.grad is None for t in loaded)
    (loaded[0] * loaded[1]).sum().backward()
    assert loaded[0].grad.tolist() == [2, 2]


def test_tied_weights_stay_tied_through_deepcopy_and_a_checkpoint():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5, bias=False))
    model[1].weight = model[0].weight
    twin, state = copy.deepcopy(model), through_a_file(model.state_dict())
    state["0.weight"].add_(1.0)
    np.testing.assert_allclose(host(state["1.weight"]), host(model[0].weight) + 1, rtol=1e-9, atol=1e-6, strict=True)
    twin.load_state_dict(state)
    assert twin[0].weight is twin[1].weight and len(list(twin.parameters())) == 1
    np.testing.assert_allclose(host(twin[1].weight), host(model[1].weight) + 1, rtol=1e-9, atol=1e-6, strict=True)


@pytest.mark.parametrize("index", [np.s_[1], np.s_[:, ::2]], ids=["row", "strided"])
def test_backward_notices_a_change_through_a_tied_tensor(index, device):
    x = dg.ones(2, 3, device=device)
    whole, part = through_a_file([x, x[index]])
    loss = (dg.ones(2, 3, device=device, requires_grad=True) * whole).sum()
    part.add_(1)
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()


def random_view(base, rng):
    view = base if rng.random() < 0.7 else base.view(rng.choice([(-1,), (10, 12), (2, 3, 4, 5)]))
    cuts = [slice(None)] * 4 + [slice(None, None, -1), slice(None, None, 2), slice(1, None), slice(None, 1), 1, -1]
    view = view[tuple(rng.choice(cuts) for _ in range(view.ndim))]
    view = view.permute(rng.sample(range(view.ndim), view.ndim)) if view.ndim else view
    return view.unsqueeze(0).expand(2, *view.shape) if rng.random() < 0.2 else view


@pytest.mark.parametrize("block", [24, container.BLOCK])
def test_any_views_of_one_tensor_share_exactly_the_elements_that_they_did(block, device, monkeypatch):
    monkeypatch.setattr(container, "BLOCK", block)
    rng, base = random.Random(0), dg.arange(120, device=device).view(4, 5, 6)
    for _ in range(200):
        views = [random_view(base, rng) for _ in range(rng.randint(1, 4))]
        loaded = through_a_file(views)
        assert [t.tolist() for t in loaded] == [t.tolist() for t in views]
        assert data_size(views) <= 8 * min(120, sum(len(np.unique(host(view))) for view in views))
        # Each value is its element's identity, so it must go with one address, and each address with one value.
        pairs = set()
        for t in loaded:
            pairs |= {(t.data_ptr() + 8 * int(np.dot(i, t.stride())), v) for i, v in np.ndenumerate(host(t))}
        assert len(pairs) == len({address for address, _ in pairs}) == len({value for _, value in pairs})


@pytest.mark.parametrize(
    ("views", "elements"),
    [
        (lambda x: [x[3, :5]], 5),
        (lambda x: [x[:, 3]], 100),
        (lambda x: [x[0], x[-1]], 200),
        (lambda x: [x[:, 0], x[:, 1]], 200),
        (lambda x: [x[:, 0], x[50]], 200),
        (lambda x: [x[:, 0], x[:, 0].unsqueeze(0)], 100),
        (lambda x: [x[0, 0].expand(10**5, 10**5)], 1),
        (lambda x: [x[5], x.t(), x, x.view(-1)], 10_000),
        (lambda x: [x[0, i : i + 50] for i in range(20)], 69),
    ],
)
def test_views_write_only_what_they_need(views, elements, device):
    assert data_size(views(dg.zeros(100, 100, device=device))) == 4 * elements


def test_a_view_alone_loses_its_gaps_and_keeps_its_order(device):
    x = dg.zeros(4, 6, device=device)
    strides = [through_a_file(view).stride() for view in (x.t(), x[:, ::2], x[:, ::2].t(), x[::-1], x[0].expand(2, 6))]
    assert strides == [(1, 6), (3, 1), (1, 3), (-6, 1), (0, 1)]


def test_tensors_made_from_overlapping_arrays_stay_tied():
    array = np.arange(8.0)
    arrays = [array[:5], array[:2:-1], sliding_window_view(array[1:7], 3)]
    loaded = through_a_file([dg.from_numpy(each) for each in arrays])
    loaded[0].add_(10)
    arrays[0] += 10
    assert [t.tolist() for t in loaded] == [each.tolist() for each in arrays]
    assert through_a_file(dg.from_numpy(arrays[2])).tolist() == arrays[2].tolist()


@pytest.mark.parametrize("layout", [lambda x: x, lambda x: x.t()], ids=["contiguous", "transposed"])
def test_saving_and_loading_make_no_whole_copy(layout, tmp_path):
    from dyngraph._core.cpu.memory import cpu_memory_stats

    x = layout(dg.arange(4_000_000, dtype=dg.int32).view(2000, 2000))
    through_a_file(dg.ones(1))
    before = sum(cpu_memory_stats().values())
    tracemalloc.start()
    try:
        dg.save(x, tmp_path / "x")
        loaded = dg.load(tmp_path / "x")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak + sum(cpu_memory_stats().values()) - before < 1.3 * 16e6 and dg.equal(loaded, x)


@pytest.mark.parametrize(
    "where",
    [
        lambda saved: "cpu",
        lambda saved: dg.device("cpu"),
        lambda saved: {saved: "cpu"},
        lambda saved: {dg.device(saved): dg.device("cpu"), "cuda:7": "cuda:8"},
        lambda saved: lambda storage, location: storage,
    ],
)
def test_map_location_takes_every_form(where, device):
    x = dg.arange(4.0, device=device).requires_grad_()
    whole, part = through_a_file([x, x.detach()[1::2]], map_location=where(str(x.device)))
    part.zero_()
    assert whole.device == dg.device("cpu") and whole.tolist() == [0, 0, 2, 0] and whole.requires_grad and whole.is_leaf


def test_a_map_location_function_sees_each_storage_once_and_its_result_is_used(device):
    x, calls = dg.ones(2, 2, device=device), []

    def double(storage, location):
        calls.append((storage.device.type, storage.numel(), location))
        return storage * 2

    assert [t.tolist() for t in through_a_file([x, x[0]], map_location=double)] == [[[2, 2], [2, 2]], [2, 2]]
    assert calls == [("cpu", 4, str(x.device))]
    assert through_a_file(x, map_location=lambda storage, location: None).device == x.device
    assert through_a_file(x, map_location={"cuda:7": "cpu"}).device == x.device


@pytest.mark.parametrize(
    ("where", "error", "message"),
    [
        (1.5, TypeError, "map_location must be a device"),
        ("gpu", RuntimeError, "'gpu'"),
        ("cuda:99", RuntimeError, "cuda:99"),
        ({"cpu": "cuda:99"}, RuntimeError, "cuda:99"),
        (lambda storage, location: "cpu", TypeError, "must return"),
        (lambda storage, location: storage[:1], RuntimeError, r"shape \(3,\) and returned float32 of shape \(1,\)"),
    ],
)
def test_a_map_location_that_cannot_be_honoured_is_refused(where, error, message):
    with pytest.raises(error, match=message):
        through_a_file(dg.ones(3), map_location=where)
