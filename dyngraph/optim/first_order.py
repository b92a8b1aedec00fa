"""What the optimizers that update each parameter from its own gradient share."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from .._core import Tensor, apply_update, as_tensor_operand, is_inexact, order_matters, rows_by_step, widened
from ..autograd.grad_mode import no_grad
from .optimizer import (
    Closure,
    Optimizer,
    Params,
    State,
    StepCount,
    evaluate,
    exported,
    imported,
    loading,
    new_state,
    stored_rows,
    stored_values,
    widened_state,
)
from .options import Options, at_step, check_options, count_of
from .regularizers import Constraint, Regularizer

Pairs: TypeAlias = list[tuple[Tensor, Tensor]]  # parameters with their gradients
States: TypeAlias = Mapping[Tensor, State]

MULTIPLIERS = ("lr_mult", "decay_mult")
# Options that tell one built-in rule from another.
TELLTALES = {
    "alpha", "amsgrad", "beta2_decay", "betas", "dampening", "epsilon", "history_size", "lr_decay", "momentum_decay",
    "ns_steps", "rho",
}  # fmt: skip


class Rule:
    """A row of the core's update table, and the keys under which its state tensors are kept."""

    def __init__(self, name: str, *keys: str) -> None:
        self.name = name
        self.keys = keys


