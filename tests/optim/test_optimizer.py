"""Groups, closures, subclasses, per-parameter settings, checkpoints and refusals."""

import copy
import io
import pickle

import pytest

import dyngraph as dg
from dyngraph import optim

KINDS = [
    ("SGD", {"momentum": 0.9, "dampening": 0.2}),
    ("RMSprop", {"momentum": lambda step: step / 10, "centered": True}),
    ("Adam", {"amsgrad": True}),
    *((name, {}) for name in ("AdamW", "Adamax", "NAdam", "RAdam", "Adagrad", "Adadelta", "Muon")),
    *((name, {}) for name in ("Nesterov", "AdaGrad", "RMSProp")),
    ("LBFGS", {"max_iter": 2}),
    ("LBFGS", {"max_iter": 2, "max_eval": 5, "line_search_fn": "strong_wolfe"}),
]


def leaf(values=((1.0, -2.0), (0.5, 3.0)), **options):
    return dg.tensor(values, requires_grad=True, **options)


def ones_with_grad(grad=1.0):
    param = leaf([1.0])
    param.grad = dg.tensor([grad])
    return param


def descend(optimizer, steps):
    params = optimizer.param_groups[0]["params"]

    def closure():
        optimizer.zero_grad()
        loss = sum((param**4).sum() for param in params)
        loss.backward()
        return loss

    for _ in range(steps):
        optimizer.step(closure)
    return [param.tolist() for param in params]


def through_a_file(value):
    stream = io.BytesIO()
    dg.save(value, stream)
    stream.seek(0)
    return dg.load(stream)


class SignDescent(optim.Optimizer):
    def __init__(self, params, lr=0.1):
        super().__init__(params, {"lr": lr})

    @dg.no_grad()
    def step(self, closure=None):
        with dg.enable_grad():
            closure()
        for group in self.param_groups:
            for param in group["params"]:
                state = self.state[param]
                state["total"] = state.get("total", 0) + param.grad
                state.setdefault("signs", []).append(param.grad.sign().long())
                param.sub_(state["total"].sign(), alpha=group["lr"])
        self.state["calls"] = self.state.get("calls", 0) + 1


# Checkpoints


@pytest.mark.parametrize("name, options", KINDS)
def test_a_resumed_run_gives_the_same_bits(name, options, device):
    def make(values):
        params = [leaf(each, device=device) for each in values]
        return optim.create(name, params, lr=lambda step: 0.01 / (1 + step), **options)

    unbroken = make([[[1.0, -2.0], [0.5, 3.0]], [[0.25, 1.5]]])
    halfway, state = descend(unbroken, 4), through_a_file(unbroken.state_dict())
    expected = descend(unbroken, 4)
    assert expected != halfway
    # Twice from one dict, which therefore must not have been written to.
    for _ in range(2):
        resumed = make(halfway)
        resumed.load_state_dict(state)
        assert descend(resumed, 4) == expected


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copy_of_an_optimizer_carries_on_alike(duplicate):
    optimizer = optim.Adam([("w", leaf())], lr=0.1, constraint=optim.L2Constraint(5))
    optimizer.register("w", lr_mult=2)
    descend(optimizer, 2)
    assert descend(duplicate(optimizer), 3) == descend(optimizer, 3)


def test_histories_and_multipliers_are_saved_and_code_stays_with_the_loader(device):
    grad, value = dg.ones(2, device=device), dg.ones(2, device=device)
    saver = optim.SGD(lr=lambda step: 9.0, momentum=0.5, regularizer=optim.L2Regularizer(0))
    saver.register("w", lr_mult=2, constraint=optim.L2Constraint(100))
    saver.apply(0, grad, value.clone(), "w")
    loader = optim.SGD(lr=lambda step: 0.1, regularizer=optim.L1Regularizer(0.25))
    loader.load_state_dict(through_a_file(saver.state_dict()))
    assert loader.apply(1, grad, value, "w").tolist() == pytest.approx([1 - 0.2 * (0.5 + 1.25)] * 2)


def test_a_function_is_not_replaced_by_a_saved_number_nor_a_regularizer_by_none():
    param = ones_with_grad()
    loader = optim.SGD([param], lr=lambda step: 0.25, regularizer=optim.L2Regularizer(1))
    loader.load_state_dict(optim.SGD([param], lr=7).state_dict())
    loader.step()
    assert param.item() == 0.5


