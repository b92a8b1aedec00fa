"""NumPy's ways to split a tensor, and the method `split`."""

from collections.abc import Callable, Sequence

from ...signatures import Shape
from ...tensor import Tensor
from ..define import op
from ..define.checks import as_tensor_operand, with_min_rank
from .slicing import split, tensor_split


@op(name="split", at="Tensor")
def _split(self: Tensor, split_size: Shape, dim: int = 0) -> tuple[Tensor, ...]:
    """Views along a dimension: all of one size but the last, or of the listed sizes."""
    return split(self, split_size, dim)


@op
def unsafe_split(input: Tensor, split_size: Shape, dim: int = 0) -> tuple[Tensor, ...]:
    """`split`, whose pieces may be changed in place here anyway."""
    return split(input, split_size, dim)


@op
def unsafe_chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """`chunk`, whose pieces may be changed in place here anyway."""
    return as_tensor_operand("unsafe_chunk", input).chunk(chunks, dim)


@op
def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Views of the listed sizes along a dimension."""
    if not isinstance(split_sizes, Sequence):
        raise TypeError(f"split_with_sizes: expected a list of sizes, got {split_sizes!r}")
    return split(as_tensor_operand("split_with_sizes", input), list(split_sizes), dim)


def _splitting(name: str, dim: int, least: int, doc: str) -> Callable[..., tuple[Tensor, ...]]:
    def split(input: Tensor, indices_or_sections: Shape) -> tuple[Tensor, ...]:
        axis = min(dim, with_min_rank(name, input, least).ndim - 1)
        if not isinstance(indices_or_sections, Sequence) and input.size(axis) % max(indices_or_sections, 1):
            raise RuntimeError(f"{name}: size {input.size(axis)} does not divide into {indices_or_sections} sections")
        return tensor_split(input, indices_or_sections, axis)

    split.__name__ = split.__qualname__ = name
    split.__doc__ = f"`tensor_split` along {doc}. A number of sections must divide it."
    return op(split)


vsplit = _splitting("vsplit", 0, 2, "the first dimension")
hsplit = _splitting("hsplit", 1, 1, "the second dimension, or a vector's only one")
dsplit = _splitting("dsplit", 2, 3, "the third dimension")
