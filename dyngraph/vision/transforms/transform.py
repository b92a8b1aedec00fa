"""The base class of transforms, and their random numbers."""

import inspect
from collections.abc import Sequence
from numbers import Number
from typing import Any

from ...nn import Module
from ...random import rand


class Transform(Module):
    """A layer without parameters, whose settings are attributes."""

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        vars(self).update(settings)

    def extra_repr(self) -> str:
        names = inspect.signature(type(self).__init__).parameters
        return ", ".join(f"{name}={vars(self)[name]}" for name in names if name in vars(self))


def uniform(low: float = 0.0, high: float = 1.0) -> float:
    return low + (high - low) * float(rand((), dtype="float64", device="cpu"))


def below(count: int) -> int:
    """One of 0 to `count - 1`."""
    return int(uniform() * count)


def as_probability(op: str, p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"{op}: p must lie in [0, 1], got {p}")
    return p


def as_range(op: str, name: str, value: Any, middle: float = 0) -> tuple[float, float]:
    """The two ends, given as such or as their distance from the middle."""
    ends: Sequence[Any] = (middle - value, middle + value) if isinstance(value, Number) else value  # type: ignore[operator]
    if len(ends) != 2 or not ends[0] <= ends[1]:
        raise ValueError(f"{op}: {name} must be a range (low, high) or a distance that is not negative, got {value}")
    return float(ends[0]), float(ends[1])
