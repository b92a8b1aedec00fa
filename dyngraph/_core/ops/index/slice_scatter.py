"""Copies with one slice replaced."""

from collections.abc import Callable, Sequence

from ...tensor import Tensor
from ..create.constructors import count_up
from ..define import op
from ..define.checks import as_tensor_operand
from ..pointwise.where import where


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


@op
def as_strided_scatter(
    input: Tensor, src: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """A copy with `src` in the place of an `as_strided` view, which must not overlap itself."""
    op, own = "as_strided_scatter", as_tensor_operand("as_strided_scatter", input).storage_offset()
    offset = own if storage_offset is None else storage_offset
    view = input.detach().as_strided(size, stride, offset)
    if as_tensor_operand(op, src).shape != view.shape:
        raise RuntimeError(f"{op}: expected a source of shape {tuple(view.shape)}, got {tuple(src.shape)}")
    if not (input.numel() and src.numel()):
        return input.clone()
    # Both are windows on one storage. Write the positions of `src` into a likeness of it, and read those back.
    ends = [
        start + sum(max((n - 1) * step, 0) for n, step in zip(each.shape, each.stride(), strict=True))
        for each, start in ((input, own), (view, offset))
    ]
    memory = input.new_full((max(ends) + 1,), -1, dtype="int64")
    memory.as_strided(size, stride, offset).copy_(count_up(op, src.numel(), input.device).view(src.shape))
    positions = memory.as_strided(input.shape, input.stride(), own)
    return where(positions < 0, input, src.to(input.dtype).take(positions))
