import contextlib
import gc
import random
import threading
import weakref

import numpy as np
import pytest
from ops.samples import gradients, host
from ops.table import ROWS

import dyngraph as dg
from dyngraph import nn
from dyngraph.utils.checkpoint import checkpoint, checkpoint_sequential


def direct(function, *args, **kwargs):
    return function(*args, **kwargs)


def values(tensors):
    return [each.tolist() for each in tensors]


def assert_no_difference(program):
    """The program gives the same bits whether it calls its functions directly or through `checkpoint`."""
    results = []
    for call in (direct, checkpoint):
        dg.manual_seed(0)
        results.append(values(program(call)))
    assert results[0] == results[1]


class Square(dg.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return 2 * ctx.saved_tensors[0] * grad


def test_random_draws_are_replayed_and_later_ones_are_undisturbed(device):
    def program(call):
        x = dg.ones(16, device=device, requires_grad=True)
        y = call(lambda t: nn.functional.dropout(t, 0.5) * dg.rand(16).to(device), x)
        between = dg.rand(2, device=device)
        y.sum().backward()
        return y, x.grad, between, dg.rand(2, device=device), dg.rand(2)

    assert_no_difference(program)


def test_the_draws_are_repeated_even_if_that_is_not_asked_for():
    x = dg.ones(8, requires_grad=True)
    y = checkpoint(lambda t: t * dg.rand(8), x, preserve_rng_state=False)
    y.sum().backward()
    assert y.tolist() == x.grad.tolist()


@pytest.mark.parametrize("needs_grad", [True, False])
def test_captured_parameters_and_results_get_gradients_to_second_order(needs_grad):
    def program(call):
        net = nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4), nn.GELU(), nn.Linear(4, 3), nn.Softmax(1))
        x, seed = dg.randn(2, 3, requires_grad=needs_grad), dg.randn(3, requires_grad=True)
        memory, inputs = seed.exp(), [seed, *net.parameters()] + [x] * needs_grad
        y = call(lambda t: net(t) * memory, x)
        first = dg.autograd.grad((y * y).sum(), inputs, create_graph=True)
        assert all(each.grad is None for each in inputs)
        sum((each * each).sum() for each in first).backward()
        return *first, *(each.grad for each in inputs)

    assert_no_difference(program)


def test_nesting_keywords_containers_and_functions_of_the_users():
    def program(call):
        def block(parts, *, scale):
            inner = call(lambda t: Square.apply(t.sin()), parts["x"])
            return {"pair": [inner.tanh().clone().mul_(scale), inner.argmax()], "same": parts["x"], "label": "a"}

        x = dg.randn(4, requires_grad=True)
        result = call(block, {"x": x}, scale=3)
        assert result["same"] is x and result["label"] == "a"
        return *result["pair"], *dg.autograd.grad(result["pair"][0].sum(), x)

    assert_no_difference(program)


def test_a_tensor_that_leaves_by_a_side_door_has_its_gradient_and_hooks_run_once():
    def program(call):
        x, kept, seen = dg.randn(3, requires_grad=True), [], []

        def block(t):
            kept.append(t.sin())
            kept[-1].register_hook(seen.append)
            return kept[-1].exp()

        y = call(block, x)
        (aside,) = dg.autograd.grad(kept[0].sum(), x, retain_graph=True)
        y.sum().backward()
        return aside, x.grad, *seen

    assert_no_difference(program)


def test_what_the_function_saved_is_freed_and_comes_back_once():
    lent = []

    def block(t):
        array = np.full(3, 2.0)
        lent.append(weakref.ref(array))
        return (t * dg.from_numpy(array)).sin().exp()

    gc.disable()
    try:
        y = checkpoint(block, dg.ones(3, dtype=dg.float64, requires_grad=True)).sum()
        assert [each() for each in lent] == [None]
        y.backward(retain_graph=True)
        y.backward()
        assert [each() for each in lent] == [None, None]
    finally:
        gc.enable()
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()


@pytest.mark.parametrize("changed", ["argument", "bias", "constant", "saved by a function"])
def test_a_change_to_what_the_function_reads_is_reported(changed):
    tensors = {name: dg.ones(2) for name in ["argument", "bias", "constant", "saved by a function"]}
    x, bias, constant, other = tensors.values()
    bias.requires_grad_()

    class Scale(dg.autograd.Function):
        @staticmethod
        def forward(ctx, t):
            ctx.save_for_backward(other)
            return t * other

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.saved_tensors[0]

    y = checkpoint(lambda t: Scale.apply((t + bias).sin() * constant), x)
    with dg.no_grad():
        tensors[changed].add_(1)
    with pytest.raises(RuntimeError, match="changed in place"):
        y.sum().backward()


