"""Filling a tensor from a distribution, and the in-place methods that do so. Each fill is exactly one draw."""

import math

from .._core import (
    Tensor,
    as_dtype,
    draw_each,
    draw_floats,
    draw_integers,
    integer_range,
    make_filled,
    op,
    view_as_real,
)
from .generators import Generator, stream_for
from .parameters import (
    FLOAT64,
    ParameterError,
    check_integers_fit,
    integer,
    largest_float,
    mean_and_std,
    real,
    truncation,
    uniform_bounds,
    working_dtype,
)

_FLOAT16 = as_dtype("float16")


def fill_uniform(op: str, target: Tensor, low: float, high: float, generator: Generator | None) -> Tensor:
    if target.is_complex():
        fill_uniform(op, view_as_real(target), low, high, generator)
        return target
    bounds = uniform_bounds(op, low, high, target.dtype)
    return draw_floats(op, target, "uniform", stream_for(op, target, generator), *bounds)


def fill_normal(op: str, target: Tensor, mean: float, std: float, generator: Generator | None) -> Tensor:
    if target.is_complex():
        # The parts share the variance. As in PyTorch, each has the mean.
        mean, std = mean_and_std(op, mean, std)
        fill_normal(op, view_as_real(target), mean, std / math.sqrt(2), generator)
        return target
    mean, std = mean_and_std(op, mean, std, target.dtype)
    return draw_floats(op, target, "normal", stream_for(op, target, generator), mean, std)


def fill_truncated_normal(
    op: str, target: Tensor, mean: float, std: float, a: float, b: float, generator: Generator | None
) -> Tensor:
    mean, std = mean_and_std(op, mean, std, target.dtype)
    a, b = real(op, "a", a), real(op, "b", b)
    least, greatest = truncation(op, mean, std, a, b, target.dtype)
    if std == 0 or a == b:
        only = min(max(mean, least), greatest)
        return fill_uniform(op, target, only, only, generator)
    draw_floats(op, target, "truncated_normal", stream_for(op, target, generator), mean, std, a, b)
    # Rounding can cross a bound that the dtype does not hold.
    return target if (least, greatest) == (a, b) else target.clamp_(least, greatest)


def fill_integers(op: str, target: Tensor, low: int, high: int, generator: Generator | None) -> Tensor:
    low, high = integer(op, "low", low), integer(op, "high", high)
    if low >= high:
        raise ParameterError(f"{op}: expected low < high, got {low} and {high}")
    check_integers_fit(op, low, high, target.dtype)
    return draw_integers(op, target, stream_for(op, target, generator), low, high)


def fill_bernoulli(op: str, target: Tensor, p: Tensor | float, generator: Generator | None) -> Tensor:
    if isinstance(p, Tensor):
        largest_float(op, p.dtype)
        if not _broadcasts(p, target):
            raise RuntimeError(f"{op}: p of shape {tuple(p.shape)} does not broadcast to {tuple(target.shape)}")
        return target.copy_(bernoulli_draws(op, p.to(target.device).expand(target.shape), generator))
    if not 0 <= (p := real(op, "p", p)) <= 1:
        raise ParameterError(f"{op}: the probability must be between 0 and 1, got {p}")
    # In float32, every probability would be rounded up to a multiple of 2**-24.
    return target.copy_(unit_draws(op, "uniform", target.shape, target, generator) < p)


def bernoulli_draws(op: str, p: Tensor, generator: Generator | None) -> Tensor:
    rule = f"{op}: probabilities must be between 0 and 1"
    return draw_each(op, "bernoulli", p, None, stream_for(op, p, generator), ParameterError, rule)


def _broadcasts(source: Tensor, target: Tensor) -> bool:
    sizes = zip(reversed(source.shape), reversed(target.shape), strict=False)
    return source.ndim <= target.ndim and all(size in (1, wanted) for size, wanted in sizes)


