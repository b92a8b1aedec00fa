"""Transforms that are made of others."""

import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..._core import Size, Tensor, cat, stack
from .. import constraints
from ..utils import _sum_rightmost
from .base import Transform, _batch_of


def _cached(parts: Iterable[Transform], cache_size: int) -> list[Transform]:
    found = list(parts)
    if not all(isinstance(each, Transform) for each in found):
        raise AssertionError(f"expected transforms, got {found}")
    return [each.with_cache(cache_size) for each in found] if cache_size else found


class ComposeTransform(Transform):
    """Several transforms in turn."""

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = _cached(parts, cache_size) if cache_size else parts

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self if cache_size == self._cache_size else ComposeTransform(self.parts, cache_size)

    def _event_dims(self) -> tuple[int, int]:
        """Of an argument and of a result. An event must be large enough for every part."""
        dims, grown = 0, 0
        for part in self.parts:
            dims = max(dims, part.domain.event_dim - grown)
            grown += part.codomain.event_dim - part.domain.event_dim
        return dims, dims + grown

    @constraints.dependent_property(is_discrete=False)
    def domain(self) -> constraints.Constraint:
        first = self.parts[0].domain if self.parts else constraints.real
        return constraints._with_event_dim(first, self._event_dims()[0])

    @constraints.dependent_property(is_discrete=False)
    def codomain(self) -> constraints.Constraint:
        last = self.parts[-1].codomain if self.parts else constraints.real
        return constraints._with_event_dim(last, self._event_dims()[1])

    bijective = property(lambda self: all(part.bijective for part in self.parts))
    sign: Any = property(lambda self: math.prod(part.sign for part in self.parts))

    def _inverted(self) -> Transform:
        inverse = ComposeTransform([part.inv for part in reversed(self.parts)])
        inverse._inv = weakref.ref(self)
        return inverse

    def _call(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        for part in reversed(self.parts):
            y = part.inv(y)
        return y

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        dims, _ = self._event_dims()
        total = x.new_zeros(x.shape[: x.ndim - dims])
        for place, part in enumerate(self.parts, 1):
            result = y if place == len(self.parts) else part(x)
            total = total + part._log_stretch(x, result, dims)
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

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.parts))})"


identity_transform = ComposeTransform([])


class IndependentTransform(Transform):
    """The same function, with that many more dimensions counted as one event."""

    def __init__(self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.base_transform,) = _cached([base_transform], cache_size)
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self if cache_size == self._cache_size else IndependentTransform(*self._settings(), cache_size)

    @constraints.dependent_property(is_discrete=False)
    def domain(self) -> constraints.Constraint:
        return constraints.independent(self.base_transform.domain, self.reinterpreted_batch_ndims)

    @constraints.dependent_property(is_discrete=False)
    def codomain(self) -> constraints.Constraint:
        return constraints.independent(self.base_transform.codomain, self.reinterpreted_batch_ndims)

    bijective = property(lambda self: self.base_transform.bijective)
    sign: Any = property(lambda self: self.base_transform.sign)

    def _call(self, x: Tensor) -> Tensor:
        _batch_of(self, x.shape, self.domain.event_dim)
        return self.base_transform(x)

    def _inverse(self, y: Tensor) -> Tensor:
        _batch_of(self, y.shape, self.codomain.event_dim)
        return self.base_transform.inv(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.base_transform._log_stretch(x, y, self.domain.event_dim)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return self.base_transform.inverse_shape(shape)

    def _settings(self) -> tuple[Transform, int]:
        return self.base_transform, self.reinterpreted_batch_ndims

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_transform}, {self.reinterpreted_batch_ndims})"


class _Piecewise(Transform):
    """A transform for each piece along `dim`. A subclass says how to cut the pieces and how to join them."""

    _cut: Callable[..., Sequence[Tensor]]
    _join: Callable[..., Tensor]

    def __init__(self, tseq: Iterable[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.transforms, self.dim = _cached(tseq, cache_size), dim

    bijective = property(lambda self: all(each.bijective for each in self.transforms))

    def _call(self, x: Tensor) -> Tensor:
        return self._join([each(piece) for each, piece in zip(self.transforms, self._cut(x), strict=True)], self.dim)

    def _inverse(self, y: Tensor) -> Tensor:
        pieces = zip(self.transforms, self._cut(y), strict=True)
        return self._join([each.inv(piece) for each, piece in pieces], self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        dims = max(each.domain.event_dim for each in self.transforms)
        pieces = zip(self.transforms, self._cut(x), self._cut(y), strict=True)
        logs = [each._log_stretch(argument, result, dims) for each, argument, result in pieces]
        dim = self.dim % x.ndim
        return self._join(logs, dim) if dim < x.ndim - dims else stack(logs).sum(0)

    def _log_stretch(self, x: Tensor, y: Tensor, dims: int) -> Tensor:
        # As in PyTorch, the Jacobian may keep a dimension that `event_dim` counts.
        logs = self.log_abs_det_jacobian(x, y)
        return _sum_rightmost(logs, logs.ndim - (x.ndim - dims))


class CatTransform(_Piecewise):
    """A transform for each stretch of a dimension. The stretches have these `lengths`, or else 1."""

    _join = staticmethod(cat)

    def __init__(
        self, tseq: Iterable[Transform], dim: int = 0, lengths: Iterable[int] | None = None, cache_size: int = 0
    ) -> None:
        super().__init__(tseq, dim, cache_size)
        self.lengths = constraints._lengths(lengths, len(self.transforms))

    length = property(lambda self: sum(self.lengths))

    @constraints.dependent_property
    def domain(self) -> constraints.Constraint:
        return constraints.cat([each.domain for each in self.transforms], self.dim, self.lengths)

    @constraints.dependent_property
    def codomain(self) -> constraints.Constraint:
        return constraints.cat([each.codomain for each in self.transforms], self.dim, self.lengths)

    def _cut(self, x: Tensor) -> Sequence[Tensor]:
        if not -x.ndim <= self.dim < x.ndim or x.size(self.dim) != self.length:
            raise AssertionError(f"CatTransform: dimension {self.dim} of {tuple(x.shape)} must have size {self.length}")
        return x.split(self.lengths, self.dim)


class StackTransform(_Piecewise):
    """A transform for each slice along a dimension."""

    _join = staticmethod(stack)

    @constraints.dependent_property
    def domain(self) -> constraints.Constraint:
        return constraints.stack([each.domain for each in self.transforms], self.dim)

    @constraints.dependent_property
    def codomain(self) -> constraints.Constraint:
        return constraints.stack([each.codomain for each in self.transforms], self.dim)

    def _cut(self, x: Tensor) -> Sequence[Tensor]:
        return constraints._slices(x, self.dim, len(self.transforms))