def test_the_step_count_acts_as_a_number_and_does_not_saturate():
    param = ones_with_grad()
    optimizer = optim.Adam([param])
    optimizer.step()
    assert optimizer.state[param]["step"].item() == int(optimizer.state[param]["step"]) == 1
    state = optimizer.state_dict()
    state["state"][0]["step"] += 2**53 - 1
    optimizer.load_state_dict(state)
    optimizer.step()
    assert optimizer.state_dict()["state"][0]["step"].item() == 2**53 + 1


@pytest.mark.parametrize("dtype, kept", [("float64", dg.float64), ("bfloat16", dg.float32)])
def test_loaded_state_follows_its_parameter_but_never_drops_to_half_precision(dtype, kept, device):
    saver = optim.Adam([leaf()])
    descend(saver, 1)
    param = leaf(dtype=dtype, device=device)
    loader = optim.Adam([param])
    loader.load_state_dict(saver.state_dict())
    state = loader.state[param]
    assert (state["exp_avg"].dtype, state["exp_avg"].device, state["step"].device.type) == (kept, param.device, "cpu")
    assert descend(loader, 1) != [leaf().tolist()]


@pytest.mark.parametrize(
    "make, reason",
    [
        (lambda: optim.Adam([leaf(), leaf()], lr=1), r"sizes \[1\], but these have \[2\]"),
        (lambda: optim.Adam([leaf([1.0])], lr=1), r"'exp_avg' has shape \(2, 2\)"),
        (lambda: optim.Adamax([leaf()], lr=1), "another optimizer's state"),
    ],
)
def test_state_that_does_not_fit_is_refused_and_changes_nothing(make, reason):
    saver, loader = optim.Adam([leaf()], lr=0.5), make()
    descend(saver, 1)
    with pytest.raises(ValueError, match=reason):
        loader.load_state_dict(saver.state_dict())
    assert loader.param_groups[0]["lr"] == 1 and not loader.state


def test_adamw_stays_decoupled_after_loading_an_adam():
    loader = optim.AdamW([leaf()])
    loader.load_state_dict(optim.Adam([leaf()]).state_dict())
    assert loader.param_groups[0]["decoupled_weight_decay"]


def test_a_users_optimizer_saves_and_loads_whatever_state_it_keeps():
    saver = SignDescent([{"params": leaf(), "tag": "mine"}])
    loader = SignDescent([leaf(descend(saver, 2)[0])], lr=5)
    loader.load_state_dict(through_a_file(saver.state_dict()))
    assert descend(loader, 2) == descend(saver, 2)
    (group,) = loader.param_groups
    assert (group["tag"], loader.state["calls"]) == ("mine", 4)
    assert [each.dtype for each in loader.state[group["params"][0]]["signs"]] == [dg.int64] * 4


# Stepping


def test_a_closure_records_even_under_no_grad_and_its_result_comes_back():
    param = leaf([3.0])

    def closure():
        (param * param).sum().backward()
        return "loss"

    with dg.no_grad():
        assert optim.SGD([param], lr=0.25).step(closure) == "loss"
        assert not dg.is_grad_enabled()
    assert param.item() == 1.5


def test_zero_grad_can_keep_the_gradients_as_zeros_outside_any_graph():
    param, unused = leaf([3.0]), leaf()
    optimizer = optim.SGD([param, unused])
    (param * param).sum().backward(create_graph=True)
    optimizer.zero_grad(set_to_none=False)
    assert (param.grad.item(), param.grad.requires_grad, unused.grad) == (0, False, None)
    optimizer.zero_grad()
    assert param.grad is None


def test_groups_and_options_may_change_between_steps():
    first, second = ones_with_grad(), ones_with_grad()
    optimizer = optim.RMSprop([first], lr=dg.tensor(0.125), alpha=0, eps=0)
    optimizer.step()
    optimizer.param_groups[0]["momentum"] = 0.5
    optimizer.add_param_group({"params": second, "lr": 0.25})
    optimizer.step()
    optimizer.step()
    assert (first.item(), second.item()) == (1 - 0.125 * 3.5, 0.5)
    assert "lr: 0.25" in repr(optimizer)


def test_a_momentum_function_that_starts_at_zero_still_fills_the_velocity():
    param = ones_with_grad()
    optimizer = optim.SGD([param], lr=0.25, momentum=lambda step: 0.5 * step)
    optimizer.step()
    optimizer.step()
    assert param.item() == 1 - 0.25 * 2.5


