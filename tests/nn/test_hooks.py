"""Backward, global and state hooks, and the methods that subclasses override to store and load."""

import copy
import gc
import pickle
from pathlib import Path

import pytest

import dyngraph as dg
from dyngraph import nn


def both(scenario):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    assert scenario(dg) == scenario(torch)


def listed(gradients):
    return [None if each is None else each.tolist() for each in gradients]


@pytest.mark.filterwarnings("ignore:Full backward hook is firing")
@pytest.mark.parametrize("trained", [True, False])
def test_backward_hooks_see_and_replace_gradients_as_in_pytorch(trained):
    def scenario(lib):
        weight, seen = lib.tensor([3.0], requires_grad=True), []

        class Pair(lib.nn.Module):
            def forward(self, x, factor, y):
                return x * weight * factor, "text", y * weight

        def late(module, grad_input, grad_output):
            seen.append((listed(grad_input), listed(grad_output)))
            return tuple(None if each is None else each + 1 for each in grad_input)

        module, x = Pair(), lib.tensor([2.0], requires_grad=trained)
        module.register_full_backward_hook(late)
        module.register_full_backward_hook(late)
        module.register_full_backward_pre_hook(lambda module, grads: (grads[0] * 10, *grads[1:]))
        first, _, second = module(x, 5, lib.ones(1))
        for _ in range(2):
            (first + second).backward(retain_graph=True)
        return seen, listed([x.grad, weight.grad])

    both(scenario)


def test_backward_hooks_allow_in_place_layers_and_refuse_wrong_results():
    layer, x = nn.ReLU(inplace=True), dg.tensor([-1.0, 1.0, 2.0], requires_grad=True)
    with layer.register_backward_hook(lambda module, grads, _: (grads[0].clamp(min=0),)):
        layer(x * 1).backward(dg.tensor([1.0, -1.0, 1.0]))
    assert x.grad.tolist() == [0, 0, 1]
    layer.register_full_backward_hook(lambda module, grads, _: grads * 2)
    with pytest.raises(RuntimeError, match="tuple of 1 gradients, got 2"):
        layer(x * 1).sum().backward()


def write_the_input(x):
    x[0] = 5
    return x * x


def write_a_part(layer, x):
    y = layer(x)
    y[0] *= 3
    return y.square()


CHANGES = {
    "in place": (dg.relu_, lambda layer, x: layer(x) * x),
    "result dropped": (dg.relu_, lambda layer, x: (layer(x), x.square())[1]),
    "on a view": (dg.relu_, lambda layer, x: layer(x[1:]).sum() * x),
    "part of the input": (write_the_input, lambda layer, x: layer(x) + x),
    "output": (lambda x: x * x, lambda layer, x: layer(x).sub_(2).relu_()),
    "part of the output": (lambda x: x * x, write_a_part),
    "output is the input": (lambda x: x, lambda layer, x: layer(x).mul_(3) * x),
    "part of an output that is the input": (lambda x: x, lambda layer, x: write_a_part(layer, x) * x),
    "input changed later": (lambda x: x[:2], lambda layer, x: (layer(x), x.mul_(3))[0].square()),
    "one output twice": (lambda x: (x * 2,) * 2, lambda layer, x: (pair := layer(x))[0].relu_() * pair[1]),
    "kept output": (lambda x: x * 2, lambda layer, x: layer(x).relu_() * layer.kept),
}


class Keeping(nn.Module):
    def __init__(self, function, keeps):
        super().__init__()
        self.function, self.keeps = function, keeps

    def forward(self, x):
        result = self.function(x)
        self.kept = result if self.keeps else None
        return result


