"""Adam and its relatives, which keep running means of the gradient and of its size."""

from math import sqrt

from .._core import order_matters
from .first_order import FirstOrderOptimizer, Pairs, Rule, States
from .optimizer import Params
from .options import Options, Scheduled, arguments
from .regularizers import Constraint, Regularizer

ADAM = Rule("adam", "exp_avg", "exp_avg_sq")
AMSGRAD = Rule("amsgrad", *ADAM.keys, "max_exp_avg_sq")
ADAMAX = Rule("adamax", "exp_avg", "exp_inf")


class _AdamFamily(FirstOrderOptimizer):
    def _rule(self, group: Options) -> Rule:
        return ADAM

    def _coefficients(self, options: Options, step: int) -> dict[str, float]:
        """Adam's own, which the relatives amend."""
        lr, decay, shrink = options["lr"], options["weight_decay"], 1.0
        if decay and options.get("decoupled_weight_decay"):
            decay, shrink = 0.0, 1 - lr * decay
        beta1, beta2 = options["betas"]
        return {
            "sign": -1.0 if options["maximize"] else 1.0,
            "decay": decay,
            "shrink": shrink,
            "rate1": 1 - beta1,
            "beta2": beta2,
            "rate2": 1 - beta2,
            "lr": lr / (1 - beta1**step),
            "ahead": 0.0,
            "unbias": 1 / sqrt(1 - beta2**step),
            "eps": options["eps"],
        }


class Adam(_AdamFamily):
    """`p -= lr * m / (sqrt(v) + eps)`, with `m` and `v` the running means of `g` and `g * g`, corrected for bias.

    `amsgrad` uses the largest `v` so far. Weight decay joins the gradient unless `decoupled_weight_decay`.
    """

    def __init__(
        self,
        params: Params | None = None,
        lr: Scheduled = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
        regularizer: Regularizer | None = None,
        constraint: Constraint | None = None,
    ) -> None:
        super().__init__(params, arguments(locals()))

    def _rule(self, group: Options) -> Rule:
        return AMSGRAD if group["amsgrad"] else ADAM


class AdamW(Adam):
    """Adam with decoupled weight decay: each step first multiplies `p` by `1 - lr * weight_decay`."""

    def __init__(
        self,
        params: Params | None = None,
        lr: Scheduled = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        regularizer: Regularizer | None = None,
        constraint: Constraint | None = None,
    ) -> None:
        super().__init__(params, decoupled_weight_decay=True, **arguments(locals()))

    def __setstate__(self, state: Options) -> None:
        super().__setstate__(state)
        # Loading the state of an Adam must not make this one.
        for group in self.param_groups:
            group["decoupled_weight_decay"] = True


class Adamax(_AdamFamily):
    """Adam with a decaying maximum for the root: `u = max(beta2 * u, abs(g) + eps)`, then `p -= lr * m / u`."""

    def __init__(
        self,
        params: Params | None = None,
        lr: Scheduled = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
        regularizer: Regularizer | None = None,
        constraint: Constraint | None = None,
    ) -> None:
        super().__init__(params, arguments(locals()))

    def _rule(self, group: Options) -> Rule:
        return ADAMAX


class NAdam(_AdamFamily):
    """Adam with Nesterov momentum, which rises from `beta1 / 2` toward `beta1` at a pace set by `momentum_decay`."""

    def __init__(
        self,
        params: Params | None = None,
        lr: Scheduled = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        regularizer: Regularizer | None = None,
        constraint: Constraint | None = None,
    ) -> None:
        super().__init__(params, arguments(locals()))

    @staticmethod
    def _momentum(options: Options, step: int) -> float:
        return float(options["betas"][0] * (1 - 0.5 * 0.96 ** (step * options["momentum_decay"])))

    def _update(self, rule: Rule, options: Options, pairs: Pairs, states: States) -> None:
        """The product of all momenta so far is state too, since a scheduler may have changed `beta1`."""
        batches: dict[tuple[int, float], Pairs] = {}
        for pair in pairs:
            state = states[pair[0]]
            batches.setdefault((int(state.get("step", 0)), float(state.get("mu_product", 1))), []).append(pair)
        if len(batches) > 1 and order_matters(pairs):
            for pair in pairs:
                self._update(rule, options, [pair], states)
            return
        for (taken, product), batch in batches.items():
            product *= self._momentum(options, taken + 1)
            super()._update(rule, options | {"mu_product": product}, batch, states)
            for param, _ in batch:
                states[param]["mu_product"] = product

    def _coefficients(self, options: Options, step: int) -> dict[str, float]:
        lr, product = options["lr"], options["mu_product"]
        mu, mu_next = self._momentum(options, step), self._momentum(options, step + 1)
        weights = {"ahead": lr * (1 - mu) / (1 - product), "lr": lr * mu_next / (1 - product * mu_next)}
        return super()._coefficients(options, step) | weights


class RAdam(_AdamFamily):
    """Rectified Adam: plain momentum while `v` rests on too few steps, then Adam, damped by the variance of `v`."""

    def __init__(
        self,
        params: Params | None = None,
        lr: Scheduled = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        regularizer: Regularizer | None = None,
        constraint: Constraint | None = None,
    ) -> None:
        super().__init__(params, arguments(locals()))

    def _coefficients(self, options: Options, step: int) -> dict[str, float]:
        adam, beta2 = super()._coefficients(options, step), options["betas"][1]
        # The length of the simple moving average that `v` resembles, in the limit and now.
        limit = 2 / (1 - beta2) - 1
        length = limit - 2 * step * beta2**step / (1 - beta2**step)
        if length <= 5:
            return adam | {"unbias": 0.0, "eps": 1.0}
        damping = sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))
        return adam | {"lr": adam["lr"] * damping / adam["unbias"], "unbias": 1.0}
