"""Runs an operation on a large tensor a slab at a time, so that its wide temporaries stay small."""

from collections.abc import Callable

from ...tensor import Tensor
from ..shape.cat import cat


def slab_size(input: Tensor) -> int:
    """In elements: what the cache holds or, on a GPU, what makes a launch worth its cost."""
    return 1 << (19 if input.is_cpu else 25 if input.is_cuda else 62)


def in_slabs(function: Callable[[Tensor], Tensor], input: Tensor, axis: int | None) -> Tensor:
    """`function(input)`, for a function that treats each line along `axis`, or else each element, on its own."""
    others = [dim for dim, size in enumerate(input.shape) if dim != axis and size > 1]
    if input.numel() <= slab_size(input) or not others:
        return function(input)
    dim = others[0]
    length = max(slab_size(input) * input.size(dim) // input.numel(), 1)
    result = None
    for number, slab in enumerate(input.split(length, dim)):
        part = in_slabs(function, slab, axis)
        if result is None:
            result = part.new_empty(*part.shape[:dim], input.size(dim), *part.shape[dim + 1 :])
        result.narrow(dim, number * length, slab.size(dim)).copy_(part)
    assert result is not None
    return result


def best_in_slabs(find: Callable[[Tensor], Tensor], input: Tensor, axis: int, count: int) -> Tensor:
    """`find(input)`, which gives the positions of the best `count` elements of each line, the earlier of ties first."""

    def in_rounds(lines: Tensor) -> Tensor:
        length = max(slab_size(lines), 8 * count)
        if lines.size(axis) <= length:
            return find(lines)
        pieces = enumerate(lines.split(length, axis))
        finalists = cat([find(piece) + number * length for number, piece in pieces], axis)
        return finalists.gather(axis, find(lines.gather(axis, finalists)))

    return in_slabs(in_rounds, input, axis)