def test_a_parameter_listed_twice_is_updated_once():
    param = ones_with_grad()
    with pytest.warns(UserWarning, match="duplicate"):
        optim.SGD([param, param], lr=0.25).step()
    assert param.item() == 0.75


@pytest.mark.parametrize("name, options", KINDS[:-2])
def test_apply_takes_the_same_steps_as_step(name, options):
    param, value = leaf(), leaf()
    stepping, applying = optim.create(name, [param], lr=0.1, **options), optim.create(name, lr=0.1, **options)
    for step in range(3):
        descend(stepping, 1)
        applying.apply(step, param.grad, value, "w")
    assert value.tolist() == param.tolist()


def test_apply_uses_the_group_and_settings_of_a_parameter_of_that_name():
    param = leaf([1.0])
    optimizer = optim.SGD([{"params": [("a", leaf())]}, {"params": [("b", param)], "lr": 0.125}], lr=9)
    optimizer.register(param, lr_mult=2)
    assert optimizer.apply(0, dg.ones(1), dg.ones(1), "b").item() == 0.75


# Regularizers, constraints and one parameter's settings


def test_a_regularizer_leaves_the_gradient_alone_and_shrinks_weights_even_when_maximizing():
    param = ones_with_grad(2.0)
    optim.SGD([param], lr=0.25, maximize=True, regularizer=optim.L1Regularizer(0.5)).step()
    assert (param.item(), param.grad.item()) == (1 + 0.25 * (2 - 0.5), 2)


def test_multipliers_scale_decoupled_decay_and_an_own_regularizer_replaces_it():
    params = [ones_with_grad(0.0) for _ in range(4)]
    optimizer = optim.AdamW(params, lr=0.25, weight_decay=0.5)
    optimizer.register(params[1], decay_mult=0.5)
    optimizer.register(params[1], lr_mult=4)
    optimizer.register(params[2], decay_mult=0)
    optimizer.register(params[3], regularizer=optim.L2Regularizer(0))
    optimizer.step()
    assert [param.item() for param in params] == [0.875, 0.75, 1, 1]


def test_a_group_has_its_own_constraint_which_may_return_nothing():
    class Cap(optim.Constraint):
        def apply(self, step, value, grad):
            grad.clamp_(max=step)

    capped, free = ones_with_grad(4.0), ones_with_grad(4.0)
    optimizer = optim.SGD([{"params": capped, "constraint": Cap()}, {"params": free}], lr=0.5)
    optimizer.step()
    optimizer.step()
    assert (capped.item(), free.item()) == (0.5, -3)


def test_l2_constraint_handles_a_norm_beyond_float16():
    grad = dg.full((4,), 60000.0, dtype="float16")
    assert optim.L2Constraint(2).apply(0, grad, grad).tolist() == [1] * 4


# Refusals


def two_groups_sharing():
    param = leaf()
    return [{"params": [param]}, {"params": [param]}]


def applied_to_two_shapes():
    optimizer = optim.Adam()
    for size in (2, 3):
        optimizer.apply(0, dg.ones(size), dg.ones(size), "w")