@pytest.mark.parametrize("case", CHANGES)
@pytest.mark.parametrize("kind", ["full_backward_hook", "full_backward_pre_hook"])
@pytest.mark.parametrize("everywhere", [False, True])
def test_a_hook_that_watches_changes_no_value_and_no_gradient(case, kind, everywhere):
    function, program = CHANGES[case]
    layer = Keeping(function, case == "kept output")

    def run():
        x = dg.tensor([1.5, -1.0, 2.0], requires_grad=True)
        hidden = x * 1
        result = program(layer, hidden)
        return listed([result, hidden, *dg.autograd.grad(result.sum(), x)])

    expected = run()
    register = (
        getattr(nn.modules.module, f"register_module_{kind}") if everywhere else getattr(layer, f"register_{kind}")
    )
    with register(lambda *_: None):
        assert run() == expected


@pytest.mark.parametrize("change", [lambda y: y[:1].zero_(), dg.relu_, nn.ReLU(inplace=True)])
def test_hooks_see_the_gradient_from_before_a_change_in_place(change):
    layer, x, seen = (
        nn.Sequential(nn.Flatten(0), Keeping(dg.neg, False)),
        dg.tensor([1.0, -2.0], requires_grad=True),
        [],
    )
    with nn.modules.module.register_module_full_backward_hook(lambda *given: seen.append(listed(given[1] + given[2]))):
        y = layer(x)
        change(y)
        y.sum().backward()
    assert seen[-3:] == [[[0, -1], [0, 1]], [[0, -1], [0, -1]], [[0, -1], [0, 1]]]


def test_a_hooked_layer_cannot_change_a_leaf():
    layer, x = nn.ReLU(inplace=True), dg.tensor([-1.0], requires_grad=True)
    with layer.register_full_backward_hook(print), pytest.raises(RuntimeError, match=r"leaf .* in place"):
        layer(x)
    assert x.item() == -1


def test_hooks_may_remove_themselves_and_a_shallow_copy_has_its_own():
    layer, seen = nn.Identity(), []
    handles = [layer.register_forward_hook(lambda *_, n=n: (seen.append(n), handles[n].remove())[0]) for n in range(3)]
    twin = copy.copy(layer)
    layer(layer(0))
    assert (seen, len(layer._forward_hooks), len(twin._forward_hooks)) == ([0, 1, 2], 0, 3)


def test_a_hooked_model_that_an_older_release_pickled_can_be_used_and_changed():
    model, handle, expected = pickle.loads((Path(__file__).parent / "fixtures" / "hooked.pickle").read_bytes())
    assert model(dg.ones(2)).allclose(expected) and copy.deepcopy(model)(dg.ones(2)).allclose(expected)
    assert len(model[-1]._forward_hooks) == 1
    handle.remove()
    nn.utils.remove_weight_norm(model[0])
    assert not any(layer._call_hooks for layer in model) and model(dg.ones(2)).allclose(expected)


def test_global_hooks_run_first_and_always_call_survives_an_error():
    def scenario(lib):
        seen, layer, hub = [], lib.nn.Linear(1, 1), lib.nn.modules.module
        layer.register_forward_hook(lambda *_: seen.append("own"))
        layer.register_forward_hook(lambda *given: seen.append(given[2] is None), always_call=True)
        with (
            hub.register_module_forward_pre_hook(lambda *_: seen.append("before")),
            hub.register_module_forward_hook(lambda *_: seen.append("after")),
            hub.register_module_full_backward_hook(lambda *_: seen.append("backward")),
            hub.register_module_buffer_registration_hook(lambda module, name, value: value + 1),
        ):
            layer(lib.ones(1, requires_grad=True)).backward()
            layer.register_buffer("count", lib.ones(()))
            with pytest.raises(RuntimeError):
                layer(lib.ones(2))
        layer(lib.ones(1))
        hub._global_is_full_backward_hook = None
        return seen, layer.count.item()

    both(scenario)


def test_hooks_can_be_listed_and_cleared_and_then_cost_nothing():
    layer = nn.Identity()
    handle = layer.register_forward_hook(print)
    layer.register_state_dict_pre_hook(print)
    assert dict(layer._forward_hooks) == {handle.id: print}
    layer._forward_hooks = {}
    gc.collect()
    assert not layer._forward_hooks
    assert type(layer).__call__ is dg._core.caller.Caller.__call__


