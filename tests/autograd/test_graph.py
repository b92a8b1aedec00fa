"""Hooks on saved tensors, on nodes, and on several gradients."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import dyngraph as dg
from dyngraph import nn
from dyngraph.autograd import Function, gradgradcheck
from dyngraph.autograd.graph import register_multi_grad_hook, save_on_cpu, saved_tensors_hooks
from dyngraph.utils.checkpoint import checkpoint


def leaf(*values):
    return dg.tensor(values, dtype=dg.float64, requires_grad=True)


class Pair(Function):
    @staticmethod
    def forward(ctx, x, y):
        ctx.save_for_backward(x)
        return x * x, y + 1

    @staticmethod
    def backward(ctx, first, second):
        return 2 * ctx.saved_tensors[0] * first, None


def in_arrays(log):
    def pack(tensor):
        log.append(tuple(tensor.shape))
        return tensor.device, tensor.cpu().numpy().T.copy()

    return saved_tensors_hooks(pack, lambda packed: dg.from_numpy(packed[1]).T.to(packed[0]))


@pytest.mark.parametrize("hooks", [lambda: in_arrays([]), save_on_cpu, lambda: save_on_cpu(pin_memory=True)])
def test_packing_changes_no_gradient(hooks, device):
    net = nn.Sequential(nn.Conv1d(2, 4, 2), nn.BatchNorm1d(4), nn.ReLU(True), nn.MaxPool1d(2), nn.GRU(2, 3)).to(device)
    x = dg.randn(9, 2, 5, device=device)
    expected = dg.autograd.grad(net(x)[0].softmax(1).square().sum(), list(net.parameters()))
    with hooks():
        loss = net(x)[0].softmax(1).square().sum()
    for found, wanted in zip(dg.autograd.grad(loss, list(net.parameters())), expected, strict=True):
        dg.testing.assert_close(found, wanted)


def test_packed_tensors_have_their_history_back_for_a_second_derivative():
    with in_arrays([]):
        assert gradgradcheck(lambda x: Pair.apply(x.exp(), x.detach())[0] * x, leaf(0.1, 0.2))


def test_only_the_innermost_hooks_of_this_thread_pack_and_only_while_recording():
    outer, inner, x = [], [], leaf(1, 2)
    with in_arrays(outer), ThreadPoolExecutor(1) as pool:
        with in_arrays(inner):
            x.exp()
        with dg.no_grad():
            x.exp()
        pool.submit(x.exp).result()
        x[0].exp()
    x.exp()
    assert (outer, inner) == ([()], [(2,)])


def test_a_node_keeps_what_the_hook_returned_until_backward_and_no_longer():
    kept = []
    with saved_tensors_hooks(lambda tensor: kept.append(weakref.ref(tensor)) or tensor, lambda tensor: tensor):
        first, second = leaf(1).exp(), leaf(1).exp()
    gc.disable()
    try:
        assert all(each() is not None for each in kept)
        first.backward()
        del second
        assert [each() for each in kept] == [None, None]
    finally:
        gc.enable()


def test_a_change_in_place_is_an_error_only_if_the_hook_kept_that_memory():
    x = leaf(0)
    with save_on_cpu():
        y = x.exp()
    with pytest.raises(RuntimeError, match="changed in place"):
        y.add_(1).backward()
    with saved_tensors_hooks(dg.clone, lambda tensor: tensor):
        y = x.exp()
    y.add_(1).backward()
    assert x.grad.item() == 1


def test_hooks_that_spoil_a_tensor_are_refused():
    with saved_tensors_hooks(dg.clone, lambda tensor: tensor[:1]), pytest.raises(RuntimeError, match="unpack_hook"):
        leaf(1, 2).exp().sum().backward()
    with saved_tensors_hooks(dg.clone, lambda tensor: None), pytest.raises(TypeError, match="unpack_hook"):
        leaf(1).exp().backward()
    with saved_tensors_hooks(dg.Tensor.zero_, dg.clone), pytest.raises(RuntimeError, match="pack_hook changed"):
        leaf(1).exp()


def test_a_checkpoint_hides_its_nodes_from_outer_hooks_and_leaves_inner_ones_theirs():
    outer, inner, x = [], [], leaf(0.5, 1)

    def function(z):
        z = z.sin()
        with in_arrays(inner):
            z = z.exp()
        return z.cos()

    with in_arrays(outer):
        y = checkpoint(function, x)
    assert (outer, inner) == ([], [(2,)])
    assert dg.autograd.grad(y.sum(), x)[0].equal(dg.autograd.grad(function(x).sum(), x)[0])


def test_a_node_s_hooks_see_and_replace_its_own_gradients():
    x, w, seen = leaf(1, 2), leaf(3), []
    y = x * w
    y.register_hook(lambda grad: 2 * grad)
    y.grad_fn.register_prehook(lambda outputs: (10 * outputs[0],))
    y.grad_fn.register_hook(lambda inputs, outputs: seen.extend(each.tolist() for each in inputs + outputs))
    handle = y.grad_fn.register_hook(lambda inputs, outputs: (-inputs[0], None))
    (y + x).sum().backward(retain_graph=True)
    assert seen == [[60, 60], [60], [20, 20]]
    assert (x.grad.tolist(), w.grad) == ([-59, -59], None)
    handle.remove()
    assert dg.autograd.grad(y.sum(), [x, w])[1].item() == 60


def test_a_function_s_node_has_the_gradients_of_all_its_outputs():
    x, seen = leaf(3), []
    first, second = Pair.apply(x, leaf(1))
    second.grad_fn.register_prehook(lambda outputs: seen.append(outputs[1]) or (5 * outputs[0], None))
    second.grad_fn.register_hook(lambda inputs, outputs: seen.append(inputs[0].item()))
    first.backward()
    assert seen == [None, 30]
    assert x.grad.item() == 30


def test_a_leaf_s_node_has_hooks_round_the_addition_to_its_grad():
    x, seen = leaf(1), []
    node = (x * 1).grad_fn.next_functions[0][0]
    node.register_prehook(lambda outputs: (outputs[0] + 1,))
    node.register_hook(lambda inputs, outputs: seen.append((inputs, outputs[0].item(), x.grad.item())))
    for _ in range(2):
        (x * 2).backward()
    dg.autograd.grad(x * 2, x)
    assert seen == [((), 3, 3), ((), 3, 6)]


def test_a_node_s_hook_runs_once_inside_a_checkpoint():
    x, calls = leaf(1), []
    y = x.exp()

    def function(z):
        result = z.sin()
        for tensor in z, result:
            tensor.grad_fn.register_hook(lambda inputs, outputs: calls.append(None) or (2 * inputs[0],))
        return result

    checkpoint(function, y).backward()
    assert len(calls) == 2
    assert x.grad.item() == pytest.approx(4 * (y.cos() * y).item())


@pytest.mark.parametrize("result", [[None, None], (None,), (dg.ones(3), None), (None, dg.ones(1)), (1, None)])
def test_a_node_s_hook_cannot_return_gradients_that_do_not_fit(result):
    y = leaf(1) * 2
    y.grad_fn.register_hook(lambda inputs, outputs: result)
    with pytest.raises((TypeError, RuntimeError), match="hook"):
        y.backward()


def test_a_multi_grad_hook_fires_as_soon_as_this_backward_has_all_that_it_will_get():
    a, b, unused, first, seen = leaf(1), leaf(2), leaf(3), leaf(4), []
    c = first * 1
    handle = register_multi_grad_hook(
        [a, b, unused, c, dg.ones(1)], lambda grads: seen.append([first.grad, *(g and g.item() for g in grads)])
    )
    (a * b * c).backward(retain_graph=True)
    first.grad = None
    dg.autograd.grad(a * b * c, a)
    Pair.apply(a, b)[0].backward()
    handle.remove()
    (a * b).backward()
    assert seen == [[None, 8, 4, None, 2, None], [None, 8, *[None] * 4], [None, 2, *[None] * 4]]


def test_a_multi_grad_hook_in_the_mode_any_fires_once_for_each_backward():
    a, b, seen = leaf(2), leaf(2), []
    with register_multi_grad_hook([a, b], seen.append, mode="any"):
        (a * b).backward()
        (a * b).backward()
    assert [each.item() for each in seen] == [2, 2]
