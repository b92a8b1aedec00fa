"""A tensor's `.data` is replaced between the operations that use it, never within one.

As a script, this shrinks an operand of each row of the operation table, at up to a given number of moments.
"""

import contextlib
import gc
import itertools
import os
import random
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from confinement import forked, run_script
from ops.samples import REFUSALS, assert_same, outcome, weights_for
from ops.table import ROWS

import dyngraph as dg
from dyngraph._core.interpose.watch import watch_kernels
from dyngraph.nn import functional as F
from dyngraph.utils.checkpoint import checkpoint


@contextlib.contextmanager
def before_each_kernel(act):
    def watcher(name, run, result, inputs):
        act()
        run()

    watch_kernels("cpu", watcher)
    try:
        yield
    finally:
        watch_kernels("cpu", None)


@contextlib.contextmanager
def wherever_other_code_runs(act):
    """Before each kernel, where other threads run, and at each allocation that could run a finalizer."""

    def on_collection(phase, details):
        act()

    thresholds = gc.get_threshold()
    with before_each_kernel(act):
        gc.callbacks.append(on_collection)
        gc.set_threshold(1, 10**9, 10**9)
        try:
            yield
        finally:
            gc.set_threshold(*thresholds)
            gc.callbacks.remove(on_collection)


def move(tensor):
    """The same values in other memory and with other strides. The pool hands the old memory to a tensor of ones."""
    with contextlib.suppress(RuntimeError):
        values = tensor.detach()
        tensor.data = dg.stack([values, values], -1)[..., 0] if tensor.is_contiguous() else values.clone()
        del values
        for copies in (1, 2):
            dg.ones(copies, *tensor.shape, dtype=tensor.dtype)


def exposed_outcome(row, tensors):
    """Like `outcome`, but the first gradients join the tensors, where they can be changed too."""
    leaves = [tensor for tensor in tensors if tensor.requires_grad]
    results = row.call(dg, tensors)
    outputs = [result for result in results if getattr(result, "requires_grad", False)]
    if not outputs:
        return results + [dg.zeros_like(leaf) for leaf in leaves]
    seeds = [weights_for(dg, output, seed) for seed, output in enumerate(outputs)]
    tensors += seeds
    return results + list(dg.autograd.grad(outputs, leaves, seeds, materialize_grads=True))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("row", [pytest.param(row, id=row.name) for row in ROWS if row.name != "as_strided"])
def test_moving_the_operands_before_each_kernel_changes_no_result(row):
    expected = outcome(dg, row, row.tensors(dg, row.arrays(), "cpu"))
    tensors = row.tensors(dg, row.arrays(), "cpu")
    with before_each_kernel(lambda: [move(tensor) for tensor in tensors]):
        found = exposed_outcome(row, tensors)
    assert_same(found, expected)


