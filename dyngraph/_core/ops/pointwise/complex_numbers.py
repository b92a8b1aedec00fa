"""Complex numbers from their parts, and conjugates."""

from ...tables.formulas import ROWS
from ...tensor import Tensor
from ..define import op
from ..define.checks import as_tensor_operand, check_same_dtype
from ..shape.complex_views import view_as_real
from .operation import OPERATIONS, Operation

_FROM_PARTS, _POLAR = Operation(ROWS["complex_from_parts"], "complex"), Operation(ROWS["complex_polar"], "polar")


def real_view(tensor: Tensor) -> Tensor:
    """A complex tensor as pairs of parts. Any other as it is."""
    return view_as_real(tensor) if tensor.is_complex() else tensor


def _check_parts(op: str, first: Tensor, second: Tensor) -> None:
    check_same_dtype(op, first, second)
    if first.dtype.name not in ("float32", "float64"):
        raise RuntimeError(f"{op}: expected float32 or float64 tensors, got {first.dtype.name}")


@op(name="complex", at="dyngraph", out=True)
def from_parts(real: Tensor, imag: Tensor) -> Tensor:
    """real + i imag."""
    _check_parts("complex", real, imag)
    return _FROM_PARTS.run(real, imag)


@op(at="dyngraph", out=True)
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """abs * exp(i angle)."""
    _check_parts("polar", abs, angle)
    return _POLAR.run(abs, angle)


@op(out=True, complex=True)
def conj_physical(input: Tensor) -> Tensor:
    """The complex conjugate. A real tensor is its own."""
    return OPERATIONS["conj_physical"].run(input) if as_tensor_operand("conj_physical", input).is_complex() else input


@op(out=True, complex=True)
def conj_physical_(input: Tensor) -> Tensor:
    """`conj_physical`, in place."""
    return OPERATIONS["conj_physical"].run(input, None, None, (), True)


@op(complex=True)
def resolve_conj(input: Tensor) -> Tensor:
    """The input itself, since `conj` leaves nothing to be done later."""
    return as_tensor_operand("resolve_conj", input)


@op(complex=True)
def resolve_neg(input: Tensor) -> Tensor:
    """The input itself, since no operation leaves a negation to be done later."""
    return as_tensor_operand("resolve_neg", input)


@op(complex=True)
def is_conj(input: Tensor) -> bool:
    """Whether a conjugation is still to be done, which none ever is."""
    as_tensor_operand("is_conj", input)
    return False


@op(complex=True)
def is_neg(input: Tensor) -> bool:
    """Whether a negation is still to be done, which none ever is."""
    as_tensor_operand("is_neg", input)
    return False


@op(complex=True)
def isreal(input: Tensor) -> Tensor:
    """Whether the imaginary part is zero."""
    if as_tensor_operand("isreal", input).is_complex():
        return input.imag.eq(0)
    return input.new_ones(input.shape, dtype="bool")
