"""Special functions with options of their own, and functions of how floats are stored."""

import math
import operator

from ..tensor import Tensor, method
from .arithmetic import Operand, where
from .checks import as_tensor_operand
from .copying import deliver
from .pointwise import OPERATIONS

# The gap above 1, the smallest positive number and the largest finite one.
FORMATS = {
    "float16": (2.0**-10, 2.0**-24, 65504.0),
    "bfloat16": (2.0**-7, 2.0**-133, (2 - 2.0**-7) * 2.0**127),
    "float32": (2.0**-23, 2.0**-149, (2 - 2.0**-23) * 2.0**127),
    "float64": (2.0**-52, 2.0**-1074, (2 - 2.0**-52) * 2.0**1023),
}
HIGHEST_ORDER = 100


@method
def nextafter(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """The number next to the input in its dtype, in the direction of `other`."""
    result = OPERATIONS["nextafter"].run(input, other)
    if result.element_size() == 2:
        # The kernel's step is a float32's, and is rounded away. This one is 5/8 to 5/4 of the right one.
        epsilon, smallest, largest = FORMATS[result.dtype.name]
        start = result.double()
        end = other.detach().to(result.dtype) if isinstance(other, Tensor) else result.new_tensor(other)
        step = (start.detach().abs() * (0.625 * epsilon)).clamp(smallest)
        moved = start.clamp(-largest, largest) + where(start.isinf(), 0, where(end < start, -step, step))
        # A step onto zero keeps the sign that it came from.
        moved = where(moved.eq(0) & (start < 0), -(0 - moved), moved)
        result = where(start.eq(end), result, moved.to(result.dtype))
    return deliver("nextafter", result, out)


@method
def nextafter_(input: Tensor, other: Operand) -> Tensor:
    """`nextafter`, in place."""
    return input.copy_(nextafter(input.clone(), other))


@method
def nan_to_num(
    input: Tensor,
    nan: float | None = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The input with numbers in place of NaN and the infinities: by default 0, and the ends of the dtype's range."""
    if not as_tensor_operand("nan_to_num", input).is_floating_point():
        return deliver("nan_to_num", input.clone(), out)
    largest = FORMATS[input.dtype.name][2]
    numbers = 0.0 if nan is None else nan, largest if posinf is None else posinf, -largest if neginf is None else neginf
    return deliver("nan_to_num", OPERATIONS["nan_to_num"].run(input, None, None, numbers), out)


@method
def nan_to_num_(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """`nan_to_num`, in place."""
    return input.copy_(nan_to_num(input.clone(), nan, posinf, neginf))


@method
def logit(input: Tensor, eps: float | None = None, *, out: Tensor | None = None) -> Tensor:
    """log(input / (1 - input)), the inverse of `sigmoid`. The input is first kept `eps` away from 0 and 1."""
    if eps is not None:
        if not eps <= 0.5:
            raise RuntimeError(f"logit: eps must be at most 0.5, got {eps}")
        input = as_tensor_operand("logit", input).clamp(float(eps), 1.0 - eps)
    return deliver("logit", OPERATIONS["logit"].run(input), out)


@method
def logit_(input: Tensor, eps: float | None = None) -> Tensor:
    """`logit`, in place."""
    return input.copy_(logit(input.clone(), eps))


def polygamma(n: int, input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The n-th derivative of `digamma`."""
    if not 0 <= operator.index(n) <= HIGHEST_ORDER:
        raise RuntimeError(f"polygamma: n must be from 0 to {HIGHEST_ORDER}, got {n}")
    as_tensor_operand("polygamma", input)
    return deliver("polygamma", OPERATIONS["polygamma"].run(input, n) if n else input.digamma(), out)


@method
def isposinf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether the input is +inf."""
    return deliver("isposinf", as_tensor_operand("isposinf", input).eq(math.inf), out)


@method
def isneginf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether the input is -inf."""
    return deliver("isneginf", as_tensor_operand("isneginf", input).eq(-math.inf), out)


@method
def deg2rad(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Degrees as radians."""
    return deliver("deg2rad", as_tensor_operand("deg2rad", input) * (math.pi / 180), out)


@method
def rad2deg(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Radians as degrees."""
    return deliver("rad2deg", as_tensor_operand("rad2deg", input) * (180 / math.pi), out)
