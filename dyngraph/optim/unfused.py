"""Optimizers that are seldom used, and so are written in tensor operations without a kernel of their own."""

from .._core import Tensor, finfo, real_view, view_as_complex, where, widened
from ..autograd.grad_mode import no_grad
from ..nn.functional.sparse_rows import used_rows
from .first_order import FirstOrderOptimizer, Pairs, Rule, States, refuse_complex
from .optimizer import Params, State, StepCount, new_state
from .options import Options, Scheduled, arguments
from .regularizers import Constraint, Regularizer

AVERAGED = Rule("asgd", "ax")
FACTORED = Rule("adafactor")
RESILIENT = Rule("rprop", "prev", "step_size")
LAZY_ADAM = Rule("sparse_adam", "exp_avg", "exp_avg_sq")


def _slope(options: Options, grad: Tensor) -> Tensor:
    return -widened(grad) if options["maximize"] else widened(grad)


class ASGD(FirstOrderOptimizer):
    """Averaged SGD, at the rate `lr / (1 + lambd * lr * n) ** alpha` after `n` steps, with the decay `lambd`.

    `state[p]["ax"]` is the mean of the parameter's values since step `t0`.
    """

    def __init__(
        self,
        params: Params | None = None,
        lr: Scheduled = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
        *,
        regularizer: Regularizer | None = None,
        constraint: Constraint | None = None,
    ) -> None:
        super().__init__(params, arguments(locals()))

    def _rule(self, group: Options) -> Rule:
        return AVERAGED

    @no_grad()
    def _update(self, rule: Rule, options: Options, pairs: Pairs, states: States) -> None:
        lr, lambd = float(options["lr"]), options["lambd"]
        for param, grad in pairs:
            state = states[param]
            self._start(rule, options, param, state)
            eta, step = float(state.get("eta", lr)), StepCount(int(state["step"]) + 1)
            slope = _slope(options, grad).add(param, alpha=options["weight_decay"] + lambd)
            param.sub_(slope, alpha=eta)
            state["ax"].lerp_(widened(param), float(state.get("mu", 1)))
            eta = lr / (1 + lambd * lr * step) ** options["alpha"]
            state.update(step=step, eta=eta, mu=1 / max(1, step - options["t0"]))


def _root_mean_square(values: Tensor) -> Tensor:
    return values.norm() / values.numel() ** 0.5  # type: ignore[no-any-return]


def _factors(param: Tensor) -> dict[str, tuple[int, ...]]:
    """The shapes of Adafactor's state."""
    if param.ndim < 2:
        return {"variance": tuple(param.shape)}
    *batch, rows, columns = param.shape
    return {"row_var": (*batch, rows, 1), "col_var": (*batch, 1, columns)}


class Adafactor(FirstOrderOptimizer):
    """RMSprop that keeps a matrix's mean squares only by row and by column, with steps relative to the parameter.

    At step `t` the means move by `t ** beta2_decay`. The update is cut to a root mean square of `d`, and scaled by
    `min(lr, 1 / sqrt(t))` times that of the parameter, or at least `eps[1]`. `eps[0]` is the least divisor.
    """

    def __init__(
        self,
        params: Params | None = None,
        lr: Scheduled = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        regularizer: Regularizer | None = None,
        constraint: Constraint | None = None,
    ) -> None:
        super().__init__(params, arguments(locals()))

    def _check_options(self, options: Options) -> None:
        if not isinstance(options["eps"], tuple | list) or len(options["eps"]) != 2:
            raise ValueError(f"Adafactor: eps must be a pair, got {options['eps']!r}")
        for eps in (options["eps"][0] or 0, options["eps"][1]):
            super()._check_options(options | {"eps": eps})
        if not (options["beta2_decay"] <= 0 and options["d"] >= 1):
            found = f"{options['beta2_decay']} and {options['d']}"
            raise ValueError(f"Adafactor: expected beta2_decay <= 0 and d >= 1, got {found}")

    def _check_state(self, group: Options, param: Tensor, state: State) -> None:
        super()._check_state(group, param, state)
        found = {key: getattr(state.get(key), "shape", None) for key in _factors(param)}
        if state and found != _factors(param):
            raise ValueError(f"Adafactor.load_state_dict: expected state of the shapes {_factors(param)}, got {found}")

    def _rule(self, group: Options) -> Rule:
        return FACTORED

    @no_grad()
    def _update(self, rule: Rule, options: Options, pairs: Pairs, states: States) -> None:
        refuse_complex(self, pairs)
        lr, (least, least_scale) = float(options["lr"]), options["eps"]
        for param, grad in pairs:
            if param.numel() == 0:
                continue
            state, slope, values = states[param], _slope(options, grad), widened(param)
            step, eps = StepCount(int(state.get("step", 0)) + 1), finfo(param.dtype).eps if least is None else least
            square = slope.square()
            means = [square] if param.ndim < 2 else [square.mean(-1, True), square.mean(-2, True)]
            for key, mean in zip(_factors(param), means, strict=True):
                state[key] = state.get(key, mean.new_zeros(())).to(mean).lerp(mean, step ** options["beta2_decay"])
            if param.ndim < 2:
                variance = state["variance"]
            else:
                variance = state["row_var"] / state["row_var"].mean(-2, True).clamp_min(eps) * state["col_var"]
            update = slope / variance.sqrt().clamp_min(eps)
            rate = _root_mean_square(values).clamp_min(least_scale) * min(lr, step**-0.5)
            rate = rate / (_root_mean_square(update) / options["d"]).clamp_min(1)
            param.copy_(values * (1 - lr * options["weight_decay"]) - rate * update)
            state["step"] = step


