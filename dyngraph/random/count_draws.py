"""Binomial and Poisson draws, exact for any count or rate."""

from collections.abc import Sequence

from .._core import Tensor, as_float_operand, broadcast_shapes, check_same_dtype, draw_each, op
from .generators import Generator, stream_for


def binomial_draws(count: Tensor, p: Tensor, shape: Sequence[int]) -> Tensor:
    """In float64, and unchecked."""
    count, p = (each.detach().double().expand(shape) for each in (count, p))
    return draw_each("binomial", "binomial", count, p, stream_for("binomial", p, None))


def poisson_draws(rate: Tensor, shape: Sequence[int]) -> Tensor:
    """Unchecked."""
    return draw_each("poisson", "poisson", rate.expand(shape), None, stream_for("poisson", rate, None))


@op(at="dyngraph")
def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    """A Poisson count for each of the rates that the input holds, in its dtype."""
    stream = stream_for("poisson", as_float_operand("poisson", input), generator)
    rule = "poisson: a rate must be finite and not negative"
    return draw_each("poisson", "poisson", input, None, stream, RuntimeError, rule)


@op(at="dyngraph")
def binomial(count: Tensor, prob: Tensor, generator: Generator | None = None) -> Tensor:
    """For each element, how many of `count` trials succeed if each does with probability `prob`. They broadcast."""
    op = "binomial"
    stream = stream_for(op, as_float_operand(op, count), generator)
    if count.dtype is not as_float_operand(op, prob).dtype or count.shape != prob.shape:
        check_same_dtype(op, count, prob)
        shape = broadcast_shapes(count.shape, prob.shape)
        count, prob = count.expand(shape), prob.expand(shape)
    rule = "binomial: a count must be finite and not negative, and a probability between 0 and 1"
    return draw_each(op, op, count, prob, stream, RuntimeError, rule)
