"""Functions that know their inverse and how they stretch volume."""

import copy
import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .._core import FLOAT_FORMATS, Size, Tensor, arange, broadcast_shapes, cat, eye, stack
from .._diagnostics.watchers import name_methods
from ..linalg import cholesky
from ..nn.functional import logsigmoid, pad
from . import constraints
from .distribution import Distribution
from .utils import _sum_rightmost, as_parameters, lazy_property, triangle_size, tril_matrix_to_vec, vec_to_tril_matrix

__all__ = [
    "AbsTransform", "AffineTransform", "CatTransform", "ComposeTransform", "CorrCholeskyTransform",
    "CumulativeDistributionTransform", "ExpTransform", "IndependentTransform", "LowerCholeskyTransform",
    "PositiveDefiniteTransform", "PowerTransform", "ReshapeTransform", "SigmoidTransform", "SoftmaxTransform",
    "SoftplusTransform", "StackTransform", "StickBreakingTransform", "TanhTransform", "Transform", "identity_transform",
]  # fmt: skip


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


class _Plain(Transform):
    """Has no parameters, so all of a class are equal."""

    def _settings(self) -> tuple[Any, ...]:
        return ()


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


def _batch_of(transform: Transform, shape: Sequence[int], dims: int) -> Sequence[int]:
    if len(shape) < dims:
        raise ValueError(f"{type(transform).__name__}: expected at least {dims} dimensions, got shape {tuple(shape)}")
    return shape[: len(shape) - dims]


def _sums_before(x: Tensor) -> Tensor:
    return pad(x, (1, 0))[..., :-1].cumsum(-1)


def _sums_after(x: Tensor) -> Tensor:
    return _sums_before(x.flip(-1)).flip(-1)


class SoftmaxTransform(_Plain):
    """`softmax(x, -1)`. It is not one to one: `StickBreakingTransform` is."""

    domain, codomain = constraints.real_vector, constraints.simplex

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return Size((*_batch_of(self, shape, 1), shape[-1]))

    inverse_shape = forward_shape


class StickBreakingTransform(_Plain):
    """Each element breaks a share off what is left of 1, and the rest is the last share. Zeros give equal shares."""

    bijective = True
    domain, codomain = constraints.real_vector, constraints.simplex

    @staticmethod
    def _offsets(x: Tensor) -> Tensor:
        return arange(x.size(-1), 0, -1, dtype=x.dtype, device=x.device).log()

    def _call(self, x: Tensor) -> Tensor:
        odds = x - self._offsets(x)
        logs = pad(logsigmoid(odds), (0, 1)) + pad(logsigmoid(-odds).cumsum(-1), (1, 0))
        return logs.exp().clamp(min=FLOAT_FORMATS[x.dtype].smallest_normal)

    def _inverse(self, y: Tensor) -> Tensor:
        y = y.clamp(min=FLOAT_FORMATS[y.dtype].smallest_normal)
        odds = y[..., :-1].log() - _sums_after(y)[..., :-1].log()
        return odds + self._offsets(odds)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        odds = x - self._offsets(x)
        return (logsigmoid(odds) + logsigmoid(-odds).cumsum(-1)).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return Size((*_batch_of(self, shape, 1), shape[-1] + 1))

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return Size((*_batch_of(self, shape, 1), shape[-1] - 1))


class CorrCholeskyTransform(_Plain):
    """The Cholesky factor of a correlation matrix, whose partial correlations are `tanh(x)`, row by row."""

    bijective = True
    domain, codomain = constraints.real_vector, constraints.corr_cholesky

    @staticmethod
    def _log_lengths(x: Tensor) -> Tensor:
        """Of each row from each element on."""
        return _sums_before(vec_to_tril_matrix(_log_tanh_slope(x), -1)) / 2

    def _call(self, x: Tensor) -> Tensor:
        shares = vec_to_tril_matrix(x.tanh(), -1)
        lengths = self._log_lengths(x).exp().clamp(min=FLOAT_FORMATS[x.dtype].smallest_normal)
        return (shares + eye(shares.size(-1), dtype=x.dtype, device=x.device)) * lengths

    def _inverse(self, y: Tensor) -> Tensor:
        return (tril_matrix_to_vec(y, -1) / tril_matrix_to_vec(_sums_after(y.tril().square()), -1).sqrt()).asinh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (_log_tanh_slope(x) + tril_matrix_to_vec(self._log_lengths(x), -1)).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return Size((*_batch_of(self, shape, 1), *[triangle_size(shape[-1], -1)] * 2))

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        batch = _batch_of(self, shape, 2)
        if shape[-2] != shape[-1]:
            raise ValueError(f"CorrCholeskyTransform: expected square matrices, got shape {tuple(shape)}")
        return Size((*batch, math.comb(shape[-1], 2)))


def _lower(x: Tensor, on_diagonal: Callable[[Tensor], Tensor]) -> Tensor:
    return x.tril(-1) + on_diagonal(x.diagonal(0, -2, -1)).diag_embed()


class LowerCholeskyTransform(_Plain):
    """The lower triangle of x, with the exponential of its diagonal."""

    domain, codomain = constraints.independent(constraints.real, 2), constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return _lower(x, Tensor.exp)

    def _inverse(self, y: Tensor) -> Tensor:
        return _lower(y, Tensor.log)


class PositiveDefiniteTransform(_Plain):
    """`L @ L.mT`, where L is the result of `LowerCholeskyTransform`."""

    domain, codomain = constraints.independent(constraints.real, 2), constraints.positive_definite

    def _call(self, x: Tensor) -> Tensor:
        lower = _lower(x, Tensor.exp)
        return lower @ lower.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return _lower(cholesky(y), Tensor.log)


class ReshapeTransform(Transform):
    """Gives the last dimensions, which have `in_shape`, the shape `out_shape`."""

    bijective = True
    domain = constraints.dependent_property(lambda self: constraints.independent(constraints.real, len(self.in_shape)))
    codomain = constraints.dependent_property(
        lambda self: constraints.independent(constraints.real, len(self.out_shape))
    )

    def __init__(self, in_shape: Sequence[int], out_shape: Sequence[int], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        if math.prod(in_shape) != math.prod(out_shape):
            raise ValueError(f"ReshapeTransform: {tuple(in_shape)} and {tuple(out_shape)} differ in size")

    def _reshaped(self, shape: Sequence[int], old: Size, new: Size) -> Size:
        batch = _batch_of(self, shape, len(old))
        if tuple(shape[len(batch) :]) != old:
            raise ValueError(f"ReshapeTransform: expected a shape that ends in {tuple(old)}, got {tuple(shape)}")
        return Size((*batch, *new))

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return self._reshaped(shape, self.in_shape, self.out_shape)

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return self._reshaped(shape, self.out_shape, self.in_shape)

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape((*_batch_of(self, x.shape, len(self.in_shape)), *self.out_shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape((*_batch_of(self, y.shape, len(self.out_shape)), *self.in_shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(_batch_of(self, x.shape, len(self.in_shape)))

    def _settings(self) -> tuple[Any, ...]:
        return self.in_shape, self.out_shape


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