def test_a_function_that_does_something_else_the_second_time_is_reported():
    functions = iter([dg.sin, dg.exp])
    y = checkpoint(lambda t: next(functions)(t), dg.ones(1, requires_grad=True))
    with pytest.raises(RuntimeError, match=r"SinBackward.*ExpBackward"):
        y.backward()


def test_each_run_has_its_own_context():
    entered = []

    @contextlib.contextmanager
    def noting(name):
        entered.append(name)
        yield

    y = checkpoint(dg.sin, dg.ones(1, requires_grad=True), context_fn=lambda: (noting("first"), noting("second")))
    assert entered == ["first"]
    y.backward()
    assert entered == ["first", "second"]


@pytest.mark.parametrize(("segments", "calls"), [(1, 5), (2, 7), (5, 9)])
def test_all_segments_but_the_last_run_twice(segments, calls):
    net, x, seen = nn.Sequential(*(nn.Linear(2, 2) for _ in range(5))), dg.randn(3, 2), []
    expected = dg.autograd.grad(net(x).sum(), list(net.parameters()))
    for layer in net:
        layer.register_forward_hook(lambda *details: seen.append(None))
    checkpoint_sequential(net, segments, x, use_reentrant=False).sum().backward()
    assert values(each.grad for each in net.parameters()) == values(expected)
    assert len(seen) == calls
    with pytest.raises(ValueError, match="5 functions into 6 segments"):
        checkpoint_sequential(net, 6, x)


@pytest.mark.filterwarnings("error")
def test_the_second_run_has_the_autocast_state_of_the_first():
    model, x = dg.nn.Sequential(dg.nn.Linear(4, 4), dg.nn.Tanh(), dg.nn.Linear(4, 2)), dg.randn(3, 4)
    with dg.autocast("cpu", dg.bfloat16):
        losses = model(x).sum(), checkpoint(model, x).sum()
    plain, recomputed = (dg.autograd.grad(loss, model[0].weight)[0] for loss in losses)
    assert plain.equal(recomputed)


def nested(function, *args):
    return checkpoint(lambda *inputs: checkpoint(function, *(each * 1 for each in inputs)), *args)


def wrapped(function, *args):
    return checkpoint(lambda *inputs: function(*inputs), *args)


def assert_same_through(calls, program):
    results = []
    for call in (direct, *calls):
        dg.manual_seed(0)
        random.seed(0)
        np.random.seed(0)
        results.append(values(program(call)))
    assert all(each == results[0] for each in results)


@pytest.mark.parametrize("reseeds", [False, True])
def test_every_generator_repeats_its_draws_and_goes_on_undisturbed(device, reseeds):
    def program(call):
        own, x = dg.Generator().manual_seed(1), dg.ones(4, device=device, requires_grad=True)

        def noise():
            return dg.rand(4, generator=own, device=device) + random.random() + np.random.rand()

        def block(t):
            if reseeds:
                own.manual_seed(5)
            return (t * noise()).sin()

        y, between = call(block, x), noise()
        own.manual_seed(2)
        y.sum().backward()
        return y, x.grad, between, noise()

    assert_same_through([checkpoint, nested], program)


@pytest.mark.parametrize("draws_too", [False, True])
def test_another_thread_never_gets_the_same_numbers_again(draws_too):
    drawn, x, done = [], dg.ones(1, dtype=dg.float64, requires_grad=True), threading.Event()

    def block(t):
        if not draws_too:
            thread = threading.Thread(target=lambda: drawn.extend([random.random(), dg.rand(1).item()]))
            thread.start()
            thread.join()
        return t * (dg.rand(1) + (random.random() if draws_too else 0))

    threading.Thread(target=done.wait).start()
    try:
        y = checkpoint(block, x)
        y.backward()
    finally:
        done.set()
    assert x.grad.item() == y.item() and len(set(drawn)) == len(drawn) == 4 * (not draws_too)


class Averaging(nn.Module):
    """Keeps its state in each of the ways that programs use."""

    def __init__(self):
        super().__init__()
        for name in "in_place", "through_data", "new_data", "one_row":
            self.register_buffer(name, dg.ones(4))

    def forward(self, x):
        mean = x.detach().mean(0)
        self.in_place.lerp_(mean, 0.5)
        self.through_data.data.add_(mean)
        self.new_data.data = self.new_data + mean
        self.one_row[1] += 1
        return (x * sum(self.buffers())).tanh()


