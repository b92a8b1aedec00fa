"""Hurwitz's zeta function."""

from .._core import OPERATIONS, Operand, Tensor, op


@op(at="special", out=True)
def zeta(input: Operand, other: Operand) -> Tensor:
    """The sum of (other + k) ** -input over k = 0, 1, ..., for an input above 1."""
    return OPERATIONS["zeta"].run(input, other, 0)
