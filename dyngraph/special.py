"""Special functions under SciPy's names."""

import math

from ._core import (
    OPERATIONS,
    ROWS,
    Operand,
    Operation,
    Tensor,
    as_tensor_operand,
    chain,
    digamma,
    erf,
    erfc,
    erfinv,
    exp2,
    expm1,
    floated,
    lgamma,
    log1p,
    log_softmax,
    logit,
    logsumexp,
    mvlgamma,
    op,
    polygamma,
    round,
    sigmoid,
    sinc,
    softmax,
    where,
    with_gradient,
    xlogy,
)

__all__ = [
    "digamma", "entr", "erf", "erfc", "erfcx", "erfinv", "exp2", "expit", "expm1", "gammaln", "log1p", "log_ndtr",
    "log_softmax", "logit", "logsumexp", "multigammaln", "ndtr", "ndtri", "polygamma", "psi", "round", "sinc",
    "softmax", "xlog1py", "xlogy",
]  # fmt: skip

_NDTR = Operation(ROWS["normal_cdf"], "ndtr")
# From here on erfc nears underflow, and its asymptotic series is exact.
_FAR = 25.0

expit = sigmoid
gammaln = lgamma
multigammaln = mvlgamma
psi = digamma


@op(at="special", out=True)
def entr(input: Tensor) -> Tensor:
    """-input * log(input), with 0 at 0 and -inf below."""
    return where(as_tensor_operand("entr", input) < 0, float("-inf"), 0 - xlogy(input, input))


@op(at="special", out=True)
def ndtr(input: Tensor) -> Tensor:
    """The probability that a standard normal lies below the input."""
    return _NDTR.run(input)


@op(at="special", out=True)
def xlog1py(input: Operand, other: Operand) -> Tensor:
    """input * log1p(other), and 0 where the input is 0."""
    return OPERATIONS["xlog1py"].run(input, other)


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