LAYERS = {
    "batch norm": lambda: nn.BatchNorm1d(4),
    "cumulative batch norm": lambda: nn.BatchNorm1d(4, momentum=None),
    "instance norm": lambda: nn.Sequential(nn.Unflatten(1, (1, 4)), nn.InstanceNorm1d(1, track_running_stats=True)),
    "spectral norm": lambda: nn.utils.spectral_norm(nn.Linear(4, 4)),
    "parametrized spectral norm": lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(4, 4)),
    "averaging": Averaging,
    "transformer": lambda: nn.TransformerEncoderLayer(4, 2, 8),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_with_state_has_its_gradient_and_changes_once_a_call(device, name):
    def program(call):
        layer, x = LAYERS[name]().to(device), dg.randn(3, 4, device=device, requires_grad=True)
        for _ in range(2):
            y = call(layer, call(layer, x).flatten(1))
            y.sin().sum().backward()
        return y, x.grad, *(each.grad for each in layer.parameters()), *layer.state_dict().values()

    assert_same_through([checkpoint, nested, wrapped], program)


def test_a_module_runs_again_with_the_attributes_that_it_had():
    class Counting(nn.Linear):
        calls, total = 0, 0

        def forward(self, x):
            self.calls += 1
            self.total = self.total + x.detach().sum()
            return (super().forward(x) * self.calls * self.total).sin()

    def program(call):
        net, x = nn.Sequential(Counting(4, 4), nn.Dropout(), nn.BatchNorm1d(4)), dg.randn(3, 4, requires_grad=True)
        y, weight = call(net, x) + call(net.forward, x) + call(net.__call__, x), net[0].weight
        net.eval()
        net[0].weight, net[1].p = nn.Parameter(dg.zeros(4, 4)), 0.1
        y.sin().sum().backward()
        assert not net[2].training and net[0].calls == 3
        return x.grad, weight.grad, net[0].weight, net[0].total

    assert_no_difference(program)


def test_a_function_may_set_itself_up_on_its_first_call(device):
    def program(call):
        scale, ready, x = dg.ones(4, device=device), [], dg.randn(4, device=device, requires_grad=True)

        def block(t):
            if not ready:
                ready.append(scale.copy_(t.detach()))
            return (t * scale).sin()

        call(block, x).sum().backward()
        return x.grad, scale

    assert_no_difference(program)


def test_a_function_may_change_or_hook_its_argument():
    def block(t):
        t.register_hook(lambda grad: -3 * grad)
        return t.mul_(2).unsqueeze_(0).sin()

    def program(call):
        x = dg.randn(4, requires_grad=True)
        hidden = x * 1
        for loss in call(block, hidden), hidden.exp():
            loss.sum().backward(retain_graph=True)
        return x.grad, hidden

    assert_no_difference(program)


CHANGES = {
    "frozen": lambda state: state["bias"].add_(1),
    "through data": lambda state: state["factor"].data.neg_(),
    "through NumPy": lambda state: state["factor"].numpy().fill(3),
    "transposed": lambda state: state["factor"].t_(),
    "replaced": lambda state: state.update(bias=state["bias"] + 1),
    "reshaped": lambda state: state.update(bias=state["bias"].new_ones(3)),
    "number": lambda state: state.update(number=3),
}


@pytest.mark.parametrize("call", [checkpoint, nested])
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_capture_is_refused_each_time(device, change, call):
    if change == "through NumPy" and device != "cpu":
        pytest.skip("NumPy has only the CPU's memory")
    x = dg.ones(2, 2, device=device, requires_grad=True)
    state = {"factor": dg.rand(2, 2, device=device), "bias": dg.rand(2, device=device), "number": 2}
    loss = call(lambda t: (t * state["factor"] * state["number"] + state["bias"]).tanh(), x).sum()
    CHANGES[change](state)
    with pytest.raises(RuntimeError, match=r"checkpoint: .*changed in place or replaced"):
        loss.backward(retain_graph=True)
    with pytest.raises(RuntimeError):
        loss.backward()


def test_a_refusal_leaves_the_state_alone_and_can_be_switched_off():
    noise, norm, x = np.random.default_rng(0), nn.BatchNorm1d(2), dg.randn(4, 2, requires_grad=True)
    with pytest.raises(RuntimeError, match=r"checkpoint: .*generator"):
        checkpoint(lambda t: norm(t * noise.random()), x).sum().backward()
    assert norm.num_batches_tracked == 1
    checkpoint(lambda t: norm(t * noise.random()), x, determinism_check="none").sum().backward()
    assert norm.num_batches_tracked == 2
    with pytest.raises(ValueError, match="determinism_check"):
        checkpoint(dg.sin, x, determinism_check="some")


