"""Copies with one slice replaced."""

from collections.abc import Callable

from ...tensor import Tensor
from ..define import op
from ..define.checks import as_tensor_operand


def _replaced(op: str, input: Tensor, src: Tensor, part_of: Callable[[Tensor], Tensor]) -> Tensor:
    result = as_tensor_operand(op, input).clone()
    part = part_of(result)
    if as_tensor_operand(op, src).shape != part.shape:
        raise RuntimeError(f"{op}: expected a source of shape {tuple(part.shape)}, got {tuple(src.shape)}")
    part.copy_(src)
    return result


@op
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """A copy with `src` in the place of `select(dim, index)`."""
    return _replaced("select_scatter", input, src, lambda whole: whole.select(dim, index))


@op
def slice_scatter(
    input: Tensor, src: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    """A copy with `src` in the place of `start:end:step` along a dimension."""
    return _replaced("slice_scatter", input, src, lambda whole: whole.movedim(dim, 0)[start:end:step].movedim(0, dim))


@op
def diagonal_scatter(input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A copy with `src` in the place of a `diagonal`."""
    return _replaced("diagonal_scatter", input, src, lambda whole: whole.diagonal(offset, dim1, dim2))
