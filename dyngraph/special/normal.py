"""The standard normal distribution's function, its logarithm and its inverse."""

import math

from .._core import ROWS, Operation, Tensor, chain, floated, op, where, with_gradient

_NDTR = Operation(ROWS["normal_cdf"], "ndtr")
# From here on erfc nears underflow, and its asymptotic series is exact.
_FAR = 25.0


@op(at="special", out=True)
def ndtr(input: Tensor) -> Tensor:
    """The probability that a standard normal lies below the input."""
    return _NDTR.run(input)


def _erfcx(x: Tensor) -> Tensor:
    near, far = x.clamp_max(_FAR), x.clamp_min(_FAR)
    step, series = 0.5 / far / far, x.new_ones(())
    for odd in range(15, 0, -2):
        series = 1 - odd * step * series
    return where(x > _FAR, series / far / math.sqrt(math.pi), near.square().exp() * near.clamp_min(-_FAR).erfc())


@op(at="special", out=True)
def erfcx(input: Tensor) -> Tensor:
    """exp(input^2) * erfc(input), also where erfc underflows."""
    values = floated("erfcx", input)
    return _erfcx(values.double()).to(values.dtype)


def _log_ndtr(x: Tensor) -> Tensor:
    t = x * math.sqrt(0.5)
    return where(x < 0, (_erfcx(-t) / 2).log() - t.square(), (t.erfc() / -2).log1p())


@op(at="special", out=True)
def log_ndtr(input: Tensor) -> Tensor:
    """log(ndtr(input)), accurate in both tails."""
    values = floated("log_ndtr", input)
    return _log_ndtr(values.double()).to(values.dtype)


@op(at="special", out=True)
def ndtri(input: Tensor) -> Tensor:
    """The inverse of `ndtr`."""
    values = floated("ndtri", input)
    p = values.detach().double()
    # In a tail, 2 p - 1 loses the digits of p. There Newton's method solves log_ndtr(x) = log(p).
    tail = p.minimum(1 - p)
    target = tail.log()
    x = -(-2 * target).sqrt()
    for _ in range(5):
        x = x - (_log_ndtr(x) - target) * _erfcx(x * -math.sqrt(0.5)) * math.sqrt(math.pi / 2)
    x = where((tail > 0) & (tail < 0.1), x.copysign(p - 0.5), (2 * p - 1).erfinv() * math.sqrt(2))
    x = with_gradient("ndtri", x, values, lambda g, y: chain(g, (y.square() / 2).exp() * math.sqrt(math.tau)))
    return x.to(values.dtype)
