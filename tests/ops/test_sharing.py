import copy
import gc
import multiprocessing
import pickle
import subprocess
import sys
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest

import dyngraph as dg
from dyngraph._core.ops.exchange import shared_memory as sharing

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def sent(value):
    return pickle.loads(ForkingPickler.dumps(value))


@pytest.mark.parametrize("dtype", [dg.bool, dg.bfloat16, dg.float32, dg.int64])
def test_a_shared_tensor_and_its_views_are_sent_without_a_copy(dtype):
    x = dg.eye(3, dtype=dtype).T[:2]
    wanted = x.tolist()
    assert not x.is_shared()
    assert x.share_memory_() is x and x.is_shared() and x.tolist() == wanted
    address = x.data_ptr()
    assert x.share_memory_().data_ptr() == address
    whole, column = sent((x, x[:, 2]))
    column.fill_(1)
    assert whole.tolist() == x.tolist() == [[1, 0, 1], [0, 1, 1]]


both_sizes = pytest.mark.parametrize("rows", [4, 1 << 18], ids=["small", "whole pages"])


@both_sizes
@pytest.mark.parametrize("source", [dg.zeros, lambda *shape: dg.from_numpy(np.zeros(shape, "float32"))])
@pytest.mark.parametrize("share", [dg.Tensor.share_memory_, sent])
@pytest.mark.parametrize("chosen", range(6))
def test_all_tensors_on_a_storage_move_together(rows, source, share, chosen):
    x = source(rows, 2)
    family = [x, x[:, 1], x.detach()[::-1], x.data, x.data.data.view(dg.int32), dg.nn.Parameter(x[2:])]
    layouts = [(each.storage_offset(), each.stride()) for each in family]
    share(family[chosen])
    assert all(each.is_shared() for each in family)
    assert [(each.storage_offset(), each.stride()) for each in family] == layouts
    sent(x).fill_(3)
    assert [each[-1].sum().item() for each in family] == [6, 3, 6, 6, 2 * 0x40400000, 6]


@both_sizes
def test_a_graph_goes_on_watching_what_it_saved(rows):
    w, x = dg.ones(rows, requires_grad=True), dg.ones(rows)
    loss = (w * x).sum() + 1
    gc.collect()
    x.share_memory_().data.fill_(5)
    loss.backward(retain_graph=True)
    assert w.grad[0].item() == 5
    x += 1
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()


def test_a_module_s_state_dict_moves_with_it():
    model = dg.nn.BatchNorm1d(2)
    state = model.state_dict()
    sent(model.share_memory()).running_mean.fill_(2)
    assert state["running_mean"].tolist() == [2, 2]


def test_an_exported_array_moves_along_or_is_refused():
    small, large = dg.zeros(2), dg.zeros(1 << 18)
    arrays = small.numpy(), large.numpy()
    sent(large.share_memory_()).fill_(1)
    assert arrays[1][-1] == 1
    with pytest.raises(RuntimeError, match="share_memory_: a NumPy array"):
        small.share_memory_()


def test_memory_that_another_library_has_stays_valid():
    x = dg.full((4,), 7.0)
    array = np.from_dlpack(x)
    sent(x)
    assert dg.zeros(4).sum() == 0 and array.tolist() == [7] * 4


def test_a_message_of_many_views_takes_one_search_and_few_descriptors(monkeypatch):
    bases = [dg.zeros(2) for _ in range(1000)]
    searches, search = [], gc.get_objects
    monkeypatch.setattr(gc, "get_objects", lambda generation: searches.append(generation) or search(generation))
    before = len(sharing._mapped)
    for each in sent([base.detach() for base in bases]):
        each += 1
    assert len(searches) <= 3 and len(sharing._mapped) <= before + 5 and dg.stack(bases).sum() == 2000


def test_ordinary_copies_stay_apart():
    shared = dg.zeros(()).share_memory_()
    for each in (copy.deepcopy(shared), pickle.loads(pickle.dumps(shared))):
        assert not each.fill_(1).is_shared()
    assert (shared.item(), sent(dg.zeros(0).share_memory_()).shape) == (0, (0,))


class Tagged(dg.Tensor):
    pass


def test_a_sent_tensor_keeps_its_class_and_attributes():
    x = dg.zeros(2).as_subclass(Tagged).requires_grad_()
    x.tag = 3
    received = sent(x)
    assert (type(received), received.tag, received.requires_grad, received.data_ptr()) == (
        Tagged,
        3,
        True,
        x.data_ptr(),
    )