def test_a_hook_pickled_by_an_older_release_still_runs():
    class Older:
        def __reduce__(self):
            return nn.modules.hooks.Hook, (print, True, False), {"function": max, "before": True, "with_kwargs": False}

    hook = pickle.loads(pickle.dumps(Older()))
    assert (hook.kind, hook.function) == ("forward_pre", max)


def test_state_hooks_and_overrides_act_as_in_pytorch():
    def scenario(lib):
        seen = []

        class Renamed(lib.nn.Linear):
            _version = 3

            def _save_to_state_dict(self, destination, prefix, keep_vars):
                super()._save_to_state_dict(destination, prefix, keep_vars)
                destination[prefix + "gamma"] = destination.pop(prefix + "weight")

            def _load_from_state_dict(self, state, prefix, metadata, *rest):
                state[prefix + "weight"] = state.pop(prefix + "gamma") * 0 + metadata["version"]
                super()._load_from_state_dict(state, prefix, metadata, *rest)
                seen.append(self.weight.item())

        model = lib.nn.Sequential(Renamed(1, 1), lib.nn.Linear(1, 1))
        model[0].register_state_dict_pre_hook(lambda module, *given: seen.append(given))
        model.register_state_dict_post_hook(lambda module, state, *_: state.update(extra=1))
        model.register_load_state_dict_pre_hook(lambda module, state, *_: state.__delitem__("1.bias"))
        model[1]._register_load_state_dict_pre_hook(lambda state, prefix, *_: seen.append((list(state), prefix)))
        model.register_load_state_dict_post_hook(lambda module, keys: keys.missing_keys.append("more"))
        state = model.state_dict()
        return tuple(model.load_state_dict(state, strict=False)), list(state), seen

    both(scenario)


def test_a_state_without_versions_may_lack_the_batch_counter():
    norm = nn.BatchNorm1d(2)
    state = norm.state_dict()
    del state["num_batches_tracked"]
    assert repr(norm.load_state_dict(dict(state))) == "<All keys matched successfully>"
    with pytest.raises(RuntimeError, match="num_batches_tracked"):
        norm.load_state_dict(state)


def test_the_smaller_methods_act_as_in_pytorch():
    def scenario(lib):
        model = lib.nn.Sequential(lib.nn.ModuleList([lib.nn.Tanh(), lib.nn.Tanh(), lib.nn.Linear(1, 2)])) * 2
        model.kept, model.scratch = lib.nn.Buffer(lib.ones(1)), lib.nn.Buffer(lib.ones(1), persistent=False)
        model.set_submodule("0.2", lib.nn.Linear(2, 3))
        with pytest.raises(AttributeError):
            model.set_submodule("0.9", lib.nn.Tanh(), strict=True)
        model = copy.deepcopy(model).to_empty(device="cpu").type(lib.float64)
        return repr(model), list(model.state_dict()), model.scratch.element_size(), model._non_persistent_buffers_set

    both(scenario)


class ChangesItsInput(nn.Module):
    def __init__(self, change):
        super().__init__()
        self.change = change

    def forward(self, x):
        self.change(x)
        return x * 3


@pytest.mark.parametrize(
    "change, seen",
    [
        (lambda x: x[0].zero_(), [0, 3, 3]),
        (lambda x: (x[:2].mul_(2), x[1:].mul_(5)), [6, 30, 15]),
        (lambda x: x.index_fill_(0, dg.tensor([2]), 1), [3, 3, 0]),
        (dg.no_grad(lambda x: x.clamp_(max=0)), [3, 3, 3]),
    ],
)
def test_the_whole_gradient_passes_a_hook_after_a_partial_or_unrecorded_write(change, seen):
    layer, x = ChangesItsInput(change), dg.ones(3, requires_grad=True)
    layer.register_full_backward_hook(lambda module, grad_input, grad_output: (-grad_input[0],))
    kept = x * 1
    layer(kept).sum().backward()
    assert (-x.grad).tolist() == seen
