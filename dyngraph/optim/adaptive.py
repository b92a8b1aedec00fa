"""Optimizers that divide the gradient by the root of its accumulated squares."""

from .first_order import FirstOrderOptimizer, Rule
from .optimizer import Params
from .options import Options, Scheduled, arguments
from .regularizers import Constraint, Regularizer

SUM = Rule("rms", "sum")
MEAN = Rule("rms", "square_avg")
MOMENTUM = Rule("rms_momentum", "square_avg", "momentum_buffer")
CENTERED = Rule("rms_centered", "square_avg", "grad_avg")
CENTERED_MOMENTUM = Rule("rms_centered_momentum", "square_avg", "grad_avg", "momentum_buffer")
ADADELTA = Rule("adadelta", "square_avg", "acc_delta")


def _scaling(options: Options, keep: float, rate: float, inner_eps: float, eps: float) -> dict[str, float]:
    """The coefficients of `v = keep * v + rate * g * g` and `p -= lr * g / (sqrt(v + inner_eps) + eps)`."""
    return {
        "sign": -1.0 if options["maximize"] else 1.0,
        "decay": options["weight_decay"],
        "lr": options["lr"],
        "keep": keep,
        "rate": rate,
        "inner_eps": inner_eps,
        "eps": eps,
    }


class Adagrad(FirstOrderOptimizer):
    """`v += g * g`, then `p -= lr * g / (sqrt(v) + eps)`. After `n` steps, `lr` is divided by `1 + n * lr_decay`."""

    def __init__(
        self,
        params: Params | None = None,
        lr: Scheduled = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        regularizer: Regularizer | None = None,
        constraint: Constraint | None = None,
    ) -> None:
        super().__init__(params, arguments(locals()))

    def _rule(self, group: Options) -> Rule:
        return SUM

    def _coefficients(self, options: Options, step: int) -> dict[str, float]:
        coefficients = _scaling(options, 1.0, 1.0, 0.0, options["eps"])
        coefficients["lr"] = options["lr"] / (1 + (step - 1) * options["lr_decay"])
        return coefficients


class AdaGrad(FirstOrderOptimizer):
    """Adagrad with `epsilon` inside the root: `v += g * g`, then `p -= lr * g / sqrt(v + epsilon)`."""

    def __init__(
        self,
        params: Params | None = None,
        lr: Scheduled = 1e-2,
        epsilon: float = 1e-8,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
        regularizer: Regularizer | None = None,
        constraint: Constraint | None = None,
    ) -> None:
        super().__init__(params, arguments(locals()))

    def _rule(self, group: Options) -> Rule:
        return SUM

    def _coefficients(self, options: Options, step: int) -> dict[str, float]:
        return _scaling(options, 1.0, 1.0, options["epsilon"], 0.0)


class RMSprop(FirstOrderOptimizer):
    """`v = alpha * v + (1 - alpha) * g * g`, then `p -= lr * g / (sqrt(v) + eps)`.

    `centered` subtracts the squared running mean of `g` from `v`. `momentum` accumulates the scaled gradients.
    """

    def __init__(
        self,
        params: Params | None = None,
        lr: Scheduled = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: Scheduled = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        *,
        regularizer: Regularizer | None = None,
        constraint: Constraint | None = None,
    ) -> None:
        super().__init__(params, arguments(locals()))

    def _rule(self, group: Options) -> Rule:
        if group["centered"]:
            return CENTERED_MOMENTUM if group["momentum"] else CENTERED
        return MOMENTUM if group["momentum"] else MEAN

    def _coefficients(self, options: Options, step: int) -> dict[str, float]:
        coefficients = _scaling(options, options["alpha"], 1 - options["alpha"], 0.0, options["eps"])
        coefficients["mu"] = options["momentum"]
        return coefficients


class RMSProp(FirstOrderOptimizer):
    """RMSprop with `epsilon` inside the root: `v = rho * v + (1 - rho) * g * g`, `p -= lr * g / sqrt(v + epsilon)`."""

    def __init__(
        self,
        params: Params | None = None,
        lr: Scheduled = 1e-2,
        rho: float = 0.9,
        epsilon: float = 1e-8,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
        regularizer: Regularizer | None = None,
        constraint: Constraint | None = None,
    ) -> None:
        super().__init__(params, arguments(locals()))

    def _rule(self, group: Options) -> Rule:
        return MEAN

    def _coefficients(self, options: Options, step: int) -> dict[str, float]:
        return _scaling(options, options["rho"], 1 - options["rho"], options["epsilon"], 0.0)


class Adadelta(FirstOrderOptimizer):
    """`d = g * sqrt(u + eps) / sqrt(v + eps)`, then `p -= lr * d`; `v` and `u` are running means of `g²` and `d²`."""

    def __init__(
        self,
        params: Params | None = None,
        lr: Scheduled = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
        regularizer: Regularizer | None = None,
        constraint: Constraint | None = None,
    ) -> None:
        super().__init__(params, arguments(locals()))

    def _rule(self, group: Options) -> Rule:
        return ADADELTA

    def _coefficients(self, options: Options, step: int) -> dict[str, float]:
        return _scaling(options, options["rho"], 1 - options["rho"], 0.0, options["eps"])
