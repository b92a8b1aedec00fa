"""Second names of operations, and those that change nothing in a real tensor."""

from ...tensor import Tensor, install, method
from ..define.checks import as_tensor_operand
from ..matmul import matmul as products
from ..shape import rearranging
from . import arithmetic
from . import functions as table

absolute = table.abs
arccos = table.acos
arccosh = table.acosh
arcsin = table.asin
arcsinh = table.asinh
arctan = table.atan
arctan2 = table.atan2
arctanh = table.atanh
fix = table.trunc
greater = table.gt
greater_equal = table.ge
less = table.lt
less_equal = table.le
multiply = table.mul
negative = table.neg
not_equal = table.ne
sgn = table.sign
divide = arithmetic.div
subtract = arithmetic.sub
true_divide = arithmetic.div

for _alias, _function in list(globals().items()):
    if getattr(_function, "__module__", None) in (table.__name__, arithmetic.__name__):
        install(_alias, _function)
        install(f"{_alias}_", getattr(Tensor, f"{_function.__name__}_"))

ger = rearranging.outer
moveaxis = rearranging.movedim
install("ger", ger)
install("moveaxis", moveaxis)


@method
def vdot(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`dot`, since no tensor is complex."""
    return products.dot(input, other, out=out)


@method
def adjoint(input: Tensor) -> Tensor:
    """A view with the last two dimensions swapped."""
    return input.mT if as_tensor_operand("adjoint", input).ndim else input


@method
def conj(input: Tensor) -> Tensor:
    """The input itself, since no tensor is complex."""
    return as_tensor_operand("conj", input)


def real(input: Tensor) -> Tensor:
    """The input itself, since no tensor is complex."""
    return as_tensor_operand("real", input)


@method
def positive(input: Tensor) -> Tensor:
    """The input itself."""
    return as_tensor_operand("positive", input)


def detach(input: Tensor) -> Tensor:
    """A tensor on the same memory, outside the graph."""
    return as_tensor_operand("detach", input).detach()


install("real", property(real))
install("mH", property(adjoint))
install("H", property(Tensor.t))
