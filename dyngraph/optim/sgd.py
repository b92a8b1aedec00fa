"""Stochastic gradient descent, with and without momentum."""

from .._core import apply_update, order_matters
from .first_order import FirstOrderOptimizer, Pairs, Rule, States
from .optimizer import Params, new_state, stored_rows
from .options import Options, Scheduled, arguments
from .regularizers import Constraint, Regularizer

PLAIN = Rule("sgd")
MOMENTUM = Rule("momentum", "momentum_buffer")


class SGD(FirstOrderOptimizer):
    """Gradient descent: `v = momentum * v + (1 - dampening) * g`, then `p -= lr * v`.

    The first `v` is `g` itself. With `nesterov`, the step is `lr * (g + momentum * v)`. With `lr_in_momentum`,
    `lr` multiplies `g` as it enters `v` instead, so a new rate takes effect gradually.
    """

    def __init__(
        self,
        params: Params | None = None,
        lr: Scheduled = 1e-3,
        momentum: Scheduled = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
        lr_in_momentum: bool = False,
        regularizer: Regularizer | None = None,
        constraint: Constraint | None = None,
    ) -> None:
        super().__init__(params, arguments(locals()))

    def _check_group(self, group: Options) -> None:
        super()._check_group(group)
        if self.defaults.get("nesterov") and (self.defaults["momentum"] == 0 or self.defaults["dampening"] != 0):
            raise ValueError(
                f"{type(self).__name__}: Nesterov momentum requires a momentum above 0 and zero dampening, "
                f"got momentum={self.defaults['momentum']} and dampening={self.defaults['dampening']}"
            )

    def _rule(self, group: Options) -> Rule:
        return MOMENTUM if group["momentum"] else PLAIN

    def _update(self, rule: Rule, options: Options, pairs: Pairs, states: States) -> None:
        op, lr = type(self).__name__, options["lr"]
        coefficients = {"sign": -1.0 if options["maximize"] else 1.0, "decay": options["weight_decay"], "lr": lr}
        if rule is PLAIN:
            apply_update(op, "sgd", stored_rows(pairs), coefficients)
            return
        first, later = [], []
        for param, grad in pairs:
            velocity = states[param].get("momentum_buffer")
            if velocity is None:
                first.append((param, grad, new_state(param)))
            else:
                later.append((param, grad, velocity))
        if first and later and order_matters(pairs):
            for pair in pairs:
                self._update(rule, options, [pair], states)
            return
        mu, gain = options["momentum"], 1.0
        if options["lr_in_momentum"]:
            gain, coefficients["lr"] = lr, 1.0
        coefficients["mu"] = mu
        coefficients["ahead"], coefficients["look"] = (gain, mu) if options["nesterov"] else (0.0, 1.0)
        if first:
            apply_update(op, "momentum", stored_rows(first), coefficients | {"gain": gain})
            for param, _, velocity in first:
                states[param]["momentum_buffer"] = velocity
        coefficients["gain"] = gain * (1 - options["dampening"])
        apply_update(op, "momentum", stored_rows(later), coefficients)


class Nesterov(SGD):
    """SGD with `nesterov` and `lr_in_momentum`: `v = momentum * v + lr * g`, then `p -= momentum * v + lr * g`."""

    def __init__(
        self,
        params: Params | None = None,
        lr: Scheduled = 1e-3,
        momentum: Scheduled = 0.9,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
        regularizer: Regularizer | None = None,
        constraint: Constraint | None = None,
    ) -> None:
        super().__init__(params, nesterov=True, lr_in_momentum=True, **arguments(locals()))
