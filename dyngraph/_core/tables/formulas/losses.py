"""Losses of an input a against a target b."""

from ..rows import FLOAT, PREDICATE, PRIVATE, binary, composite, ternary, unary
from ..symbols import Symbol


def _huber(a: Symbol, b: Symbol, delta: Symbol, divisor: Symbol) -> Symbol:
    """Only the part within `delta` is squared, so a large error does not overflow."""
    near = (a - b).abs().clamp_max(delta)
    return near / divisor * ((a - b).abs() + -0.5 * near)


binary("huber", "Huber's loss, over a divisor", _huber,
       lambda a, b, delta, divisor: (a - b).clamp(-delta, delta) / divisor,
       lambda a, b, delta, divisor: (b - a).clamp(-delta, delta) / divisor,
       kind=FLOAT, scope=PRIVATE, delta=None, divisor=None)  # fmt: skip

# Two terms that are never negative, so nothing cancels however large a logit is.
ternary("logistic_loss", "b softplus(-a) + c softplus(a)",
        lambda a, b, c: b.chain((-a).log1p_exp()) + c.chain(a.log1p_exp()),
        lambda a, b, c: c.chain(a.sigmoid()) - b.chain((-a).sigmoid()), lambda a: (-a).log1p_exp(),
        lambda a: a.log1p_exp(), kind=FLOAT)  # fmt: skip

# The slope's denominator is floored, so that a saturated unit still learns.
binary("binary_cross_entropy", "-b log(a) - (1 - b) log(1 - a)",
       lambda a, b: (b - 1) * (-a).log1p().clamp_min(-100) - b * a.log().clamp_min(-100),
       lambda a, b: (a - b) / (a * (1 - a)).clamp_min(1e-12), lambda a: -a.floored_logit(),
       kind=FLOAT, scope=PRIVATE)  # fmt: skip
unary("floored_logit", "log(x) - log(1 - x), each at least -100",
      lambda x: x.log().clamp_min(-100) - (-x).log1p().clamp_min(-100),
      lambda x: 1 / (x * (1 - x)).clamp_min(1e-12), scope=PRIVATE)  # fmt: skip
composite("are_probabilities", lambda a, b: (a.minimum(b) >= 0).logical_and(a.maximum(b) <= 1), PREDICATE)