def shrink_at(row, moment):
    """Return how many moments the call had. The victim and its new rank go round with them."""
    tensors, moments = row.tensors(dg, row.arrays(), "cpu"), itertools.count()

    def shrink():
        if next(moments) == moment and tensors:
            victim = tensors[moment % len(tensors)]
            with contextlib.suppress(RuntimeError):
                victim.data = victim.new_ones([1] * (moment // len(tensors) % 3))

    with contextlib.suppress(*REFUSALS), wherever_other_code_runs(shrink):
        exposed_outcome(row, tensors)
    return next(moments)


@pytest.mark.slow
def test_an_operand_that_shrinks_at_any_moment_corrupts_no_memory():
    run_script(__file__, 30)


@contextlib.contextmanager
def stopped_in(operation):
    """Another thread runs the operation, and stays in its first kernel until the block calls for the result."""
    arrived, proceed = threading.Event(), threading.Event()

    def stop():
        if not arrived.is_set():
            arrived.set()
            proceed.wait()

    def finish():
        proceed.set()
        return running.result()

    with before_each_kernel(stop), ThreadPoolExecutor() as pool:
        running = pool.submit(operation)
        arrived.wait()
        try:
            yield finish
        finally:
            proceed.set()


@pytest.mark.parametrize("use", [lambda x: x * 1, lambda x: dg.cat([x]), lambda x: x[:].mul_(1)])
@pytest.mark.parametrize(
    ("change", "shape"), [(lambda x: setattr(x, "data", dg.zeros(1)), (1,)), (lambda x: x.unsqueeze_(0), (1, 2))]
)
def test_another_thread_waits_for_the_operation(use, change, shape):
    x = dg.tensor([1.0, 2.0])
    with ThreadPoolExecutor() as pool, stopped_in(lambda: use(x)) as finish:
        changing = pool.submit(change, x)
        assert not wait([changing], timeout=0.02).done
        assert finish().tolist() == [1, 2]
        changing.result()
    assert x.shape == shape


def test_a_tensor_that_no_operation_uses_does_not_wait():
    x, other = dg.ones(2), dg.ones(2)
    with stopped_in(lambda: x * 2):
        other.data = x
        assert dg.nn.Parameter(x).tolist() == other.tolist() == [1, 1]


def test_a_new_operation_gives_way_to_an_assignment_that_waits(monkeypatch):
    x = dg.ones(2)
    with ThreadPoolExecutor() as pool, stopped_in(lambda: x * 2) as finish:
        has_begun = threading.Event()
        # A wait begins by reading the clock.
        monkeypatch.setattr(time, "monotonic", lambda: has_begun.set() or 0)
        pool.submit(setattr, x, "data", dg.zeros(1))
        assert has_begun.wait(60)
        later = pool.submit(x.tolist)
        assert not wait([later], timeout=0.02).done
        assert finish().tolist() == [2, 2]
        assert later.result() == [0]


def test_the_wait_is_given_up_in_the_end(monkeypatch):
    x = dg.ones(2)
    with stopped_in(lambda: x * 2):
        monkeypatch.setattr(time, "monotonic", itertools.count(step=10).__next__)
        with pytest.raises(RuntimeError, match="data: gave up waiting"):
            x.data = dg.zeros(1)
        monkeypatch.undo()
    assert x.tolist() == [1, 1]


def test_a_signal_ends_the_wait():
    x = dg.ones(2)
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with stopped_in(lambda: x * 2), pytest.raises(KeyboardInterrupt):
            threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGUSR1)).start()
            x.data = dg.zeros(1)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert (x + 1).tolist() == [2, 2]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_wait_for_its_parents_threads():
    x, other = dg.ones(2), dg.zeros(1)
    with stopped_in(lambda: x * 2):
        assert forked(lambda: setattr(x, "data", other)) is None


def test_an_operations_own_thread_is_refused():
    class Dim:
        def __index__(self):
            x.data = dg.ones(1)
            return 1

    x = dg.ones(2, 3)
    with pytest.raises(RuntimeError, match=r"data: a float32 tensor of shape \(2, 3\).*in the middle of an operation"):
        x.sum(Dim())
    x.data = dg.ones(1)
    assert x.shape == (1,)


class Passing(dg.autograd.Function):
    @staticmethod
    def forward(ctx, x, see):
        ctx.see = see
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        ctx.see(grad)
        return grad, None


@pytest.mark.parametrize("source", ["hook", "function", "caller"])
@pytest.mark.parametrize("create_graph", [False, True])
def test_a_gradient_that_user_code_kept_must_keep_its_shape(source, create_graph):
    x, given = dg.ones(100, requires_grad=True), dg.ones(100)
    kept = [given] if source == "caller" else []
    first, second = x * 2, x * 3
    last = first + second
    if source == "hook":
        last.register_hook(kept.append)
    elif source == "function":
        last = Passing.apply(last, kept.append)
    second.register_hook(lambda _: setattr(kept[0], "data", dg.zeros(1)))
    with pytest.raises(RuntimeError, match=r"made the gradient float32 of shape \(1,\)"):
        dg.autograd.grad(last, x, given, create_graph=create_graph)