@pytest.mark.parametrize(
    "action, error, reason",
    [
        (lambda: optim.SGD([]), ValueError, "empty parameter list"),
        (lambda: optim.SGD(leaf()), TypeError, "iterable of tensors"),
        (lambda: optim.SGD(0.1), TypeError, "iterable of tensors"),
        (lambda: optim.SGD({leaf()}), TypeError, "set"),
        (lambda: optim.SGD([None]), TypeError, "NoneType"),
        (lambda: optim.SGD([leaf() * 2]), ValueError, "non-leaf"),
        (lambda: optim.SGD([("a", leaf()), leaf()]), ValueError, "names"),
        (lambda: optim.SGD([{"lr": 1}]), KeyError, "params"),
        (lambda: optim.SGD(two_groups_sharing()), ValueError, "more than one"),
        (lambda: optim.SGD(lr=-1), ValueError, "lr must be at least 0, got -1"),
        (lambda: optim.SGD(lr=float("nan")), ValueError, "lr"),
        (lambda: optim.SGD(lr="1e-3"), TypeError, "lr must be a number"),
        (lambda: optim.SGD(lr=dg.ones(2)), ValueError, "one number"),
        (lambda: optim.SGD([{"params": leaf(), "momentum": -1}]), ValueError, "momentum"),
        (lambda: optim.SGD([leaf()], lr=lambda step: -1).step(), ValueError, r"lr\(0\)"),
        (lambda: optim.SGD(nesterov=True), ValueError, "Nesterov"),
        (lambda: optim.SGD(regularizer=0.1), TypeError, "Regularizer"),
        (lambda: optim.SGD(differentiable=True), ValueError, "differentiable"),
        (lambda: optim.Adam(capturable=True), ValueError, "capturable"),
        (lambda: optim.Adam(betas=(0.9, 1)), ValueError, "betas"),
        (lambda: optim.Adam(betas=0.9), ValueError, "betas"),
        (lambda: optim.RMSProp(rho=1.5), ValueError, "rho"),
        (lambda: optim.SGD().step(), RuntimeError, "no parameters"),
        (lambda: optim.SGD().apply(0, dg.ones(2), dg.ones(3), "w"), RuntimeError, r"'w'.*\(3,\).*\(2,\)"),
        (lambda: optim.SGD().apply(0, None, dg.ones(3), "w"), TypeError, "expected a tensor"),
        (lambda: optim.SGD().apply_with_lr(0, -1, dg.ones(1), dg.ones(1), "w"), ValueError, "lr"),
        (applied_to_two_shapes, ValueError, r"shape \(2,\)"),
        (lambda: optim.SGD([leaf()]).register(leaf(), lr_mult=2), ValueError, "not a parameter"),
        (lambda: optim.SGD([leaf()]).register("w", lr_mult=2), KeyError, "named_parameters"),
        (lambda: optim.SGD().register("w", decay_mult=-1), ValueError, "decay_mult"),
        (lambda: optim.SGD().load_state_dict({"weight": 1}), KeyError, "param_groups"),
        (lambda: optim.Muon([leaf([1.0])]), ValueError, "2D"),
        (lambda: optim.Muon(adjust_lr_fn="rms"), ValueError, "match_rms_adamw"),
        (lambda: optim.LBFGS([{"params": leaf()}, {"params": leaf()}]), ValueError, "one group"),
        (lambda: optim.LBFGS([leaf()], line_search_fn="armijo"), RuntimeError, "strong_wolfe"),
        (lambda: optim.LBFGS([leaf()]).step(), TypeError, "closure"),
        (lambda: optim.LBFGS([leaf()]).step(lambda: None), TypeError, "return the loss"),
        (lambda: optim.L2Regularizer(-1), ValueError, "coefficient"),
        (lambda: optim.L2Constraint(0), ValueError, "threshold"),
    ],
)
def test_a_mistake_is_refused_with_its_reason(action, error, reason):
    with pytest.raises(error, match=reason):
        action()


@pytest.mark.parametrize(
    ("source", "target"),
    [("Adam", "SGD"), ("SGD", "Adam"), ("RMSprop", "Adadelta"), ("RMSprop", "RMSProp"), ("Adam", "NAdam")],
)
def test_the_options_of_another_optimizer_are_refused(source, target):
    optimizer = optim.create(target, [leaf()], lr=0.5)
    with pytest.raises(ValueError, match="another optimizer's state"):
        optimizer.load_state_dict(optim.create(source, [leaf()]).state_dict())
    assert optimizer.param_groups[0]["lr"] == 0.5


def test_apply_honours_settings_by_name_and_by_tensor_together():
    value, optimizer = dg.ones(1), optim.SGD(lr=1.0, weight_decay=0.5)
    optimizer.register("w", lr_mult=0.25)
    optimizer.register(value, decay_mult=0)
    assert optimizer.apply(0, dg.ones(1), value, "w").item() == 0.75


def test_lbfgs_refuses_a_regularizer_in_its_group():
    with pytest.raises(ValueError, match="LBFGS: takes no regularizer"):
        optim.LBFGS([{"params": [leaf()], "regularizer": optim.L2Regularizer(1)}])


def test_a_subclass_of_sgd_may_bring_its_own_defaults():
    class Own(optim.SGD):
        def __init__(self, params):
            super(optim.SGD, self).__init__(params, {"lr": 0.5})

    assert Own([leaf()]).state_dict()["param_groups"] == [{"lr": 0.5, "params": [0]}]
