"""Elementary functions whose plain formulas lose their digits, or their gradient, near zero."""

import math
from collections.abc import Callable, Sequence

from .._core import Tensor, where


def patched(formula: Callable[[Tensor], Tensor], taylor: Sequence[float], x: Tensor) -> Tensor:
    """The formula, and near zero its Taylor series. Each sees only arguments at which its gradient is finite."""
    near = x.abs() < 0.02
    small, total = where(near, x, 0.0), x.new_zeros(())
    for coefficient in reversed(taylor):
        total = total * small + coefficient
    return where(near, total, formula(where(near, 1.0, x)))


def expm1_ratio(x: Tensor) -> Tensor:
    """(exp(x) - 1) / x."""
    return patched(lambda x: x.expm1() / x, [1 / math.factorial(n) for n in range(1, 9)], x)


def log1p_ratio(x: Tensor) -> Tensor:
    """log(1 + x) / x."""
    return patched(lambda x: x.log1p() / x, [(-1) ** n / (n + 1) for n in range(9)], x)


def log1m_exp(x: Tensor) -> Tensor:
    """log(1 - exp(x)), for x up to 0."""
    near = x > -math.log(2)
    return where(near, (-where(near, x, -1.0).expm1()).log(), (-where(near, -1.0, x).exp()).log1p())
