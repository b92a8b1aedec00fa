"""Muon: momentum whose step, a matrix, is made nearly orthogonal."""

from collections.abc import Callable
from math import sqrt

from .._core import Tensor, widened
from ..autograd.grad_mode import no_grad
from .first_order import FirstOrderOptimizer, Pairs, Rule, States, refuse_complex
from .optimizer import Params, new_state
from .options import Options, Scheduled, arguments
from .regularizers import Constraint, Regularizer

MUON = Rule("muon", "momentum_buffer")
LR_SCALES: dict[str | None, Callable[[int, int], float]] = {
    "original": lambda rows, columns: sqrt(max(1, rows / columns)),
    "match_rms_adamw": lambda rows, columns: 0.2 * sqrt(max(rows, columns)),
}
LR_SCALES[None] = LR_SCALES["original"]


def _rounded(values: Tensor) -> Tensor:
    """The values at bfloat16's precision, held in float32 so that a product and a sum can share one rounding."""
    return values.bfloat16().float()


def _orthogonalized(matrix: Tensor, options: Options) -> Tensor:
    """Newton-Schulz iteration: each round maps every singular value `s` to `a s + b s³ + c s⁵`, and so toward 1."""
    a, b, c = options["ns_coefficients"]
    tall = matrix.size(0) > matrix.size(1)
    x = _rounded(matrix.t() if tall else matrix)
    x = _rounded(x / _rounded(x.norm().clamp(min=options["eps"])))
    for _ in range(options["ns_steps"]):
        gram = _rounded(x @ x.t())
        polynomial = _rounded(b * gram + c * (gram @ gram))
        x = _rounded(a * x + polynomial @ x)
    return x.t() if tall else x


class Muon(FirstOrderOptimizer):
    """Steps along the running mean of a matrix's gradients, orthogonalized, with decoupled weight decay.

    Only for 2-d parameters. `adjust_lr_fn` scales the rate by shape: "original" (or None) by
    `sqrt(max(1, rows / columns))`, and "match_rms_adamw" by `0.2 * sqrt(max(rows, columns))`.
    """

    def __init__(
        self,
        params: Params | None = None,
        lr: Scheduled = 1e-3,
        weight_decay: float = 0.1,
        momentum: Scheduled = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
        *,
        regularizer: Regularizer | None = None,
        constraint: Constraint | None = None,
    ) -> None:
        super().__init__(params, arguments(locals()))

    def _check_group(self, group: Options) -> None:
        super()._check_group(group)
        if group["adjust_lr_fn"] not in LR_SCALES:
            raise ValueError(f"Muon: adjust_lr_fn must be one of {list(LR_SCALES)}, got {group['adjust_lr_fn']!r}")
        if len(group["ns_coefficients"]) != 3:
            raise ValueError(f"Muon: ns_coefficients must be three numbers, got {group['ns_coefficients']!r}")
        if group["ns_steps"] not in range(100):
            raise ValueError(f"Muon: ns_steps must be an integer from 0 to 99, got {group['ns_steps']!r}")
        for param in group["params"]:
            _check_matrix(param)

    def _rule(self, group: Options) -> Rule:
        return MUON

    def _update(self, rule: Rule, options: Options, pairs: Pairs, states: States) -> None:
        refuse_complex(self, pairs)
        lr, momentum = float(options["lr"]), float(options["momentum"])
        with no_grad():
            for param, grad in pairs:
                _check_matrix(param)
                if param.numel() == 0:
                    continue
                state = states[param]
                if "momentum_buffer" not in state:
                    state["momentum_buffer"] = new_state(param)
                grad = widened(grad)
                mean = state["momentum_buffer"].lerp_(grad, 1 - momentum)
                direction = _orthogonalized(grad.lerp(mean, momentum) if options["nesterov"] else mean, options)
                values = widened(param).mul_(1 - lr * options["weight_decay"])
                values.sub_(direction, alpha=lr * LR_SCALES[options["adjust_lr_fn"]](*param.shape))
                if values is not param:
                    param.copy_(values)


def _check_matrix(param: Tensor) -> None:
    if param.ndim != 2:
        raise ValueError(f"Muon: only 2D parameters are supported, got shape {tuple(param.shape)}; give it to AdamW")
