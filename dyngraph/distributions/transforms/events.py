"""Transforms of whole vectors and matrices."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ..._core import FLOAT_FORMATS, Size, Tensor, arange, eye
from ...linalg import cholesky
from ...nn.functional import logsigmoid, pad
from .. import constraints
from ..utils import triangle_size, tril_matrix_to_vec, vec_to_tril_matrix
from .base import Transform, _batch_of, _Plain
from .pointwise import _log_tanh_slope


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
