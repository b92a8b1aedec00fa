"""Invertible functions that know how they stretch volume, for `TransformedDistribution`."""

import math
from collections.abc import Sequence
from typing import Any

from .._core import FLOAT_FORMATS, Size, Tensor, broadcast_shapes
from .._diagnostics.watchers import name_methods
from ..nn.functional import logsigmoid
from . import constraints
from .utils import broadcast_all, sum_last

__all__ = [
    "AffineTransform", "ComposeTransform", "ExpTransform", "PowerTransform", "SigmoidTransform", "SoftplusTransform",
    "TanhTransform", "Transform", "identity_transform",
]  # fmt: skip


class Transform:
    """A subclass gives `_call`, `_inverse`, `log_abs_det_jacobian`, `domain`, `codomain` and, for `cdf`, `sign`.

    With `cache_size=1` it remembers its last argument and result, so the inverse of that result is exact.
    """

    bijective = False
    domain: Any
    codomain: Any
    sign: Any

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        name_methods(cls)

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"{type(self).__name__}: cache_size must be 0 or 1, got {cache_size}")
        self._cache_size = cache_size
        self._last: tuple[Any, Any] = None, None

    @property
    def event_dim(self) -> int:
        """How many last dimensions one argument takes up."""
        return int(self.domain.event_dim)

    @property
    def inv(self) -> "Transform":
        """The inverse transform."""
        return _Inverse(self)

    def __call__(self, x: Tensor) -> Tensor:
        y: Tensor = self._last[1] if x is self._last[0] else self._call(x)
        if self._cache_size:
            self._last = x, y
        return y

    def _inv_call(self, y: Tensor) -> Tensor:
        x: Tensor = self._last[0] if y is self._last[1] else self._inverse(y)
        if self._cache_size:
            self._last = x, y
        return x

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no _call")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no _inverse")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """log |dy / dx| for each event, where y is the result for x."""
        raise NotImplementedError(f"{type(self).__name__} has no log_abs_det_jacobian")

    def forward_shape(self, shape: Sequence[int]) -> Size:
        """The result's shape for an argument's."""
        return Size(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        """The argument's shape for a result's."""
        return Size(shape)

    def _settings(self) -> tuple[Any, ...] | None:
        """What tells two of this class apart. With None, each equals only itself."""
        return None

    def __eq__(self, other: object) -> bool:
        if self is other or not isinstance(other, Transform) or type(self) is not type(other):
            return self is other
        own, others = self._settings(), other._settings()
        if own is None or others is None or len(own) != len(others):
            return False
        results = (a == b for a, b in zip(own, others, strict=True))
        return all(same.all() if isinstance(same, Tensor) else same for same in results)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _Inverse(Transform):
    def __init__(self, inner: Transform) -> None:
        super().__init__()
        self._inner, self.bijective = inner, inner.bijective

    domain = property(lambda self: self._inner.codomain)
    codomain = property(lambda self: self._inner.domain)
    sign = property(lambda self: self._inner.sign)

    @property
    def inv(self) -> Transform:
        return self._inner

    def _call(self, x: Tensor) -> Tensor:
        return self._inner._inv_call(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._inner(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._inner.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return self._inner.inverse_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return self._inner.forward_shape(shape)

    def _settings(self) -> tuple[Any, ...]:
        return (self._inner,)


class ComposeTransform(Transform):
    """Several transforms in turn."""

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = list(parts)
        self.bijective = all(part.bijective for part in self.parts)
        # An event must be large enough for every part.
        dims, grown = 0, 0
        for part in self.parts:
            dims = max(dims, part.domain.event_dim - grown)
            grown += part.codomain.event_dim - part.domain.event_dim
        first, last = (self.parts[0].domain, self.parts[-1].codomain) if self.parts else (constraints.real,) * 2
        self.domain = constraints.independent(first, dims - first.event_dim)
        self.codomain = constraints.independent(last, dims + grown - last.event_dim)

    sign = property(lambda self: math.prod(part.sign for part in self.parts))

    def _call(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        for part in reversed(self.parts):
            y = part.inv(y)
        return y

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        total, dims = x.new_zeros(x.shape[: x.ndim - self.event_dim]), self.event_dim
        for place, part in enumerate(self.parts, 1):
            result = y if place == len(self.parts) else part(x)
            total = total + sum_last(part.log_abs_det_jacobian(x, result), dims - part.domain.event_dim)
            x, dims = result, dims + part.codomain.event_dim - part.domain.event_dim
        return total

    def forward_shape(self, shape: Sequence[int]) -> Size:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return Size(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return Size(shape)

    def _settings(self) -> tuple[Any, ...]:
        return tuple(self.parts)


identity_transform = ComposeTransform([])


class _Pointwise(Transform):
    bijective = True
    domain = constraints.real
    sign: Any = 1

    def _settings(self) -> tuple[Any, ...]:
        return ()

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return broadcast_shapes(shape, *(each.shape for each in self._settings() if isinstance(each, Tensor)))

    inverse_shape = forward_shape


class AffineTransform(_Pointwise):
    """`loc + scale * x`, on events of `event_dim` dimensions."""

    def __init__(self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self.domain = self.codomain = constraints.independent(constraints.real, event_dim)

    sign = property(lambda self: self.scale.sign() if isinstance(self.scale, Tensor) else math.copysign(1, self.scale))

    def _settings(self) -> tuple[Any, ...]:
        return self.loc, self.scale, self.event_dim

    def _call(self, x: Tensor) -> Tensor:
        return x * self.scale + self.loc

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return sum_last((x.new_zeros(x.shape) + self.scale).abs().log(), self.event_dim)


class PowerTransform(_Pointwise):
    """`x ** exponent`, for positive x."""

    domain = codomain = constraints.positive

    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = broadcast_all(exponent)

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


class TanhTransform(_Pointwise):
    """`tanh(x)`. It rounds to 1 for large x, so `log_prob` of a draw wants `cache_size=1`."""

    codomain = constraints.interval(-1, 1)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return math.log(4) + logsigmoid(2 * x) + logsigmoid(-2 * x)
