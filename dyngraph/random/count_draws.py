"""Binomial and Poisson draws, exact for any count or rate."""

from collections.abc import Sequence

from .._core import Tensor, as_float_operand, of_all_examples, op, require, where
from .gamma_draws import log_gamma_draws
from .generators import Generator


def binomial_draws(count: Tensor, p: Tensor, shape: Sequence[int], generator: Generator | None = None) -> Tensor:
    """How many of `count` uniform draws are below p, by bisection: the middle one of them has a beta distribution."""
    left, p = count.detach().double().expand(shape), p.detach().double()
    found = left.new_zeros(shape)
    for _ in range(int(of_all_examples(left).max()).bit_length() if left.numel() and not left.is_meta else 0):
        rank = ((left + 1) / 2).floor()
        below, above = (log_gamma_draws(each.clamp(min=1), shape, generator) for each in (rank, left + 1 - rank))
        middle = (below - above).sigmoid()
        counted = middle < p
        found = found + rank * counted
        left = where(counted, left - rank, rank - 1).clamp(min=0)
        p = where(counted, (p - middle) / (1 - middle), p / middle)
    return found


def poisson_draws(rate: Tensor, shape: Sequence[int], generator: Generator | None = None) -> Tensor:
    """Arrivals before the time `rate`. Given one that comes later but for a chance below 1e-20, they are uniform."""
    rate = rate.detach().double()
    late = (rate + 10 * rate.sqrt() + 40).ceil()
    return binomial_draws(late - 1, rate / log_gamma_draws(late, shape, generator).exp(), shape, generator)


@op(at="dyngraph")
def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    """A Poisson count for each of the rates that the input holds, in its dtype."""
    valid = as_float_operand("poisson", input).isfinite() & (input >= 0)
    require(valid, RuntimeError, "poisson: a rate must be finite and not negative", lambda: input[~valid][0].item())
    return poisson_draws(input, input.shape, generator).to(input.dtype)
