"""Copies that reverse, rotate or shift elements."""

import operator
from collections.abc import Sequence

from ...layout import normalize_dim, normalize_dims
from ...signatures import Shape
from ...tensor import Tensor
from ..define import op
from ..define.checks import as_ints, as_tensor_operand, with_min_rank
from .cat import cat


@op
def flip(input: Tensor, *axes: Shape, dims: Shape | None = None) -> Tensor:
    """A copy in reverse order along the given dimensions."""
    ndim = as_tensor_operand("flip", input).ndim
    given = axes if dims is None else (*axes, dims)
    named = given[0] if len(given) == 1 and isinstance(given[0], Sequence) else given
    flipped = normalize_dims("flip", named, ndim) if named else ()
    return input[tuple(slice(None, None, -1 if dim in flipped else 1) for dim in range(ndim))].clone()


@op
def fliplr(input: Tensor) -> Tensor:
    """A copy with the columns in reverse order."""
    return with_min_rank("fliplr", input, 2).flip(1)


@op
def flipud(input: Tensor) -> Tensor:
    """A copy with the rows in reverse order."""
    return with_min_rank("flipud", input, 1).flip(0)


@op
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """A copy, turned `k` quarters from the first of two dimensions toward the second."""
    plane = [normalize_dim("rot90", dim, with_min_rank("rot90", input, 2).ndim) for dim in dims]
    if len(plane) != 2 or plane[0] == plane[1]:
        raise RuntimeError(f"rot90: expected two different dimensions, got {tuple(dims)}")
    turns = operator.index(k) % 4
    return (input.transpose(*plane) if turns % 2 else input).flip([[], plane[:1], plane, plane[1:]][turns])


@op
def roll(input: Tensor, shifts: Shape, dims: Shape | None = None) -> Tensor:
    """A copy shifted along dimensions, or as if flat; what leaves at one end comes back at the other."""
    steps, axes = as_ints(shifts), [] if dims is None else as_ints(dims)
    result = with_min_rank("roll", input, 1) if axes else as_tensor_operand("roll", input).reshape(-1)
    if len(steps) != max(len(axes), 1):
        raise RuntimeError(f"roll: shifts {shifts} and dims {dims} must be equally many")
    for step, dim in zip(steps, axes or [0], strict=True):
        size = result.size(normalize_dim("roll", dim, result.ndim))
        moved = step % max(size, 1)
        result = cat(result.split([size - moved, moved], dim)[::-1], dim)
    return result if axes else result.view(input.shape)