def unit_draws(op: str, distribution: str, shape: tuple[int, ...], near: Tensor, generator: Generator | None) -> Tensor:
    """Standard uniform, normal or exponential draws in float64, on the device of `near`."""
    values = make_filled(op, shape, None, FLOAT64, near.device, False)
    parameters = (1.0,) if distribution == "exponential" else (0.0, 1.0)
    return draw_floats(op, values, distribution, stream_for(op, near, generator), *parameters)


@op(at="Tensor", complex=True)
def uniform_(self: Tensor, from_: float = 0.0, to: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill the tensor uniformly from [from_, to)."""
    return fill_uniform("uniform_", self, from_, to, generator)


@op(at="Tensor", complex=True)
def normal_(self: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill the tensor from a normal distribution."""
    return fill_normal("normal_", self, mean, std, generator)


@op(at="Tensor")
def exponential_(self: Tensor, lambd: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill the tensor from the exponential distribution with rate `lambd`, whose mean is 1 / lambd."""
    op, dtype = "exponential_", self.dtype
    rate, largest = real(op, "lambd", lambd), largest_float(op, dtype)
    if not (1 / largest <= rate and (rate <= largest or rate <= largest_float(op, working_dtype(dtype)))):
        raise ParameterError(f"{op}: lambd must be positive, and neither it nor 1 / lambd overflow, got {rate}")
    draw_floats(op, self, "exponential", stream_for(op, self, generator), rate)
    # float16 would round one draw in 2**25 to zero, whose logarithm callers take.
    return self.clamp_min_(2.0**-24) if dtype is _FLOAT16 else self


@op(at="Tensor")
def log_normal_(self: Tensor, mean: float = 1.0, std: float = 2.0, *, generator: Generator | None = None) -> Tensor:
    """Fill the tensor with the exponentials of normal draws of that mean and standard deviation."""
    mean, std = mean_and_std("log_normal_", mean, std, self.dtype)
    return draw_floats("log_normal_", self, "log_normal", stream_for("log_normal_", self, generator), mean, std)


@op(at="Tensor")
def cauchy_(self: Tensor, median: float = 0.0, sigma: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill the tensor from a Cauchy distribution, half of which lies within `sigma` of the median."""
    op = "cauchy_"
    largest, median, sigma = largest_float(op, self.dtype), real(op, "median", median), real(op, "sigma", sigma)
    if not (math.isfinite(median) and 0 < sigma < math.inf):
        raise ParameterError(f"{op}: expected a finite median and sigma > 0, got {median} and {sigma}")
    return draw_floats(op, self, "cauchy", stream_for(op, self, generator), median, sigma, largest)


@op(at="Tensor")
def geometric_(self: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
    """Fill the tensor with the number of trials up to the first success, if each succeeds with probability `p`."""
    if not 0 < real("geometric_", "p", p) < 1:
        raise ParameterError(f"geometric_: p must lie strictly between 0 and 1, got {p}")
    waits = unit_draws("geometric_", "exponential", self.shape, self, generator) / -math.log1p(-p)
    return self.copy_(waits.floor() + 1)


@op(at="Tensor")
def random_(self: Tensor, *bounds: int | None, to: int | None = None, generator: Generator | None = None) -> Tensor:
    """Fill the tensor with integers: `random_(to)` from [0, to), and `random_(from_, to)` from [from_, to).

    Without `to`, or with None for it, they go up to the last of the integers that the dtype holds exactly.
    """
    if to is not None:
        bounds = (*bounds, to)
    if len(bounds) > 2:
        raise TypeError(f"random_: expected at most two bounds, got {bounds}")
    low, high = bounds if len(bounds) == 2 else (0, bounds[0] if bounds else None)
    high = integer_range(self.dtype)[1] if high is None else high
    return fill_integers("random_", self, integer("random_", "low", low), high, generator)


@op(at="Tensor")
def bernoulli_(self: Tensor, p: Tensor | float = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Set each element to 1 with probability `p`, a number or a tensor that broadcasts, and to 0 otherwise."""
    return fill_bernoulli("bernoulli_", self, p, generator)
