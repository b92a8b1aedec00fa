"""Parameters: broadcasting them, deriving one from another, and keeping them off the ends of their range."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from .._core import (
    FLOAT_FORMATS,
    NUMBER_TYPES,
    DeviceLike,
    DTypeLike,
    Tensor,
    broadcast_shapes,
    full,
    get_default_dtype,
    promote_types,
    result_type,
    where,
)
from ..autograd import enable_grad
from ..random import rand, randn

T = TypeVar("T")


class lazy_property(Generic[T]):
    """Computed once, and with its gradient even if `sample` is the first to ask."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        with enable_grad():
            value = vars(instance)[self.compute.__name__] = self.compute(instance)
        return value


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Floating-point tensors of one shape. Numbers take their dtype and device from the tensors."""
    for value in values:
        if not isinstance(value, (Tensor, *NUMBER_TYPES)):
            raise ValueError(f"a distribution's parameters must be tensors or numbers, got {type(value).__name__}")
    given = [value for value in values if isinstance(value, Tensor)]
    dtype = next((each.dtype for each in given if each.is_floating_point()), get_default_dtype())
    device = given[0].device if given else None
    shape = broadcast_shapes(*(each.shape for each in given))

    def converted(value: Tensor | float) -> Tensor:
        if not isinstance(value, Tensor):
            return full(shape, float(value), dtype=dtype, device=device)
        value = value if value.is_floating_point() else value.to(dtype)
        return value if value.shape == shape else value.expand(shape)

    return tuple(map(converted, values))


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


def sum_last(values: Tensor, dims: int) -> Tensor:
    return values.flatten(-dims).sum(-1) if dims else values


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
