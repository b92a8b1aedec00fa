"""Transforms of each element by itself."""

import math
from collections.abc import Sequence
from typing import Any

from ..._core import FLOAT_FORMATS, Size, Tensor, broadcast_shapes
from ...nn.functional import logsigmoid
from .. import constraints
from ..distribution import Distribution
from ..utils import _sum_rightmost, as_parameters
from .base import Transform, _Plain


class _Pointwise(Transform):
    bijective = True
    domain: Any = constraints.real
    sign: Any = 1

    def _settings(self) -> tuple[Any, ...]:
        return ()

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return broadcast_shapes(shape, *(each.shape for each in self._settings() if isinstance(each, Tensor)))

    inverse_shape = forward_shape


class AffineTransform(_Pointwise):
    """`loc + scale * x`, on events of `event_dim` dimensions."""

    codomain: Any = constraints.real

    def __init__(self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self.domain = self.codomain = constraints._with_event_dim(constraints.real, event_dim)

    sign = property(lambda self: self.scale.sign() if isinstance(self.scale, Tensor) else math.copysign(1, self.scale))

    def _settings(self) -> tuple[Any, ...]:
        return self.loc, self.scale, self.event_dim

    def _call(self, x: Tensor) -> Tensor:
        return x * self.scale + self.loc

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost((x.new_zeros(x.shape) + self.scale).abs().log(), self.event_dim)


class PowerTransform(_Pointwise):
    """`x ** exponent`, for positive x."""

    domain = codomain = constraints.positive

    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = as_parameters(exponent)

    sign = property(lambda self: self.exponent.sign())

    def _settings(self) -> tuple[Any, ...]:
        return (self.exponent,)

    def _call(self, x: Tensor) -> Tensor:
        return x.pow(self.exponent)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.pow(1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self.exponent * y / x).abs().log()


class ExpTransform(_Pointwise):
    """`exp(x)`."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


class SigmoidTransform(_Pointwise):
    """`sigmoid(x)`, kept off 0 and 1."""

    codomain = constraints.unit_interval

    @staticmethod
    def _inside(y: Tensor) -> Tensor:
        limits = FLOAT_FORMATS[y.dtype]
        return y.clamp(limits.smallest_normal, 1 - limits.eps)

    def _call(self, x: Tensor) -> Tensor:
        return self._inside(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        return self._inside(y).logit()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return logsigmoid(x) + logsigmoid(-x)


class SoftplusTransform(_Pointwise):
    """`log(1 + exp(x))`."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return -logsigmoid(-x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return logsigmoid(x)


def _log_tanh_slope(x: Tensor) -> Tensor:
    return math.log(4) + logsigmoid(2 * x) + logsigmoid(-2 * x)


class TanhTransform(_Pointwise):
    """`tanh(x)`. It rounds to 1 for large x, so `log_prob` of a draw wants `cache_size=1`."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _log_tanh_slope(x)


class AbsTransform(_Plain):
    """`abs(x)`."""

    domain, codomain = constraints.real, constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class CumulativeDistributionTransform(Transform):
    """`distribution.cdf(x)`, from which copulas are made."""

    bijective = True
    domain = property(lambda self: self.distribution.support)
    codomain = constraints.unit_interval
    sign: Any = 1

    def __init__(self, distribution: Distribution, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution = distribution

    def _call(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.distribution.icdf(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.distribution.log_prob(x)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return broadcast_shapes(shape, self.distribution.batch_shape)

    inverse_shape = forward_shape
