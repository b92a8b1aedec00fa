"""Special functions with options of their own, and functions of how floats are stored."""

import math
import operator

from ...signatures import MantissaAndExponent
from ...tables.formulas import ROWS
from ...tensor import Tensor
from ..create.constructors import count_up
from ..create.limits import FLOAT_FORMATS
from ..create.tensor_types import result_type
from ..define import op
from ..define.checks import (
    BOOL,
    Operand,
    as_float_operand,
    as_tensor_operand,
    check_same_dtype,
    floated,
    in_double,
    widened,
)
from ..shape.complex_views import view_as_complex, view_as_real
from .arithmetic import pow
from .operation import OPERATIONS, Operation
from .where import where

HIGHEST_ORDER = 100


@op(in_place=True, out=True)
def nextafter(input: Tensor, other: Operand) -> Tensor:
    """The number next to the input in its dtype, in the direction of `other`."""
    result = OPERATIONS["nextafter"].run(input, other)
    if result.element_size() == 2:
        # The kernel's step is a float32's, and is rounded away. This one is 5/8 to 5/4 of the right one.
        form = FLOAT_FORMATS[result.dtype]
        start = result.double()
        end = other.detach().to(result.dtype) if isinstance(other, Tensor) else result.new_tensor(other)
        step = (start.detach().abs() * (0.625 * form.eps)).clamp(form.smallest)
        moved = start.clamp(-form.largest, form.largest) + where(start.isinf(), 0, where(end < start, -step, step))
        # A step onto zero keeps the sign that it came from.
        moved = where(moved.eq(0) & (start < 0), -(0 - moved), moved)
        result = where(start.eq(end), result, moved.to(result.dtype))
    return result


def _nan_to_num_in_parts(input: Tensor, *numbers: float | None, **named: float | None) -> Tensor:
    return view_as_complex(nan_to_num(view_as_real(input), *numbers, **named))


@op(out=True, complex=_nan_to_num_in_parts)
def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """The input with numbers in place of NaN and the infinities: by default 0, and the ends of the dtype's range."""
    if not as_tensor_operand("nan_to_num", input).is_floating_point():
        return input.clone()
    largest = FLOAT_FORMATS[input.dtype].largest
    numbers = 0.0 if nan is None else nan, largest if posinf is None else posinf, -largest if neginf is None else neginf
    return OPERATIONS["nan_to_num"].run(input, None, None, numbers)