def test_a_gradient_that_a_hook_changes_in_place_has_one_history():
    p, q, w = (dg.ones(1, requires_grad=True) for _ in range(3))
    first, second = p * 1, q * 1
    second.register_hook(lambda grad: grad.mul_(2))
    slope, _ = dg.autograd.grad(((first + second) * w).sum(), (p, q), create_graph=True)
    assert slope.item() == dg.autograd.grad(slope, w)[0].item() == 2


@pytest.mark.parametrize("pool", [F.max_pool1d, F.avg_pool1d, F.adaptive_avg_pool1d])
def test_pooling_keeps_a_view_that_was_changed_in_place_in_the_graph(pool):
    view = dg.ones(8, requires_grad=True).clone().view(1, 2, 4).relu_()
    assert dg.autograd.grad(pool(view, 2).sum(), view)[0].sum().item() == 4


@pytest.mark.parametrize("dtype", [dg.float32, dg.float64])
def test_a_leaf_that_gets_its_data_back_during_backward_gets_its_gradient(dtype):
    w = dg.ones(4, requires_grad=True)
    y = w * 2
    w.data = dg.empty(0)
    y.register_hook(lambda _: setattr(w, "data", dg.ones(4, dtype=dtype)))
    y.sum().backward()
    assert (w.grad.tolist(), w.grad.dtype) == ([2] * 4, dtype)


@pytest.mark.parametrize("named", [False, True])
def test_a_leaf_that_has_another_shape_by_then_gets_the_gradient_of_its_graph(named):
    w = dg.ones(4, requires_grad=True)
    loss = w.sum()
    w.data = dg.ones(5)
    loss.backward(inputs=[w] if named else None)
    assert w.grad.tolist() == [1] * 4


def test_the_gradients_of_two_shapes_of_a_leaf_do_not_add_up():
    w = dg.ones(1, requires_grad=True)
    early = w.sum()
    w.data = dg.ones(5)
    with pytest.raises(RuntimeError, match="grad: an input was used as float32 of shape"):
        dg.autograd.grad(early + w.sum(), w, retain_graph=True)
    with pytest.raises(RuntimeError, match="no longer fits its tensor"):
        (early + w.sum()).backward()


@pytest.mark.parametrize("data", [dg.empty(0), dg.ones(2, dtype=dg.float64)])
def test_a_gradient_that_stayed_behind_is_added_to(data):
    w = dg.ones(2, requires_grad=True)
    w.grad = dg.ones(2)
    loss = (w * 2).sum()
    w.data = data
    loss.backward()
    assert (w.grad.tolist(), w.grad.dtype) == ([3, 3], dg.float32)


def give_up_and_take_back(w):
    data, w.data = w.data, dg.empty(0)
    w.data = data


def widen(w):
    w.data = w.data.double()


@pytest.mark.parametrize("change", [give_up_and_take_back, widen])
def test_a_leaf_that_is_asked_for_gets_its_gradient_from_before_and_after_a_change(change):
    w = dg.ones(2, requires_grad=True)
    early = (w * 2).sum()
    change(w)
    loss = early + (w * 3).sum()
    assert dg.autograd.grad(early, w, retain_graph=True)[0].tolist() == [2, 2]
    assert dg.autograd.grad(loss, w, retain_graph=True)[0].tolist() == [5, 5]
    loss.backward(inputs=[w])
    assert (w.grad.tolist(), w.grad.dtype) == ([5, 5], w.dtype)


@pytest.mark.parametrize("change", [give_up_and_take_back, widen])
def test_a_leaf_keeps_its_hooks_and_its_requires_grad_in_step_across_a_change(change):
    w, seen = dg.ones(2, requires_grad=True), []
    loss = (w * 2).sum()
    change(w.requires_grad_(False))
    w.requires_grad_().register_hook(lambda grad: grad * 5)
    w.register_post_accumulate_grad_hook(lambda leaf: seen.append(leaf.grad.tolist()))
    loss.backward()
    assert seen == [[10, 10]]


