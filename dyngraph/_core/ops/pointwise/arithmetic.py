"""Arithmetic with options of its own."""

import functools
from collections.abc import Callable
from numbers import Integral
from operator import index
from typing import Any

from ...dtypes import check_storable, promote_types
from ...tables.formulas import ROWS
from ...tensor import Tensor
from ..define import op
from ..define.checks import (
    BOOL,
    NUMBER_TYPES,
    Operand,
    as_tensor_operand,
    is_complex,
    is_floating,
    is_inexact,
    require,
)
from .functions import ne
from .operation import OPERATIONS, Operation, accepts

_ADD_SCALED = Operation(ROWS["add_scaled"], "add")
_SUB_SCALED = Operation(ROWS["add_scaled"], "sub")
_ROUND_TO = Operation(ROWS["round_to"], "round")
_BOUNDS = {name: Operation(ROWS[name], "clamp") for name in ("clamp", "clamp_min", "clamp_max")}
_ROUNDED = {None: "div", "floor": "floor_divide", "trunc": "trunc_divide"}
_SHORTCUTS = {0: "zeroth_power", 1: "first_power", 2: "square", 3: "cube", 0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}
_POWERS: dict[object, Operation] = {exponent: Operation(ROWS[name], "pow") for exponent, name in _SHORTCUTS.items()}


def _fits_any_dtype(factor: float) -> bool:
    return type(factor) is int and -128 <= factor < 128


def _check_factor(op: str, factor: float, *operands: Operand) -> None:
    """A factor of integers has to fit their dtype. Its negative may: that is how uint8 subtracts."""
    if _fits_any_dtype(factor):
        return
    dtypes = [each.dtype for each in operands if isinstance(each, Tensor)]
    if dtypes and isinstance(factor, Integral):
        dtype = functools.reduce(promote_types, dtypes)
        check_storable(op, factor if dtype.is_signed else abs(factor), dtype)


def _scaled(op: str, operand: Operand, factor: complex, *others: Operand) -> Tensor:
    """Kernels take real factors only, so a complex one is multiplied in first."""
    if not any(map(is_complex, (operand, *others))):
        raise RuntimeError(f"{op}: real operands need a real factor, got the complex number {factor}")
    return OPERATIONS["mul"].run(operand, factor)


def _add(name: str, input: Operand, other: Operand, alpha: float, in_place: bool) -> Tensor:
    if type(alpha) is int and alpha == 1:
        return OPERATIONS[name].run(input, other, None, (), in_place)
    if type(alpha) is not int and is_complex(alpha):
        return _add(name, input, _scaled(name, other, alpha, input), 1, in_place)
    if not (_fits_any_dtype(alpha) or is_inexact(input) or is_inexact(other)):
        if is_floating(alpha) or abs(alpha) > 2**53:
            raise RuntimeError(f"{name}: integer operands need an integer alpha of at most 2**53, got {alpha!r}")
        _check_factor(name, alpha, input, other)
    if name == "sub":
        if getattr(input, "dtype", None) is BOOL and getattr(other, "dtype", None) is BOOL:
            raise RuntimeError("sub: not defined for bool tensors")
        return _SUB_SCALED.run(input, other, None, (-alpha,), in_place)
    return _ADD_SCALED.run(input, other, None, (alpha,), in_place)


def _leading_factor(op: str, factor: Any, keyword: float) -> Any:
    if keyword != 1 or not (isinstance(factor, NUMBER_TYPES) or getattr(factor, "ndim", None) == 0):
        raise TypeError(f"{op}: only one number may scale the operands; pass it as a keyword")
    return factor