class Rprop(FirstOrderOptimizer):
    """Each element moves by a step of its own, against the sign of its gradient.

    The step starts at `lr`, and stays within `step_sizes`. It is multiplied by `etas[1]` while the sign holds, and by
    `etas[0]`, with a pause, when it flips.
    """

    def __init__(
        self,
        params: Params | None = None,
        lr: float = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        regularizer: Regularizer | None = None,
        constraint: Constraint | None = None,
    ) -> None:
        super().__init__(params, arguments(locals()))

    def _check_group(self, group: Options) -> None:
        super()._check_group(group)
        if not 0 < group["etas"][0] < 1 < group["etas"][1]:
            raise ValueError(f"Rprop: etas must be a factor below 1 and one above 1, got {group['etas']}")

    def _rule(self, group: Options) -> Rule:
        return RESILIENT

    @no_grad()
    def _update(self, rule: Rule, options: Options, pairs: Pairs, states: States) -> None:
        shrink, grow = options["etas"]
        for param, grad in pairs:
            state = states[param]
            if "step" not in state:
                state.update(step=0, prev=new_state(param), step_size=new_state(param, float(options["lr"])))
            slope, size = real_view(_slope(options, grad)), real_view(state["step_size"])
            agreement = slope.sign() * real_view(state["prev"]).sign()
            size = where(agreement > 0, size * grow, where(agreement < 0, size * shrink, size))
            size, slope = size.clamp(*options["step_sizes"]), slope.masked_fill(agreement < 0, 0)
            real_view(param).sub_(slope.sign() * size)
            if param.is_complex():
                slope, size = view_as_complex(slope.contiguous()), view_as_complex(size.contiguous())
            state.update(step=StepCount(int(state["step"]) + 1), prev=slope, step_size=size)


class SparseAdam(FirstOrderOptimizer):
    """Adam for embedding tables: a row that was not looked up keeps its values and its running means.

    A look-up counts if it had `sparse=True`. So does any row whose gradient is not all zero.
    """

    def __init__(
        self,
        params: Params | None = None,
        lr: Scheduled = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
        *,
        regularizer: Regularizer | None = None,
        constraint: Constraint | None = None,
    ) -> None:
        super().__init__(params, arguments(locals()))

    def _rule(self, group: Options) -> Rule:
        return LAZY_ADAM

    @no_grad()
    def _update(self, rule: Rule, options: Options, pairs: Pairs, states: States) -> None:
        refuse_complex(self, pairs)
        beta1, beta2 = options["betas"]
        for param, grad in pairs:
            state = states[param]
            self._start(rule, options, param, state)
            step, slope = StepCount(int(state["step"]) + 1), _slope(options, grad)
            used = used_rows(param, grad)
            mean = where(used, state["exp_avg"].lerp(slope, 1 - beta1), state["exp_avg"])
            square = where(used, state["exp_avg_sq"].lerp(slope.square(), 1 - beta2), state["exp_avg_sq"])
            rate = float(options["lr"]) * (1 - beta2**step) ** 0.5 / (1 - beta1**step)
            param.sub_(where(used, mean / (square.sqrt() + options["eps"]), 0), alpha=rate)
            state.update(step=step, exp_avg=mean, exp_avg_sq=square)
