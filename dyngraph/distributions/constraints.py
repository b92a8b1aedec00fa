"""The sets that parameters and samples must lie in."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from .._core import Tensor


class Constraint(NamedTuple):
    """`check` says which values are in the set. One value takes up the last `event_dim` dimensions."""

    description: str
    check: Callable[[Tensor], Tensor]
    event_dim: int = 0

    def __reduce__(self) -> Any:
        """This module's constants are pickled by name, since their checks are lambdas."""
        return next((name for name, value in globals().items() if value is self), (type(self), tuple(self)))


def _all(valid: Tensor, dims: int) -> Tensor:
    return valid.flatten(-dims).all(-1) if dims else valid


def _each(base: Constraint, dims: int, x: Tensor) -> Tensor:
    return _all(base.check(x), dims)


def _between(low: Tensor | float, below: Callable[[Tensor, Any], Tensor], high: Tensor | float, x: Tensor) -> Tensor:
    return (x >= low) & below(x, high)


def _whole(base: Constraint, x: Tensor) -> Tensor:
    return base.check(x) & (x == x.floor()) if x.is_floating_point() else base.check(x)


def independent(base_constraint: Constraint, reinterpreted_batch_ndims: int) -> Constraint:
    """Arrays of that many dimensions whose elements all satisfy the base constraint."""
    base, dims = base_constraint, reinterpreted_batch_ndims
    return Constraint(base.description, partial(_each, base, dims), base.event_dim + dims)


def interval(lower_bound: Tensor | float, upper_bound: Tensor | float) -> Constraint:
    """Numbers between the bounds, both included."""
    return Constraint("within the bounds", partial(_between, lower_bound, operator.le, upper_bound))


def half_open_interval(lower_bound: Tensor | float, upper_bound: Tensor | float) -> Constraint:
    """Numbers from the lower bound up to, but without, the upper one."""
    return Constraint(
        f"at least {lower_bound} and below {upper_bound}", partial(_between, lower_bound, operator.lt, upper_bound)
    )


def greater_than(lower_bound: Tensor | float) -> Constraint:
    """Numbers above the bound."""
    return Constraint("above the bound", partial(operator.lt, lower_bound))


def greater_than_eq(lower_bound: Tensor | float) -> Constraint:
    """Numbers from the bound up."""
    return Constraint("at least the bound", partial(operator.le, lower_bound))


def less_than(upper_bound: Tensor | float) -> Constraint:
    """Numbers below the bound."""
    return Constraint("below the bound", partial(operator.gt, upper_bound))


def integer_interval(lower_bound: int, upper_bound: int) -> Constraint:
    """Whole numbers between the bounds, both included."""
    description = f"a whole number from {lower_bound} to {upper_bound}"
    return Constraint(description, partial(_whole, interval(lower_bound, upper_bound)))


real = Constraint("a number", lambda x: x == x)
positive = Constraint("positive", lambda x: x > 0)
nonnegative = Constraint("at least 0", lambda x: x >= 0)
boolean = Constraint("0 or 1", lambda x: (x == 0) | (x == 1))
nonnegative_integer = Constraint("a whole number of at least 0", lambda x: (x >= 0) & (x % 1 == 0))
positive_integer = Constraint("a whole number of at least 1", lambda x: (x >= 1) & (x % 1 == 0))
one_hot = Constraint("a single 1 among zeros", lambda x: boolean.check(x).all(-1) & (x.sum(-1) == 1), 1)
unit_interval = interval(0, 1)._replace(description="between 0 and 1")
real_vector = independent(real, 1)
simplex = Constraint(
    "at least 0 and add up to 1",
    lambda x: (x >= 0).all(-1) & ((x.sum(-1) - 1).abs() < (1e-2 if x.element_size() == 2 else 1e-5)),
    1,
)
symmetric = Constraint("symmetric", lambda x: _all(x.isclose(x.mT, atol=1e-6), 2), 2)
lower_cholesky = Constraint(
    "lower triangular with a positive diagonal",
    lambda x: _all(x == x.tril(), 2) & (x.diagonal(0, -2, -1) > 0).all(-1),
    2,
)