def test_hooks_see_the_whole_gradient_of_a_leaf_that_got_its_data_back():
    w, seen = dg.ones(2, requires_grad=True), []
    w.register_hook(lambda grad: seen.append(grad.tolist()))
    early = (w * 2).sum()
    give_up_and_take_back(w)
    (early + (w * 3).sum()).backward()
    assert seen == [[5, 5]]


def test_hooks_see_the_whole_gradient_of_a_leaf_that_gets_its_data_back_during_backward():
    w, seen = dg.ones(2, requires_grad=True), []
    w.register_post_accumulate_grad_hook(lambda leaf: seen.append(leaf.grad.tolist()))
    early = w * 2
    give_up_and_take_back(w)
    y = early + w * 3
    data, w.data = w.data, dg.empty(0)
    y.register_hook(lambda _: setattr(w, "data", data))
    y.sum().backward()
    assert seen == [[5, 5]]


def test_a_leafs_own_hook_may_give_its_data_back_or_take_it_away():
    w = dg.ones(2, requires_grad=True)
    loss = (w * 2).sum()
    data, w.data = w.data, dg.empty(0)
    w.register_hook(lambda _: setattr(w, "data", data))
    loss.backward(retain_graph=True)
    assert w.grad.tolist() == [2, 2]
    w.register_hook(lambda _: setattr(w, "data", dg.empty(0)))
    assert dg.autograd.grad(loss, w)[0].tolist() == [2, 2]


def test_an_old_graph_does_not_keep_the_later_nodes_of_a_leaf():
    def count_nodes():
        gc.collect()
        return sum(type(each) is type(loss.grad_fn) for each in gc.get_objects())

    w = dg.ones(2, requires_grad=True)
    loss = w.sum()
    before = count_nodes()
    for length in range(100):
        w.data = dg.empty(length)
    assert count_nodes() <= before + 2


def test_assigning_to_a_saved_tensor_leaves_the_gradient_of_its_leaf_alone():
    class Freeing(dg.autograd.Function):
        @staticmethod
        def forward(ctx, w):
            ctx.save_for_backward(w)
            return w * 2

        @staticmethod
        def backward(ctx, grad):
            ctx.saved_tensors[0].data = dg.empty(0)
            return grad * 2

    w = dg.ones(2, requires_grad=True)
    w.grad = dg.full((2,), 10.0)
    loss = Freeing.apply(w).sum()
    w.data = w.data.clone()
    loss.backward()
    assert w.grad.tolist() == [12, 12]


def test_a_function_gets_a_saved_leaf_as_it_was_saved():
    class Product(dg.autograd.Function):
        @staticmethod
        def forward(ctx, x, w):
            ctx.save_for_backward(w)
            return x @ w

        @staticmethod
        def backward(ctx, grad):
            return grad @ ctx.saved_tensors[0].T, None

    x, w = dg.ones(2, requires_grad=True), dg.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    loss = Product.apply(x, w).sum()
    w.requires_grad_(False).t_()
    assert dg.autograd.grad(loss, x)[0].tolist() == [3, 7]


@pytest.mark.parametrize("length", [4, 9])
def test_a_checkpoint_refuses_an_input_of_another_shape(length):
    w = dg.ones(1, 8, requires_grad=True)
    loss = checkpoint(lambda: F.max_pool1d(w, 2), use_reentrant=False).sum()
    w.data = dg.ones(1, length)
    with pytest.raises(RuntimeError, match="checkpoint: max_pool1d saved other tensors"):
        loss.backward()


def test_a_view_is_let_go_when_its_base_moves_within_one_storage():
    memory = dg.zeros(1000)
    base = memory[:2].detach()
    view = base[:1]
    base._share(memory[-2:])
    base.add_(dg.ones(2, requires_grad=True))
    assert not view.requires_grad


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for row in ROWS:
        print(row.name, flush=True)
        count = shrink_at(row, None)
        for moment in random.Random(0).sample(range(count), min(count, int(sys.argv[1]))):
            shrink_at(row, moment)