@op(complex=True)
def nan_to_num_(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """`nan_to_num`, in place."""
    return input.copy_(nan_to_num(input.clone(), nan, posinf, neginf))


@op(in_place=True, out=True)
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """log(input / (1 - input)), the inverse of `sigmoid`. The input is first kept `eps` away from 0 and 1."""
    if eps is not None:
        if not eps <= 0.5:
            raise RuntimeError(f"logit: eps must be at most 0.5, got {eps}")
        input = as_tensor_operand("logit", input).clamp(float(eps), 1.0 - eps)
    return OPERATIONS["logit"].run(input)


@op(at="dyngraph", out=True)
def polygamma(n: int, input: Tensor) -> Tensor:
    """The n-th derivative of `digamma`."""
    if not 0 <= operator.index(n) <= HIGHEST_ORDER:
        raise RuntimeError(f"polygamma: n must be from 0 to {HIGHEST_ORDER}, got {n}")
    as_tensor_operand("polygamma", input)
    return OPERATIONS["polygamma"].run(input, n) if n else input.digamma()


@op(out=True)
def isposinf(input: Tensor) -> Tensor:
    """Whether the input is +inf."""
    return OPERATIONS["isposinf"].run(as_tensor_operand("isposinf", input))


@op(out=True)
def isneginf(input: Tensor) -> Tensor:
    """Whether the input is -inf."""
    return OPERATIONS["isneginf"].run(as_tensor_operand("isneginf", input))


@op(in_place=True, out=True)
def deg2rad(input: Tensor) -> Tensor:
    """Degrees as radians."""
    return as_tensor_operand("deg2rad", input) * (math.pi / 180)


@op(in_place=True, out=True)
def rad2deg(input: Tensor) -> Tensor:
    """Radians as degrees."""
    return as_tensor_operand("rad2deg", input) * (180 / math.pi)


@op(in_place=True, out=True)
def heaviside(input: Tensor, values: Tensor) -> Tensor:
    """0 below zero, 1 above it, and `values` at it."""
    check_same_dtype("heaviside", input, values)
    return OPERATIONS["heaviside"].run(input, values)


@op(in_place=True, out=True, complex=True)
def float_power(input: Operand, exponent: Operand) -> Tensor:
    """input ** exponent in float64, or in complex128."""
    base, power = (in_double(each) if isinstance(each, Tensor) else each for each in (input, exponent))
    return pow(base, power)


def _complex_ldexp(input: Tensor, other: Tensor) -> Tensor:
    return (in_double(input) * in_double(other).exp2()).to(result_type(input, other))


@op(in_place=True, out=True, complex=_complex_ldexp)
def ldexp(input: Tensor, other: Tensor) -> Tensor:
    """input * 2 ** other. The power by itself may be out of range."""
    return OPERATIONS["ldexp"].run(as_tensor_operand("ldexp", input), as_tensor_operand("ldexp", other))


@op(out=True)
def frexp(input: Tensor) -> MantissaAndExponent[Tensor]:
    """input = mantissa * 2 ** exponent, with 0.5 <= |mantissa| < 1. Zero, infinities and NaN have the exponent 0."""
    exponent = OPERATIONS["binary_exponent"].run(as_float_operand("frexp", input).detach()).int()
    return MantissaAndExponent(OPERATIONS["mantissa"].run(input), exponent)


@op(out=True)
def logaddexp2(input: Tensor, other: Tensor) -> Tensor:
    """log2(2 ** input + 2 ** other), without overflow."""
    return OPERATIONS["logaddexp2"].run(as_tensor_operand("logaddexp2", input), as_tensor_operand("logaddexp2", other))


@op(in_place=True, out=True)
def mvlgamma(input: Tensor, p: int) -> Tensor:
    """The logarithm of the multivariate gamma function of dimension `p`."""
    if operator.index(p) < 1:
        raise RuntimeError(f"mvlgamma: p must be at least 1, got {p}")
    values = floated("mvlgamma", input)
    terms = (widened(values).unsqueeze(-1) - count_up("mvlgamma", p, input.device) / 2).lgamma()
    return (terms.sum(-1) + p * (p - 1) / 4 * math.log(math.pi)).to(values.dtype)


def _of_integers(op: str, input: Tensor, other: Tensor) -> Tensor:
    if as_tensor_operand(op, input).is_floating_point() or as_tensor_operand(op, other).is_floating_point():
        raise RuntimeError(f"{op}: expected integers, got {input.dtype.name} and {other.dtype.name}")
    if input.dtype is BOOL or other.dtype is BOOL:
        raise RuntimeError(f"{op}: not defined for bool tensors")
    return OPERATIONS[op].run(input, other)


@op(in_place=True, out=True)
def gcd(input: Tensor, other: Tensor) -> Tensor:
    """The greatest common divisor of integers."""
    return _of_integers("gcd", input, other)


@op(in_place=True, out=True)
def lcm(input: Tensor, other: Tensor) -> Tensor:
    """The least common multiple of integers."""
    return _of_integers("lcm", input, other)


@op(name="polygamma", at="Tensor", in_place=True)
def _polygamma(self: Tensor, n: int) -> Tensor:
    """The n-th derivative of `digamma`."""
    return polygamma(n, self)


_I0 = Operation(ROWS["bessel_i"], "i0")


@op(in_place=True, out=True)
def i0(input: Tensor) -> Tensor:
    """The modified Bessel function of the first kind, of order 0."""
    return _I0.run(as_tensor_operand("i0", input), 0, 0)


@op(in_place=True, out=True)
def igamma(input: Tensor, other: Operand) -> Tensor:
    """The regularized lower incomplete gamma function: the chance that a Gamma(input, 1) lies below `other`."""
    return OPERATIONS["igamma"].run(input, other, 0)


@op(in_place=True, out=True)
def igammac(input: Tensor, other: Operand) -> Tensor:
    """1 - igamma(input, other), accurate where it is small."""
    return OPERATIONS["igammac"].run(input, other, 0)
