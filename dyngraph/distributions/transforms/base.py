"""What every transform has: a cache, an inverse, shapes and equality."""

import copy
import weakref
from collections.abc import Sequence
from typing import Any

from ..._core import Size, Tensor
from ..._diagnostics.watchers import name_methods
from .. import constraints
from ..utils import _sum_rightmost, lazy_property


class Transform:
    """A subclass gives `_call`, `_inverse`, `log_abs_det_jacobian`, `domain`, `codomain` and, for `cdf`, `sign`.

    With `cache_size=1` it remembers its last argument and result, so the inverse of that result is exact.
    """

    bijective: Any = False
    domain: Any
    codomain: Any
    _cache_size = 0
    _cached_x_y: tuple[Any, Any] = None, None
    # A weak reference to the inverse, which refers to this transform.
    _inv: Any = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        name_methods(cls)

    def __init__(self, cache_size: int = 0) -> None:
        self._reset_cache(cache_size)
        super().__init__()

    def _reset_cache(self, cache_size: int) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"{type(self).__name__}: cache_size must be 0 or 1, got {cache_size}")
        self._cache_size, self._cached_x_y = cache_size, (None, None)

    def with_cache(self, cache_size: int = 1) -> "Transform":
        """The same function, with a cache of that size."""
        if cache_size == self._cache_size:
            return self
        twin = copy.copy(self)
        twin._reset_cache(cache_size)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {name: None if isinstance(value, weakref.ref) else value for name, value in vars(self).items()}

    @property
    def event_dim(self) -> int:
        """How many last dimensions one argument takes up, and one result."""
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError(f"{type(self).__name__} changes event_dim; use that of its domain or of its codomain")
        return int(self.domain.event_dim)

    @lazy_property
    def sign(self) -> Any:
        """1 where the function rises, and -1 where it falls."""
        raise NotImplementedError(f"{type(self).__name__} has no sign")

    @property
    def inv(self) -> "Transform":
        """The inverse transform."""
        inverse: Transform | None = self._inv and self._inv()
        if inverse is None:
            inverse = self._inverted()
            self._inv = weakref.ref(inverse)
        return inverse

    def _inverted(self) -> "Transform":
        return _InverseTransform(self)

    def __call__(self, x: Tensor) -> Tensor:
        last = self._cached_x_y
        y: Tensor = last[1] if x is last[0] else self._call(x)
        if self._cache_size:
            self._cached_x_y = x, y
        return y

    def _inv_call(self, y: Tensor) -> Tensor:
        last = self._cached_x_y
        x: Tensor = last[0] if y is last[1] else self._inverse(y)
        if self._cache_size:
            self._cached_x_y = x, y
        return x

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no _call")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no _inverse")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """log |dy / dx| for each event, where y is the result for x."""
        raise NotImplementedError(f"{type(self).__name__} has no log_abs_det_jacobian")

    def _log_stretch(self, x: Tensor, y: Tensor, dims: int) -> Tensor:
        """The same for events that take up `dims` dimensions of x."""
        return _sum_rightmost(self.log_abs_det_jacobian(x, y), dims - self.domain.event_dim)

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


class _InverseTransform(Transform):
    """What `inv` gives. It shares the cache of the transform that it inverts."""

    _inv: Transform

    def __init__(self, transform: Transform) -> None:
        super().__init__(transform._cache_size)
        self._inv = transform

    domain = constraints.dependent_property(lambda self: self._inv.codomain, is_discrete=False)
    codomain = constraints.dependent_property(lambda self: self._inv.domain, is_discrete=False)
    bijective = property(lambda self: self._inv.bijective)
    sign: Any = property(lambda self: self._inv.sign)

    @property
    def inv(self) -> Transform:
        return self._inv

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self._inv.with_cache(cache_size).inv

    def __call__(self, x: Tensor) -> Tensor:
        return self._inv._inv_call(x)

    def _inv_call(self, y: Tensor) -> Tensor:
        return self._inv(y)

    _call, _inverse = __call__, _inv_call

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._inv.log_abs_det_jacobian(y, x)

    def _log_stretch(self, x: Tensor, y: Tensor, dims: int) -> Tensor:
        return -self._inv._log_stretch(y, x, dims + self.codomain.event_dim - self.domain.event_dim)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return self._inv.inverse_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return self._inv.forward_shape(shape)

    def _settings(self) -> tuple[Any, ...]:
        return (self._inv,)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # 8471a21 stored this class as `_Inverse`, and the transform as `_inner`.
        vars(self).update({"_inv": state.get("_inner"), **state})

    def __repr__(self) -> str:
        return f"_InverseTransform({self._inv})"


_Inverse = _InverseTransform


class _Plain(Transform):
    """Has no parameters, so all of a class are equal."""

    def _settings(self) -> tuple[Any, ...]:
        return ()


def _batch_of(transform: Transform, shape: Sequence[int], dims: int) -> Sequence[int]:
    if len(shape) < dims:
        raise ValueError(f"{type(transform).__name__}: expected at least {dims} dimensions, got shape {tuple(shape)}")
    return shape[: len(shape) - dims]
