"""Exponential families, whose entropy and divergence follow from one function."""

from collections.abc import Sequence
from typing import Any

from .._core import Tensor, variable, without_history
from ..autograd import enable_grad, grad
from .distribution import Distribution
from .utils import _sum_rightmost


class ExponentialFamily(Distribution):
    """Densities `exp(<t(x), theta> - F(theta) + k(x))`.

    A subclass gives theta as `_natural_params`, F as `_log_normalizer` and, for `entropy`, the mean of k as
    `_mean_carrier_measure`.
    """

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        raise self._lacks("_natural_params")

    def _log_normalizer(self, *args: Any, **kwargs: Any) -> Tensor:
        raise self._lacks("_log_normalizer")

    @property
    def _mean_carrier_measure(self) -> Tensor | float:
        raise self._lacks("_mean_carrier_measure")

    def _tangent(self, at: Sequence[Tensor | float]) -> Tensor:
        """The plane that touches F at this distribution's natural parameters, evaluated at others."""
        theta = self._natural_params
        tracked = any(each.requires_grad for each in theta)
        with enable_grad():
            # Stand-ins, since one parameter may have been computed from another.
            free = list(map(variable, theta))
            height = self._log_normalizer(*free)
            slopes = grad(height.sum(), free, create_graph=tracked)
        total = height if tracked else without_history(height)
        for own, other, slope in zip(theta, at, slopes, strict=True):
            total = total + _sum_rightmost((other - own) * slope, max(slope.ndim - height.ndim, 0))
        return total

    def entropy(self) -> Tensor:
        return self._tangent([0.0] * len(self._natural_params)) - self._mean_carrier_measure
