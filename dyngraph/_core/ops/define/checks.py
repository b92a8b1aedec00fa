"""Argument checks for the operations that are written in Python."""

import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from ...dtypes import as_dtype, get_default_dtype
from ...signatures import Shape
from ...tensor import Tensor
from ..tape.examples import is_batched
from .kernels import call_kernel, require_all

Operand: TypeAlias = Tensor | complex

BOOL = as_dtype("bool")
NUMBER_TYPES = (int, float, complex, np.number, np.bool_)
_FLOATS = (float, np.floating)
_COMPLEX_NUMBERS = (complex, np.complexfloating)


def is_tensor(obj: object) -> bool:
    """Whether the object is a tensor."""
    return isinstance(obj, Tensor)


def as_tensor_operand(op: str, value: object) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{op}: expected a tensor, got {'None' if value is None else type(value).__name__}")
    return value


def as_float_operand(op: str, value: object) -> Tensor:
    tensor = as_tensor_operand(op, value)
    if not tensor.is_floating_point():
        raise RuntimeError(f"{op}: expected a floating-point tensor, got {tensor.dtype.name}")
    return tensor


def as_inexact_operand(op: str, value: object) -> Tensor:
    tensor = as_tensor_operand(op, value)
    if not is_inexact(tensor):
        raise RuntimeError(f"{op}: expected a floating-point or complex tensor, got {tensor.dtype.name}")
    return tensor


def as_mask(op: str, value: object) -> Tensor:
    mask = as_tensor_operand(op, value)
    if mask.dtype is not BOOL:
        raise RuntimeError(f"{op}: expected a bool mask or condition, got {mask.dtype.name}")
    return mask


def check_same_dtype(op: str, *operands: Tensor) -> None:
    if len({as_tensor_operand(op, operand).dtype for operand in operands}) > 1:
        found = " and ".join(operand.dtype.name for operand in operands)
        raise RuntimeError(f"{op}: the dtypes must be the same, got {found}")


def floated(op: str, value: object) -> Tensor:
    """A tensor of integers or bools in the default dtype. Any other as it is."""
    tensor = as_tensor_operand(op, value)
    return tensor if is_inexact(tensor) else tensor.to(get_default_dtype())


def is_floating(value: object) -> bool:
    """Whether a tensor, array or number is of a floating-point type."""
    if isinstance(value, Tensor):
        return value.is_floating_point()
    return isinstance(value, _FLOATS) or (isinstance(value, np.ndarray) and value.dtype.kind == "f")


def is_complex(value: object) -> bool:
    """Whether a tensor, array or number is of a complex type."""
    if isinstance(value, Tensor):
        return value.is_complex()
    return isinstance(value, _COMPLEX_NUMBERS) or (isinstance(value, np.ndarray) and value.dtype.kind == "c")


def is_inexact(value: object) -> bool:
    """Whether it is floating-point or complex, which are the types that have gradients."""
    if isinstance(value, Tensor):
        return value.is_floating_point() or value.is_complex()
    return type(value) is not int and (is_floating(value) or is_complex(value))


def in_double(tensor: Tensor) -> Tensor:
    """The tensor as float64 or, if it is complex, as complex128."""
    return tensor.cdouble() if tensor.is_complex() else tensor.double()


def widened(tensor: Tensor) -> Tensor:
    """A half tensor as float32, so that an operation of several steps rounds only once. Any other as it is."""
    return tensor.float() if tensor.element_size() == 2 and tensor.is_floating_point() else tensor


def require(valid: Tensor, error: type[Exception], rule: str, found: Callable[[], object] | None = None) -> None:
    """Raise unless all are valid. A GPU is not waited for: it raises at its next wait, without what was found."""
    try:
        require_all(valid, error, rule)
    except error:
        if found is None or is_batched(valid):
            raise
        raise error(f"{rule}, got {found()}") from None


def with_min_rank(op: str, input: Tensor, least: int) -> Tensor:
    if as_tensor_operand(op, input).ndim < least:
        raise RuntimeError(f"{op}: expected {least} or more dimensions, got shape {tuple(input.shape)}")
    return input


def as_ints(values: Shape) -> list[int]:
    return [operator.index(value) for value in (values if isinstance(values, Sequence) else [values])]


def surely_all(condition: Tensor) -> bool:
    """Whether a shortcut may be taken that needs all to be true. It reads no value, and on a GPU it says no."""
    return not condition.is_cuda and bool(call_kernel("all_finite", condition.all().float().reciprocal()))
