"""The standard normal distribution's function, its logarithm and its inverse."""

from .._core import ROWS, Operation, Tensor, op

_NDTR, _LOG_NDTR = Operation(ROWS["normal_cdf"], "ndtr"), Operation(ROWS["log_normal_cdf"], "log_ndtr")
_NDTRI, _ERFCX = Operation(ROWS["normal_quantile"], "ndtri"), Operation(ROWS["erfcx"])


@op(at="special", out=True)
def ndtr(input: Tensor) -> Tensor:
    """The probability that a standard normal lies below the input."""
    return _NDTR.run(input)


@op(at="special", out=True)
def erfcx(input: Tensor) -> Tensor:
    """exp(input^2) * erfc(input), also where erfc underflows."""
    return _ERFCX.run(input)


@op(at="special", out=True)
def log_ndtr(input: Tensor) -> Tensor:
    """log(ndtr(input)), accurate in both tails."""
    return _LOG_NDTR.run(input)


@op(at="special", out=True)
def ndtri(input: Tensor) -> Tensor:
    """The inverse of `ndtr`."""
    return _NDTRI.run(input)
