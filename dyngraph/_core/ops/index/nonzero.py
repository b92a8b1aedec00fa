"""The positions of the elements that are not zero, and their coordinates."""

from typing import Literal, overload

from ...signatures import Dims, Shape
from ...tensor import Tensor
from ..create.constructors import count_up
from ..define import op
from ..define.checks import as_tensor_operand, require
from ..shape.cat import stack
from ..sort.order import searchsorted, true_positions
from .indices import as_index


def flat_nonzero(input: Tensor) -> Tensor:
    """The positions, in the flattened tensor, of the elements that are not zero."""
    mask = input.detach().bool()
    if (positions := true_positions(mask)) is not None:
        return positions
    seen = mask.reshape(-1).cumsum(0)
    return searchsorted(seen, count_up("nonzero", int(seen[-1]) if len(seen) else 0, input.device), right=True)


def _coordinates(rest: Tensor, shape: tuple[int, ...]) -> tuple[Tensor, ...]:
    coordinates: list[Tensor] = []
    for size in reversed(shape[1:]):
        coordinates.insert(0, rest % max(size, 1))
        rest = rest // max(size, 1)
    return (rest, *coordinates)


@overload
def nonzero(input: Tensor, *, as_tuple: Literal[False] = False) -> Tensor: ...


@overload
def nonzero(input: Tensor, *, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...


@op(out=True)
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Tensor | tuple[Tensor, ...]:
    """The coordinates of the elements that are not zero: one row each or, with `as_tuple`, one vector a dimension."""
    coordinates = _coordinates(flat_nonzero(as_tensor_operand("nonzero", input)), input.shape)
    return coordinates if as_tuple else stack(coordinates, 1)[:, : input.ndim]


@op(out=True)
def nonzero_static(input: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    """The first `size` rows of `nonzero`, with rows of `fill_value` for those that it lacks. No GPU is waited for."""
    if size < 0:
        raise RuntimeError(f"nonzero_static: size must not be negative, got {size}")
    seen = as_tensor_operand("nonzero_static", input).detach().bool().reshape(-1).cumsum(0)
    positions = searchsorted(seen, count_up("nonzero_static", size, input.device), right=True)
    rows = stack(_coordinates(positions, input.shape), 1)[:, : input.ndim]
    return rows.masked_fill((positions >= len(seen)).unsqueeze(1), fill_value)


@op
def argwhere(input: Tensor) -> Tensor:
    """The coordinates of the elements that are not zero, one row each."""
    return as_tensor_operand("argwhere", input).nonzero()


@op
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """How many elements are not zero, over some dimensions or all."""
    return as_tensor_operand("count_nonzero", input).bool().sum(dim)


@op(at="dyngraph")
def unravel_index(indices: Tensor, shape: Shape) -> tuple[Tensor, ...]:
    """The coordinates of flat positions in a tensor of that shape: one tensor a dimension."""
    rest = as_index("unravel_index", indices)
    coordinates: list[Tensor] = []
    for size in reversed([shape] if isinstance(shape, int) else list(shape)):
        if size <= 0:
            raise ValueError(f"unravel_index: the sizes must be positive, got {shape}")
        coordinates.insert(0, rest % size)
        rest = rest // size
    require(rest.eq(0), IndexError, f"unravel_index: an index is out of range for shape {shape}")
    return tuple(coordinates)
