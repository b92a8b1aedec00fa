"""The uniform distribution."""

import math
from collections.abc import Sequence

from .._core import Tensor, where
from ..random import rand
from . import constraints
from .distribution import Distribution
from .utils import as_parameters


class Uniform(Distribution):
    """Equal density on [low, high)."""

    has_rsample = True

    def __init__(self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None) -> None:
        self.low, self.high = as_parameters(low, high)
        super().__init__(self.low.shape, (), validate_args)

    @property
    def arg_constraints(self) -> dict[str, constraints.Constraint]:  # type: ignore[override]
        return {"low": constraints.less_than(self.high), "high": constraints.greater_than(self.low)}

    def _require(self, name: str, value: Tensor, constraint: constraints.Constraint) -> None:
        """Both parameters have the same condition."""
        if name == "low":
            super()._require("high - low", self._width, constraints.positive)
        elif name != "high":
            super()._require(name, value, constraint)

    @property
    def _width(self) -> Tensor:
        return self.high - self.low

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor:
        return self.low * math.nan

    @property
    def variance(self) -> Tensor:
        return self._width.square() / 12

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = self.icdf(rand(self._extended_shape(sample_shape), dtype=self.low.dtype, device=self.low.device))
        # Rounding can reach the upper bound, where there is no density.
        return where(draws >= self.high, self.low, draws)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return where((value >= self.low) & (value < self.high), -self._width.log(), -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return ((value - self.low) / self._width).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + value * self._width

    def entropy(self) -> Tensor:
        return self._width.log()
