"""Parameters: broadcasting them, deriving one from another, and keeping them off the ends of their range."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from .._core import (
    FLOAT_FORMATS,
    NUMBER_TYPES,
    DeviceLike,
    DTypeLike,
    Tensor,
    broadcast_shapes,
    full,
    get_default_dtype,
    is_tracked,
    promote_types,
    result_type,
    where,
)
from ..autograd import enable_grad
from ..random import rand, randn

T = TypeVar("T")


class lazy_property(Generic[T]):
    """Computed once, and with its gradient even if `sample` is the first to ask."""

    def __init__(self, wrapped: Callable[[Any], T]) -> None:
        self.wrapped, self.__doc__ = wrapped, wrapped.__doc__
        self.__name__ = wrapped.__name__

    def __set_name__(self, owner: type, name: str) -> None:
        self.__name__ = name

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        with enable_grad():
            value = vars(instance)[self.__name__] = self.wrapped(instance)
        return value


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Tensors of one shape. Numbers take their dtype and device from the tensors, but no fraction is cut off."""
    return _broadcast(values, floating=False)


def as_parameters(*values: Tensor | float) -> tuple[Tensor, ...]:
    """As `broadcast_all`, with integers as floating-point numbers."""
    return _broadcast(values, floating=True)


def require_real(what: str, value: object) -> None:
    """No density here is one of complex numbers, and a cast would drop their imaginary parts."""
    if value.is_complex() if isinstance(value, Tensor) else isinstance(value, complex | np.complexfloating):
        raise ValueError(f"{what} must be real, got {getattr(value, 'dtype', value)}; view_as_real gives the two parts")


def _broadcast(values: Sequence[Tensor | float], floating: bool) -> tuple[Tensor, ...]:
    # The usual case, in which nothing is to be cast or refused.
    shapes = [value.shape for value in values if isinstance(value, Tensor) and value.is_floating_point()]
    if len(shapes) == len(values):
        shape = broadcast_shapes(*shapes)
        return tuple([each if own == shape else each.expand(shape) for each, own in zip(values, shapes, strict=True)])  # type: ignore[union-attr, misc]
    for value in values:
        if not isinstance(value, (Tensor, *NUMBER_TYPES)):
            raise ValueError(f"a distribution's parameters must be tensors or numbers, got {type(value).__name__}")
        require_real("a distribution's parameters", value)
    given = [value for value in values if isinstance(value, Tensor)]
    dtype = next((each.dtype for each in given if each.is_floating_point()), get_default_dtype())
    device = given[0].device if given else None
    shape = broadcast_shapes(*(each.shape for each in given))

    def converted(value: Tensor | float) -> Tensor:
        if not isinstance(value, Tensor):
            if given and not floating and isinstance(value, int):
                return given[0].new_full(shape, value)
            value = full((), float(value), dtype=dtype, device=device)
        value = value.to(dtype) if floating and not value.is_floating_point() else value
        return value if value.shape == shape else value.expand(shape)

    return tuple(map(converted, values))


def unexpanded(parameter: Tensor) -> Tensor:
    """Without the copies that broadcasting made, so that a costly function of it alone is computed once."""
    if 0 not in parameter.stride() or is_tracked(parameter):
        return parameter
    return parameter[tuple([slice(None if step else 1) for step in parameter.stride()])]


def clamp_probs(probs: Tensor) -> Tensor:
    """Probabilities a rounding error away from 0 and 1, so that their logarithms are finite."""
    gap = FLOAT_FORMATS[probs.dtype].eps
    return probs.clamp(gap, 1 - gap)


def weighted(weights: Tensor, logarithms: Tensor) -> Tensor:
    """The product, in which zero times infinity is zero."""
    return weights * where((weights == 0) & logarithms.isinf(), 0.0, logarithms)


def narrowed(wide: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """A float64 result, in the dtype that arithmetic on these two gives."""
    return wide.to(first.dtype if first.dtype is second.dtype else result_type(first, second))


def finite_logs(logs: Tensor, like: Tensor) -> Tensor:
    """As in `clamp_probs`, a probability of 0 counts as a rounding error of that tensor. But the others are exact."""
    return logs.masked_fill(logs == -math.inf, math.log(FLOAT_FORMATS[like.dtype].eps))


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    return value.flatten(-dim).sum(-1) if dim else value


def enumerated(values: Tensor, batch_shape: Sequence[int], expand: bool) -> Tensor:
    """A vector of possible values, shaped as `enumerate_support` gives them."""
    column = values.view(-1, *[1] * len(batch_shape))
    return column.expand(-1, *batch_shape) if expand else column


def the_one_given(op: str, **choices: Any) -> tuple[str, Any]:
    given = [name for name, value in choices.items() if value is not None]
    if len(given) != 1:
        raise ValueError(f"{op}: expected exactly one of {', '.join(choices)}; got {' and '.join(given) or 'none'}")
    return given[0], choices[given[0]]


def open_uniform(shape: Sequence[int], like: Tensor) -> Tensor:
    """Uniform draws strictly between 0 and 1, on that tensor's device and in at least its precision and float32."""
    dtype = promote_types(like.dtype, "float32")
    return clamp_probs(rand(shape, dtype=dtype, device=like.device))


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """The sigmoid of log-odds, or the softmax along the last dimension."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """Finite log-odds, or finite logarithms."""
    probs = clamp_probs(probs)
    return probs.log() - (-probs).log1p() if is_binary else probs.log()


def _standard_normal(shape: Sequence[int], dtype: DTypeLike, device: DeviceLike) -> Tensor:
    """Programs that write a distribution of their own import this name."""
    return randn(shape, dtype=dtype, device=device)


def _triangle_places(size: int, diag: int, like: Tensor) -> Tensor:
    """In a flattened matrix. `tril_indices` would make a GPU wait."""
    count = sum(min(max(row + diag + 1, 0), size) for row in range(size))
    return like.new_ones((size, size), dtype="int32").triu(diag + 1).flatten().argsort(stable=True)[:count]


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """The elements on and below that diagonal, row by row."""
    size = mat.size(-1)
    if mat.shape[-2:] != (size, size) or not -size <= diag < size:
        raise ValueError(f"tril_matrix_to_vec: expected square matrices with a diagonal {diag}, got {tuple(mat.shape)}")
    return mat.flatten(-2).index_select(-1, _triangle_places(size, diag, mat))


def triangle_size(count: int, diag: int) -> int:
    """The size of the matrix that has so many elements on and below that diagonal."""
    discriminant = (2 * diag + 1) ** 2 + 8 * count + 4 * abs(diag) * (diag + 1)
    root = math.isqrt(discriminant)
    if root * root != discriminant:
        raise ValueError(f"{count} elements do not fill the triangle of a square matrix up to diagonal {diag}")
    return (root - 2 * diag - 1) // 2


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """The inverse of `tril_matrix_to_vec`, with zeros above."""
    size = triangle_size(vec.size(-1), diag)
    flat = vec.new_zeros((*vec.shape[:-1], size * size))
    return flat.index_copy(-1, _triangle_places(size, diag, vec), vec).unflatten(-1, (size, size))