class FirstOrderOptimizer(Optimizer):
    """Adds functions of the step, regularizers, constraints, `register` and `apply` to an update rule.

    A subclass gives `_rule` and `_coefficients`, or replaces `_update`.
    """

    def __init__(self, params: Params | None, defaults: Options) -> None:
        self._steps_taken = 0
        self._histories: dict[str, State] = {}
        self._own_settings: dict[Tensor | str, Options] = {}
        self._check_options(defaults)
        # Without parameters there is still one group, for `apply`, schedulers and checkpoints to find options in.
        self._only_applies = params is None
        super().__init__([{"params": []}] if params is None else params, defaults)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # PyTorch and the first release keep half-precision state beside such a parameter.
        for group in self.param_groups:
            keys = self._rule(group).keys
            for kept in (self.state.get(param, {}) for param in group["params"]):
                kept.update({key: widened_state(kept[key]) for key in keys if key in kept})
        self._histories = widened_state(self._histories)

    def add_param_group(self, param_group: Options) -> None:
        super().add_param_group(param_group)
        if param_group["params"]:
            self._only_applies = False

    def _check_options(self, options: Options) -> None:
        check_options(type(self).__name__, options)

    def _check_group(self, group: Options) -> None:
        self._check_options({name: group[name] for name in self.defaults if name in group})

    # The rule

    def _rule(self, group: Options) -> Rule:
        raise NotImplementedError

    def _coefficients(self, options: Options, step: int) -> dict[str, float]:
        """The rule's coefficients for a parameter's own step, counted from 1."""
        raise NotImplementedError

    def _start(self, rule: Rule, options: Options, param: Tensor, state: State) -> None:
        """Fill in what is missing: all on the first step, and some if an option was switched on since."""
        state.setdefault("step", StepCount(0))
        for key in rule.keys:
            if key not in state:
                state[key] = new_state(param, options.get("initial_accumulator_value", 0))

    def _update(self, rule: Rule, options: Options, pairs: Pairs, states: States) -> None:
        """One native call for all parameters that have taken the same number of steps: nearly always, one call."""
        try:
            batches = rows_by_step(pairs, states, rule.keys)
        except KeyError:
            for param, _ in pairs:
                if not states[param].keys() >= {"step", *rule.keys}:
                    self._start(rule, options, param, states[param])
            batches = rows_by_step(pairs, states, rule.keys)
        if len(batches) > 1 and order_matters(pairs):
            for pair in pairs:
                FirstOrderOptimizer._update(self, rule, options, [pair], states)
            return
        for taken, (rows, counted) in batches.items():
            step = StepCount(taken + 1)
            apply_update(type(self).__name__, rule.name, stored_rows(rows), self._coefficients(options, step))
            # Only now, since an update that is refused is no step.
            for state in counted:
                state["step"] = step

    # Stepping

    def step(self, closure: Closure | None = None) -> Any:
        """Update each parameter that has a gradient. A closure runs first, and its result is returned."""
        if self._only_applies:
            raise RuntimeError(f"{type(self).__name__}.step: this optimizer was given no parameters; use apply()")
        loss = None if closure is None else evaluate(closure)
        for group in self.param_groups:
            pairs = [(param, grad) for param in group["params"] if (grad := param.grad) is not None]
            options = group
            if callable(group["lr"]) or callable(group.get("momentum")):
                options = at_step(type(self).__name__, group, self._steps_taken)
            if self._own_settings or group["regularizer"] is not None or group["constraint"] is not None:
                self._update_by_settings(self._rule(group), options, pairs)
            else:
                self._update(self._rule(group), options, pairs, self.state)
        self._steps_taken += 1
        return loss

    def _update_by_settings(self, rule: Rule, options: Options, pairs: Pairs) -> None:
        """Parameters whose settings come to the same options still share a call."""
        batches: dict[tuple[Any, ...], tuple[Options, Pairs]] = {}
        if len(pairs) > 1 and order_matters(pairs):
            for pair in pairs:
                self._update_by_settings(rule, options, [pair])
            return
        for param, grad in pairs:
            own, grad = _adjusted(options, self._own_settings.get(param, {}), self._steps_taken, param, grad)
            batches.setdefault(tuple(own.items()), (options | own, []))[1].append((param, grad))
        for own_options, batch in batches.values():
            self._update(rule, own_options, batch, self.state)

    def apply(self, step: int, grad: Tensor, value: Tensor, name: str) -> Tensor:
        """Update `value` in place from `grad`, with the history kept under `name`, and return it.

        `step` goes to the functions of the step, the constraint and the regularizer.
        """
        return self._apply("apply", step, {}, grad, value, name)

    def apply_with_lr(self, step: int, lr: float, grad: Tensor, value: Tensor, name: str) -> Tensor:
        """Like `apply`, with `lr` in place of the optimizer's learning rate."""
        check_options(f"{type(self).__name__}.apply_with_lr", {"lr": lr})
        return self._apply("apply_with_lr", step, {"lr": lr}, grad, value, name)

    def _apply(self, method: str, step: int, given: Options, grad: Tensor, value: Tensor, name: str) -> Tensor:
        op = f"{type(self).__name__}.{method}"
        if not isinstance(name, str):
            raise TypeError(f"{op}: the name must be a string, got {type(name).__name__}")
        for array in (as_tensor_operand(op, grad), as_tensor_operand(op, value)):
            if not is_inexact(array) or array.is_complex() != value.is_complex() or array.shape != value.shape:
                raise RuntimeError(
                    f"{op}: {name!r} needs a floating-point value and gradient of one shape, or complex ones, got "
                    f"{value.dtype.name} of shape {tuple(value.shape)} "
                    f"and {grad.dtype.name} of shape {tuple(grad.shape)}"
                )
        group, key = self._named(name) or (self.param_groups[0], name)
        rule = self._rule(group)
        history = self._histories.setdefault(name, {})
        _check_shapes(op, rule, value, history)
        for kept in rule.keys:
            # A loaded history learns its device only here.
            if isinstance(history.get(kept), Tensor):
                history[kept] = history[kept].to(device=value.device)
        options = at_step(op, group | given, step)
        settings = self._own_settings.get(value, {}) | self._own_settings.get(key, {})
        own, grad = _adjusted(options, settings, step, value, grad)
        self._update(rule, options | own, [(value, grad)], {value: history})
        return value

    # One parameter's settings

    def _named(self, name: str) -> tuple[Options, Tensor] | None:
        for group in self.param_groups:
            if name in group.get("param_names", ()):
                return group, group["params"][group["param_names"].index(name)]
        return None

    def register(
        self,
        param: Tensor | str,
        *,
        lr_mult: float | None = None,
        decay_mult: float | None = None,
        regularizer: Regularizer | None = None,
        constraint: Constraint | None = None,
    ) -> None:
        """Give one parameter, or the one of that name, its own settings. Those left out stay as they were.

        `lr_mult` scales its learning rate, and `decay_mult` its weight decay or regularizer. Its own regularizer
        replaces the optimizer's regularizer or weight decay, and its own constraint the optimizer's constraint.
        """
        op = f"{type(self).__name__}.register"
        given = {"lr_mult": lr_mult, "decay_mult": decay_mult, "regularizer": regularizer, "constraint": constraint}
        settings = {name: value for name, value in given.items() if value is not None}
        check_options(op, settings)
        if isinstance(param, str):
            if found := self._named(param):
                param = found[1]
            elif not self._only_applies and param not in self._histories:
                names = [name for group in self.param_groups for name in group.get("param_names", ())]
                hint = f"the names are {names}" if names else "to use names, pass named_parameters()"
                raise KeyError(f"{op}: no parameter is named {param!r}; {hint}")
        elif as_tensor_operand(op, param) not in set(self._all_params()) and not self._only_applies:
            raise ValueError(f"{op}: the tensor of shape {tuple(param.shape)} is not a parameter of this optimizer")
        self._own_settings.setdefault(param, {}).update(settings)

    # Checkpoints

    def _check_saved_group(self, group: Options, saved: Options) -> None:
        # An option may be missing from an older checkpoint, or be the program's own. Both at once cannot.
        lacking, foreign = (TELLTALES & self.defaults.keys()) - saved.keys(), (TELLTALES & saved.keys()) - group.keys()
        if lacking and foreign:
            raise ValueError(
                f"{type(self).__name__}.load_state_dict: got another optimizer's state, "
                f"with the options {sorted(foreign)} and without {sorted(lacking)}"
            )

    def _is_ours(self, state_dict: Mapping[str, Any]) -> bool:
        # A wrapper may have passed on only the two keys that PyTorch has.
        counts = [state.get("step") for state in state_dict["state"].values() if isinstance(state, Mapping)]
        return (
            "histories" in state_dict
            or any("lr_in_momentum" in group for group in state_dict["param_groups"])
            or any(isinstance(count, Tensor) and not count.is_floating_point() for count in counts)
        )

    def _check_state(self, group: Options, param: Tensor, state: State) -> None:
        op, rule = f"{type(self).__name__}.load_state_dict", self._rule(group)
        tensors = {key for key, value in state.items() if isinstance(value, Tensor) and key != "step"}
        # Fewer tensors mean that an option was off, and more that a subclass keeps its own. Both at once cannot.
        if set(rule.keys) - tensors and tensors - set(rule.keys):
            raise ValueError(f"{op}: expected {list(rule.keys)}, got another optimizer's state, {sorted(tensors)}")
        for key in set(rule.keys) - tensors:
            # PyTorch's SGD can have None for a buffer.
            if state.get(key) is not None:
                raise TypeError(f"{op}: {key!r} must be a tensor, got {type(state[key]).__name__}")
        count_of(op, "step", state.get("step", 0))
        _check_shapes(op, rule, param, state)

    def state_dict(self) -> dict[str, Any]:
        """The options, the state, the step count, `apply`'s histories and `register`'s multipliers, as plain data.

        Like a module's, it refers to the live tensors: save or deep-copy it before the next step.
        """
        positions: dict[Tensor | str, int] = {param: position for position, param in enumerate(self._all_params())}
        multipliers = {
            positions.get(key, key): {name: settings[name] for name in MULTIPLIERS if name in settings}
            for key, settings in self._own_settings.items()
            if key in positions or isinstance(key, str)
        }
        extras = {"step": self._steps_taken, "histories": exported(self._histories), "multipliers": multipliers}
        return super().state_dict() | extras

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take a copy of what `state_dict` gave. Functions, regularizers and constraints stay as they are."""
        params = self._all_params()
        with loading(self, state_dict) as op:
            steps = count_of(op, "step", state_dict["step"]) if "step" in state_dict else None
            histories = {name: widened_state(imported(each)) for name, each in state_dict.get("histories", {}).items()}
            for history in histories.values():
                count_of(op, "step", history.get("step", 0))
            positions = [position for match in self._matches(op, state_dict) for position in match.positions]
            param_at = dict(zip(positions, params, strict=True))
            settings: dict[Tensor | str, Options] = {}
            for key, saved in state_dict.get("multipliers", {}).items():
                multipliers = {name: value for name, value in saved.items() if name in MULTIPLIERS}
                check_options(op, multipliers)
                if not isinstance(key, str) and key not in param_at:
                    raise ValueError(f"{op}: there are multipliers for position {key}, where no parameter is")
                settings[key if isinstance(key, str) else param_at[key]] = multipliers
        super().load_state_dict(state_dict)
        if steps is None:
            # PyTorch's layout counts steps only for each parameter.
            steps = max((int(self.state.get(param, {}).get("step", 0)) for param in params), default=0)
        self._steps_taken, self._histories = steps, histories
        for key, multipliers in settings.items():
            self._own_settings.setdefault(key, {}).update(multipliers)


def refuse_complex(optimizer: Optimizer, pairs: Pairs) -> None:
    """For a rule that looks at whole rows or matrices. No parameter has moved when this raises."""
    for param, _ in pairs:
        if param.is_complex():
            raise RuntimeError(
                f"{type(optimizer).__name__}: complex parameters are not supported, got {param.dtype.name} "
                f"of shape {tuple(param.shape)}; give it to Adam"
            )


def _check_shapes(op: str, rule: Rule, param: Tensor, state: State) -> None:
    for key in rule.keys:
        if isinstance(state.get(key), Tensor) and state[key].shape != stored_values(param).shape:
            raise ValueError(
                f"{op}: {key!r} has shape {tuple(state[key].shape)}, but its parameter has {tuple(param.shape)}"
            )


def _adjusted(options: Options, settings: Options, step: int, value: Tensor, grad: Tensor) -> tuple[Options, Tensor]:
    """The options that differ for one parameter, and its gradient after the constraint and then the regularizer."""
    constraint = settings.get("constraint", options["constraint"])
    regularizer = settings.get("regularizer", options["regularizer"])
    decay_mult = float(settings.get("decay_mult", 1))
    own = {
        "lr": float(options["lr"]) * float(settings.get("lr_mult", 1)),
        "weight_decay": float(options.get("weight_decay", 0)) * decay_mult if regularizer is None else 0.0,
    }
    if constraint is None and regularizer is None:
        return own, grad
    with no_grad():
        # A copy, so the caller's gradient is left alone. A penalty pulls the same way whether or not we maximize.
        grad = -widened(grad) if options.get("maximize") else widened(grad).clone()
        if constraint is not None:
            grad = _applied(constraint, step, value, grad)
        if regularizer is not None and decay_mult == 1:
            grad = _applied(regularizer, step, value, grad)
        elif regularizer is not None:
            grad = grad.lerp(_applied(regularizer, step, value, grad.clone()), decay_mult)
    return own | {"maximize": False}, grad


def _applied(adjuster: Constraint | Regularizer, step: int, value: Tensor, grad: Tensor) -> Tensor:
    """A user's `apply` may work in place and return nothing, or return a new tensor."""
    result: Tensor | None = adjuster.apply(step, value, grad)
    return grad if result is None else as_tensor_operand(f"{type(adjuster).__name__}.apply", result)
