"""Optimizers that are seldom used, and so are written in tensor operations without a kernel of their own."""

from .._core import Tensor, where, widened
from ..autograd.grad_mode import no_grad
from ..nn.functional.sparse_rows import used_rows
from .first_order import FirstOrderOptimizer, Pairs, Rule, States
from .optimizer import Params, StepCount, new_state
from .options import Options, Scheduled, arguments
from .regularizers import Constraint, Regularizer

AVERAGED = Rule("asgd", "ax")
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
            slope, size = _slope(options, grad), state["step_size"]
            agreement = slope.sign() * state["prev"].sign()
            size = where(agreement > 0, size * grow, where(agreement < 0, size * shrink, size))
            size, slope = size.clamp(*options["step_sizes"]), slope.masked_fill(agreement < 0, 0)
            param.sub_(slope.sign() * size)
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
