"""Products with logarithms, which are zero where the factor is."""

from .._core import OPERATIONS, Operand, Tensor, as_tensor_operand, op, where, xlogy


@op(at="special", out=True)
def entr(input: Tensor) -> Tensor:
    """-input * log(input), with 0 at 0 and -inf below."""
    return where(as_tensor_operand("entr", input) < 0, float("-inf"), 0 - xlogy(input, input))


@op(at="special", out=True)
def xlog1py(input: Operand, other: Operand) -> Tensor:
    """input * log1p(other), and 0 where the input is 0."""
    return OPERATIONS["xlog1py"].run(input, other)