def test_a_write_that_could_not_reach_the_sender_is_refused(device):
    x = dg.ones(2, device=device) if device == "cuda" else dg.from_numpy(np.broadcast_to(np.float32(1), 2))
    received = sent(x)
    assert (received.device, received.tolist()) == (x.device, [1, 1])
    with pytest.raises(RuntimeError, match="read-only"):
        received += 1


def test_the_memory_lives_as_long_as_its_last_view():
    before = set(sharing._mapped)
    view = dg.ones(1 << 18).share_memory_()[1:]
    assert view.is_shared() and view[-1] == 1
    del view
    assert set(sharing._mapped) <= before


def add_one(tensor):
    tensor.data.add_(1)


def add_one_to_next(queue):
    add_one(queue.get())


def send_and_end(queue):
    queue.put(dg.arange(3))


@pytest.fixture(params=["fork", "spawn", "forkserver"])
def context(request, monkeypatch, pytestconfig):
    # A spawned child imports this module by its name, which starts at the root.
    monkeypatch.setattr(sys, "path", [*sys.path, str(pytestconfig.rootpath)])
    return multiprocessing.get_context(request.param)


def run(context, target, *args):
    child = context.Process(target=target, args=args, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.slow
def test_what_a_child_writes_reaches_its_parent(context):
    argument, queued, mapped, queue = dg.zeros(2), dg.zeros(1 << 18), dg.zeros(3, 2), context.Queue()
    run(context, add_one, argument[1:])
    queue.put(queued)
    run(context, add_one_to_next, queue)
    with context.Pool(1) as pool:
        pool.map(add_one, list(mapped))
    # As in PyTorch, a forked child inherits its arguments and is not sent them.
    assert argument.tolist() == [0, context.get_start_method() != "fork"]
    assert queued.min() == mapped.min() == mapped.max() == 1


@pytest.mark.slow
def test_a_result_outlasts_the_child_that_sent_it(context):
    run(context, send_and_end, queue := context.Queue())
    assert queue.get(timeout=60).tolist() == [0, 1, 2]


def fill_new_memory():
    dg.ones(4).share_memory_()
    dg.ones(1 << 18)


@pytest.mark.slow
def test_a_forked_child_s_new_tensors_are_its_own():
    dg.zeros(4).share_memory_()
    dg.zeros(1 << 18).share_memory_()
    reused = dg.zeros(1 << 18)
    assert dg.zeros(1).share_memory_().is_shared()
    context = multiprocessing.get_context("fork")
    go = context.Event()
    child = context.Process(target=lambda: (go.wait(), reused.fill_(1), fill_new_memory()), daemon=True)
    child.start()
    small = dg.zeros(4).share_memory_()
    go.set()
    child.join(60)
    assert (child.exitcode, small.max(), reused.max()) == (0, 0, 0)


@pytest.mark.slow
@pytest.mark.parametrize("imports", ["dyngraph, multiprocessing.reduction", "multiprocessing.reduction, dyngraph"])
def test_the_order_of_imports_does_not_matter(imports):
    sending = "multiprocessing.reduction.ForkingPickler.dumps(x := dyngraph.ones(1)); assert x.is_shared()"
    assert subprocess.run([sys.executable, "-c", f"import {imports}; {sending}"], check=False).returncode == 0


def train(model):
    model(dg.tensor([[1.0], [3.0]])).sum().backward()
    dg.optim.SGD(model.parameters(), lr=1).step()


@pytest.mark.slow
def test_a_child_trains_its_parents_model(context):
    run(context, train, model := dg.nn.BatchNorm1d(1, momentum=1.0).share_memory())
    assert (model.bias.item(), model.running_mean.item()) == (-2, 2)


def test_a_layer_is_shared_while_a_fused_node_has_its_weights():
    layer, x = dg.nn.LSTM(7, 5), dg.ones(3, 1, 7)
    (expected,) = dg.autograd.grad(layer(x)[0].sum(), layer.weight_hh_l0)
    pending = layer(x)[0].sum()
    layer.share_memory()
    assert layer.weight_hh_l0.is_shared() and dg.equal(dg.autograd.grad(pending, layer.weight_hh_l0)[0], expected)
