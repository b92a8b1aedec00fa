"""Checks of a distribution's parameters against the dtype that is to hold its values. The kernels check nothing."""

import math
import operator
from collections.abc import Callable
from typing import Any

from .._core import FLOAT_FORMATS, DType, Tensor, as_dtype, integer_range

FLOAT32, FLOAT64, INT64 = as_dtype("float32"), as_dtype("float64"), as_dtype("int64")


class ParameterError(RuntimeError, ValueError):
    """A seed or a parameter that cannot be used. Programs catch either base: PyTorch's draws raise the first."""


def real(op: str, name: str, value: Any) -> float:
    """A number, or a tensor of one element, as a float."""
    if type(value) is float:
        return value
    if not hasattr(value, "__float__") or (isinstance(value, Tensor) and value.numel() != 1):
        raise TypeError(f"{op}: {name} must be a number, got {value!r}")
    return float(value)


def integer(op: str, name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{op}: {name} must be an integer, got {value!r}") from None


def largest_float(op: str, dtype: DType) -> float:
    if not dtype.is_floating_point:
        raise ParameterError(f"{op}: expected a floating-point dtype, got {dtype.name}")
    return FLOAT_FORMATS[dtype].largest


def working_dtype(dtype: DType) -> DType:
    """Half precision is computed in float32 and rounded once."""
    return dtype if dtype is FLOAT64 or dtype.is_complex else FLOAT32


def _rounded(direction: Callable[[float], int], value: float, dtype: DType) -> float:
    """The neighbour of a finite value among the numbers that the dtype holds."""
    form = FLOAT_FORMATS[dtype]
    exponent = math.frexp(max(abs(value), form.smallest_normal))[1] - 1 - form.fraction
    return math.ldexp(direction(math.ldexp(value, -exponent)), exponent)


def uniform_bounds(op: str, low: float, high: float, dtype: DType = FLOAT64) -> tuple[float, float]:
    """Bounds that the dtype holds exactly and that enclose the same of its numbers, so no rounding can cross them."""
    low, high, largest = real(op, "the lower bound", low), real(op, "the upper bound", high), largest_float(op, dtype)
    if not -largest <= low <= high <= largest:
        raise ParameterError(f"{op}: expected bounds in order and finite in {dtype.name}, got {low} and {high}")
    first, end = _rounded(math.ceil, low, dtype), _rounded(math.ceil, high, dtype)
    if end - first > largest_float(op, working_dtype(dtype)):
        raise ParameterError(f"{op}: the distance from {low} to {high} overflows {dtype.name}")
    if first == end:
        first = end = _rounded(round, low, dtype)
    return first, end


def mean_and_std(op: str, mean: float, std: float, dtype: DType = FLOAT64) -> tuple[float, float]:
    mean, std, largest = real(op, "mean", mean), real(op, "std", std), largest_float(op, dtype)
    if not abs(mean) <= largest:
        raise ParameterError(f"{op}: mean must be finite in {dtype.name}, got {mean}")
    if not 0 <= std <= largest:
        raise ParameterError(f"{op}: std must be at least 0 and finite in {dtype.name}, got {std}")
    return mean, std


def truncation(op: str, mean: float, std: float, a: float, b: float, dtype: DType = FLOAT64) -> tuple[float, float]:
    """The least and the greatest number of the dtype in [a, b]. Rejection sampling must be able to reach them."""
    largest = largest_float(op, dtype)
    if not (a <= b and a <= largest and b >= -largest):
        raise ParameterError(f"{op}: expected bounds a <= b around numbers finite in {dtype.name}, got {a} and {b}")
    if not (a <= mean <= b if std == 0 else a == b or (a - mean) / std < (b - mean) / std):
        raise ParameterError(f"{op}: [{a}, {b}] is out of reach of a normal with mean {mean} and std {std}")
    least, greatest = _rounded(math.ceil, max(a, -largest), dtype), _rounded(math.floor, min(b, largest), dtype)
    if least <= greatest:
        return least, greatest
    if a < b:
        raise ParameterError(f"{op}: {dtype.name} has no number between {a} and {b}")
    return _rounded(round, a, dtype), _rounded(round, a, dtype)


def check_integers_fit(op: str, low: int, high: int, dtype: DType) -> None:
    if dtype.is_complex:
        raise ParameterError(f"{op}: expected a real dtype for integers, got {dtype.name}")
    first, end = integer_range(dtype)
    if low < first or high > end:
        raise ParameterError(
            f"{op}: the integers from {low} to {high - 1} are out of bounds for {dtype.name}, "
            f"which holds those from {first} to {end - 1}"
        )