def test_a_function_of_the_users_has_second_derivatives():
    def program(call):
        x = dg.randn(3, requires_grad=True)
        (slope,) = dg.autograd.grad(call(lambda t: Square.apply(t.sin()).exp(), x).sum(), x, create_graph=True)
        return slope, *dg.autograd.grad(slope.square().sum(), x)

    assert_same_through([checkpoint, nested], program)


@pytest.mark.parametrize("dtype", [dg.float32, dg.bfloat16, dg.float64])
def test_fused_layers_save_the_same_bits_twice(device, dtype):
    def program(call):
        layers = nn.ModuleList([nn.LSTM(5, 5), nn.GRU(5, 5), nn.RNN(5, 5), nn.Conv1d(3, 3, 1), nn.GroupNorm(1, 3)])
        layers.to(device, dtype)
        x = dg.randn(7, 3, 5, device=device, dtype=dtype, requires_grad=True)

        def block(t):
            for layer in layers:
                t = layer(t)[0] if isinstance(layer, nn.RNNBase) else layer(t)
            t = nn.functional.scaled_dot_product_attention(t, t, t, dropout_p=0.2, is_causal=True)
            t = nn.functional.max_pool1d(nn.functional.rms_norm(t, (5,)), 2)[:, ::2].expand(2, -1, -1, -1).square()
            return nn.functional.cross_entropy(t.reshape(4, -1), dg.tensor([0, -100, 2, 1], device=device))

        call(block, x).backward()
        return [x.grad]

    assert_no_difference(program)


def test_a_module_that_keeps_its_result_does_not_keep_every_step():
    class Keeping(nn.Module):
        def forward(self, x):
            self.last = x.sin()
            return self.last

    layer, inputs = Keeping(), []
    for _ in range(4):
        x = dg.ones(1, requires_grad=True)
        inputs.append(weakref.ref(x))
        checkpoint(layer, x)
    gc.collect()
    assert [each() is None for each in inputs] == [True, True, True, False]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_operation_saves_the_same_bits_twice():
    for row in ROWS:
        found = []
        for call in direct, checkpoint:
            tensors = row.tensors(dg, row.arrays(), "cpu")
            found.append([host(each) for each in gradients(dg, call(row.call, dg, tensors), tensors)])
        np.testing.assert_equal(*found, err_msg=row.name)


def test_a_module_behind_a_lambda_runs_again_as_it_ran_at_first():
    block, x = nn.Dropout(0.5), dg.ones(64, requires_grad=True)
    y = checkpoint(lambda t: block(t).square(), x)
    block.eval()
    y.sum().backward()
    assert dg.equal(x.grad, 2 * y) and not block.training


@pytest.mark.parametrize("finish", [dg.sin, dg.neg])
def test_a_method_behind_a_lambda_replaces_its_modules_attributes_once(finish):
    class Averaging(nn.Module):
        def __init__(self):
            super().__init__()
            self.calls, self.mean = 0, nn.Buffer(dg.zeros(3))

        def centre(self, x):
            self.calls += 1
            self.mean = self.mean.lerp(x.detach(), 0.5)
            return finish(x.exp() - self.mean)

    def program(call):
        layer, x = Averaging(), dg.randn(3, requires_grad=True)
        for _ in range(2):
            call(lambda t: layer.centre(t), x).sum().backward()
        return [x.grad, layer.mean, dg.tensor(layer.calls)]

    assert_no_difference(program)


def test_a_module_that_the_function_builds_and_keeps_stays_whole():
    def program(call):
        made, norm, x = {}, nn.BatchNorm1d(3), dg.randn(4, 3, requires_grad=True)

        def block(t):
            if not made:
                made["layer"] = nn.Sequential(nn.LayerNorm(3), nn.BatchNorm1d(3)).double().float().train()
            return made["layer"](norm(t)).sin()

        for _ in range(2):
            call(block, x).sum().backward()
        return [x.grad, norm.running_mean, *made["layer"].buffers()]

    assert_no_difference(program)


def test_saved_memory_that_nothing_has_written_is_no_change():
    class WithWorkspace(dg.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            dg.rand(500)  # leaves other bytes in the pool each time
            ctx.save_for_backward(dg.empty(500))
            return 2 * x

        backward = staticmethod(lambda ctx, grad: 2 * grad)

    x = dg.ones(2, requires_grad=True)
    y = checkpoint(WithWorkspace.apply, x)
    dg.full((2, 500), 7.0).unbind()[0].clone()
    y.sum().backward()
    assert x.grad.tolist() == [2, 2]