@op(out=True, complex=True)
def add(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    """input + alpha * other."""
    return _add("add", input, other, alpha, False)


@op(at="Tensor", complex=True)
def add_(input: Tensor, other: Operand, scaled: Tensor | None = None, *, alpha: float = 1) -> Tensor:
    """`add`, in place. Older programs write `add_(alpha, other)`."""
    if scaled is not None:
        return _add("add", input, scaled, _leading_factor("add_", other, alpha), True)
    return _add("add", input, other, alpha, True)


@op(aliases="subtract", out=True, complex=True)
def sub(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    """input - alpha * other."""
    return _add("sub", input, other, alpha, False)


@op(at="Tensor", aliases="subtract_", complex=True)
def sub_(input: Tensor, other: Operand, scaled: Tensor | None = None, *, alpha: float = 1) -> Tensor:
    """`sub`, in place. Older programs write `sub_(alpha, other)`."""
    if scaled is not None:
        return _add("sub", input, scaled, _leading_factor("sub_", other, alpha), True)
    return _add("sub", input, other, alpha, True)


def _divide(name: str, input: Operand, other: Operand, in_place: bool) -> Tensor:
    surely_safe = name == "div" or type(other) is float or (type(other) is int and other != 0)
    integral = not (surely_safe or is_inexact(input) or is_inexact(other)) and accepts(input) and accepts(other)
    # Bools are refused, and a GPU must not be left with an error for its next wait.
    if integral and not getattr(input, "dtype", None) is getattr(other, "dtype", None) is BOOL:
        divisors = other if isinstance(other, Tensor) else ne(other, 0)  # type: ignore[arg-type]
        require(divisors, RuntimeError, f"{name}: ZeroDivisionError: an integer divisor is zero")
    return OPERATIONS[name].run(input, other, None, (), in_place)


def _division(rounding_mode: str | None) -> str:
    if rounding_mode not in _ROUNDED:
        raise RuntimeError(f"div: rounding_mode must be None, 'floor' or 'trunc', got {rounding_mode!r}")
    return _ROUNDED[rounding_mode]


@op(aliases="divide true_divide", out=True, complex=True)
def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """input / other: exact, or rounded to 'floor' or toward zero ('trunc')."""
    return _divide(_division(rounding_mode), input, other, False)


@op(at="Tensor", aliases="divide_ true_divide_", complex=True)
def div_(input: Tensor, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """`div`, in place."""
    return _divide(_division(rounding_mode), input, other, True)


def _integer_safe(name: str, doc: str, operator: str = "") -> Callable[..., Tensor]:
    """Declare a division that refuses an integer zero, and its in-place form."""

    def function(input: Operand, other: Operand) -> Tensor:
        return _divide(name, input, other, False)

    def in_place(input: Tensor, other: Operand) -> Tensor:
        return _divide(name, input, other, True)

    function.__doc__ = in_place.__doc__ = doc
    op(in_place, name=f"{name}_", at="Tensor", operators=operator and f"__i{operator}__")
    return op(function, name=name, out=True, operators=operator and f"__{operator}__ __r{operator}__")


floor_divide = _integer_safe("floor_divide", "input // other, rounded down.", "floordiv")
remainder = _integer_safe("remainder", "input % other, with the sign of `other`.", "mod")
fmod = _integer_safe("fmod", "The remainder with the sign of `input`.")


def _power(input: Operand, exponent: Operand, in_place: bool) -> Tensor:
    if isinstance(input, Tensor):
        if input.is_floating_point() or input.is_complex():
            if isinstance(exponent, (int, float)) and exponent in _POWERS:
                return _POWERS[exponent].run(input, None, None, (), in_place)
        elif isinstance(exponent, Integral):
            if exponent < 0:
                raise RuntimeError(f"pow: integers cannot be raised to the negative integer power {exponent}")
            if exponent in _POWERS and input.dtype is not BOOL:
                return _POWERS[exponent].run(input, None, None, (), in_place)
            check_storable("pow", exponent, input.dtype)
        elif type(exponent) is float and exponent in (0.5, -0.5, -1):
            return _POWERS[exponent].run(input, None, None, (), in_place)
    return OPERATIONS["pow"].run(input, exponent, None, (), in_place)


@op(operators="__pow__ __rpow__", out=True, autocast="float32 on cuda", complex=True)
def pow(input: Operand, exponent: Operand) -> Tensor:
    """input ** exponent."""
    return _power(input, exponent, False)


@op(at="Tensor", operators="__ipow__", complex=True)
def pow_(input: Tensor, exponent: Operand) -> Tensor:
    """`pow`, in place."""
    return _power(input, exponent, True)


def _clamp(input: Tensor, low: Operand | None, high: Operand | None, in_place: bool) -> Tensor:
    as_tensor_operand("clamp", input)
    if low is None and high is None:
        raise RuntimeError("clamp: at least one of min and max must be given")
    if low is None:
        return _BOUNDS["clamp_max"].run(input, high, None, (), in_place)
    return _BOUNDS["clamp_min" if high is None else "clamp"].run(input, low, high, (), in_place)


@op(aliases="clip", out=True)
def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """The input, kept between bounds that are numbers or tensors."""
    return _clamp(input, min, max, False)


@op(aliases="clip_")
def clamp_(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """`clamp`, in place."""
    return _clamp(input, min, max, True)


@op(in_place=True, out=True)
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Round to `decimals` places; halves go to the even neighbour."""
    if decimals == 0:
        return OPERATIONS["round"].run(input)
    if not as_tensor_operand("round", input).is_floating_point():
        raise RuntimeError(f"round: decimals={decimals} needs a floating-point tensor, got {input.dtype.name}")
    scale = 10.0 ** min(abs(index(decimals)), 308 if input.element_size() == 8 else 38)
    return _ROUND_TO.run(input, None, None, (scale, 1) if decimals > 0 else (1, scale))


def _fused(name: str, input: Tensor, first: Operand, second: Operand, value: float, in_place: bool) -> Tensor:
    if is_complex(value):
        first, value = _scaled(name, first, value, input, second), 1
    if not (is_inexact(as_tensor_operand(name, input)) or is_inexact(first) or is_inexact(second)):
        if is_floating(value):
            raise RuntimeError(f"{name}: integer operands need an integer value, got {value!r}")
        _check_factor(name, value, input, first, second)
    return OPERATIONS[name].run(input, first, second, (value,), in_place)


@op(out=True, complex=True)
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """input + value * tensor1 * tensor2."""
    return _fused("addcmul", input, tensor1, tensor2, value, False)


@op(at="Tensor", complex=True)
def addcmul_(
    input: Tensor, tensor1: Operand, tensor2: Tensor, last: Tensor | None = None, *, value: float = 1
) -> Tensor:
    """`addcmul`, in place. Older programs write `addcmul_(value, tensor1, tensor2)`."""
    if last is not None:
        return _fused("addcmul", input, tensor2, last, _leading_factor("addcmul_", tensor1, value), True)
    return _fused("addcmul", input, tensor1, tensor2, value, True)


@op(out=True, complex=True)
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """input + value * tensor1 / tensor2."""
    return _fused("addcdiv", input, tensor1, tensor2, value, False)


@op(at="Tensor", complex=True)
def addcdiv_(
    input: Tensor, tensor1: Operand, tensor2: Tensor, last: Tensor | None = None, *, value: float = 1
) -> Tensor:
    """`addcdiv`, in place. Older programs write `addcdiv_(value, tensor1, tensor2)`."""
    if last is not None:
        return _fused("addcdiv", input, tensor2, last, _leading_factor("addcdiv_", tensor1, value), True)
    return _fused("addcdiv", input, tensor1, tensor2, value, True)


@op(out=True, complex=True)
def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """input + weight * (end - input), exact at the weights 0 and 1."""
    return OPERATIONS["lerp"].run(input, end, weight)


@op(at="Tensor", complex=True)
def lerp_(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """`lerp`, in place."""
    return OPERATIONS["lerp"].run(input, end, weight, (), True)


@op(aliases="__invert__", in_place=True, out=True)
def bitwise_not(input: Tensor) -> Tensor:
    """~input."""
    name = "logical_not" if as_tensor_operand("bitwise_not", input).dtype is BOOL else "bitwise_not"
    return OPERATIONS[name].run(input)


@op(at="dyngraph", complex=True)
def rsub(input: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    """other - alpha * input."""
    return sub(other, as_tensor_operand("rsub", input), alpha=alpha)


@op(aliases="__pos__", complex=True)
def positive(input: Tensor) -> Tensor:
    """The input itself."""
    return as_tensor_operand("positive", input)


@op(name="__rdiv__", at="Tensor", complex=True)
def _divide_into(self: Tensor, other: Operand) -> Tensor:
    """other / self, under PyTorch's older name."""
    return div(other, self)
