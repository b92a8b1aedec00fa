"""NumPy's ways to turn, repeat, join and split tensors."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ...layout import broadcast_shapes, normalize_dim, normalize_shape
from ...signatures import Shape
from ...tensor import Tensor
from ..create.constructors import count_up
from ..define import op
from ..define.checks import as_tensor_operand, require
from ..index.gather import take_slices
from ..index.indices import as_index, watching
from ..sort.order import searchsorted
from .cat import cat, stack

MOST_EMPTY_SECTIONS = 2**20


def _listed(values: Shape) -> list[int]:
    return [operator.index(value) for value in (values if isinstance(values, Sequence) else [values])]


def _tensors(op: str, given: Sequence[Any]) -> list[Tensor]:
    if not isinstance(given, tuple | list):
        raise TypeError(f"{op}: expected a sequence of tensors, got {type(given).__name__}")
    return [as_tensor_operand(op, item) for item in given]


def _unpacked(op: str, given: tuple[Any, ...]) -> list[Tensor]:
    """Tensors that come one by one or as one sequence."""
    return _tensors(op, given[0] if len(given) == 1 and isinstance(given[0], tuple | list) else given)


def _of_rank(op: str, input: Tensor, least: int) -> Tensor:
    if as_tensor_operand(op, input).ndim < least:
        raise RuntimeError(f"{op}: expected {least} or more dimensions, got shape {tuple(input.shape)}")
    return input


@op(in_place="layout")
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """`transpose`, by NumPy's name."""
    return as_tensor_operand("swapaxes", input).transpose(axis0, axis1)


@op(in_place="layout")
def swapdims(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """`transpose`, by another name."""
    return as_tensor_operand("swapdims", input).transpose(dim0, dim1)


@op
def ravel(input: Tensor) -> Tensor:
    """The elements as a contiguous vector; a view if the input is contiguous."""
    return as_tensor_operand("ravel", input).contiguous().view(-1)


@op
def fliplr(input: Tensor) -> Tensor:
    """A copy with the columns in reverse order."""
    return _of_rank("fliplr", input, 2).flip(1)


@op
def flipud(input: Tensor) -> Tensor:
    """A copy with the rows in reverse order."""
    return _of_rank("flipud", input, 1).flip(0)


@op
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """A copy, turned `k` quarters from the first of two dimensions toward the second."""
    plane = [normalize_dim("rot90", dim, _of_rank("rot90", input, 2).ndim) for dim in dims]
    if len(plane) != 2 or plane[0] == plane[1]:
        raise RuntimeError(f"rot90: expected two different dimensions, got {tuple(dims)}")
    turns = operator.index(k) % 4
    return (input.transpose(*plane) if turns % 2 else input).flip([[], plane[:1], plane, plane[1:]][turns])


@op
def roll(input: Tensor, shifts: Shape, dims: Shape | None = None) -> Tensor:
    """A copy shifted along dimensions, or as if flat; what leaves at one end comes back at the other."""
    steps, axes = _listed(shifts), [] if dims is None else _listed(dims)
    result = _of_rank("roll", input, 1) if axes else as_tensor_operand("roll", input).reshape(-1)
    if len(steps) != max(len(axes), 1):
        raise RuntimeError(f"roll: shifts {shifts} and dims {dims} must be equally many")
    for step, dim in zip(steps, axes or [0], strict=True):
        size = result.size(normalize_dim("roll", dim, result.ndim))
        moved = step % max(size, 1)
        result = cat(result.split([size - moved, moved], dim)[::-1], dim)
    return result if axes else result.view(input.shape)


@op
def tile(input: Tensor, *repeats: Shape, dims: Shape | None = None) -> Tensor:
    """`repeat`, but missing counts are 1 and belong to the leading dimensions."""
    counts = normalize_shape("tile", repeats if dims is None else (*repeats, dims))
    return as_tensor_operand("tile", input).repeat((1,) * (input.ndim - len(counts)) + counts)


def _owners(op: str, repeats: Tensor, output_size: int | None) -> Tensor:
    """Each index, as often as its count says."""
    ends, total = repeats.cumsum(0), repeats.sum()
    size = max(int(total), 0) if output_size is None else output_size
    valid = (repeats >= 0).all() & total.eq(size)
    rule = f"{op}: the repeats must not be negative, and output_size must be their sum"
    # Without `output_size` a GPU has been waited for anyway, so the error need not come late.
    require(valid.cpu() if output_size is None else valid, RuntimeError, rule, lambda: f"{repeats} to add up to {size}")
    return searchsorted(ends, count_up(op, size, repeats.device), right=True)


@op
def repeat_interleave(
    input: Tensor, repeats: Tensor | int | None = None, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Each element, or slice along `dim`, so many times in a row. A lone vector of counts repeats 0, 1, 2 and so on.

    With a tensor of counts, `output_size`, their sum, saves a wait for the device.
    """
    op = "repeat_interleave"
    if repeats is None:
        if dim is not None:
            raise TypeError(f"{op}: dim={dim} needs repeats, got None")
        indices = count_up(op, as_index(op, input).numel(), input.device).to(input.dtype)
        return repeat_interleave(indices, input, output_size=output_size)
    items = as_tensor_operand(op, input).reshape(-1) if dim is None else as_tensor_operand(op, input)
    axis = normalize_dim(op, dim or 0, items.ndim)
    size = items.size(axis)
    if isinstance(repeats, Tensor):
        if as_index(op, repeats).shape not in ((), (1,), (size,)):
            raise RuntimeError(f"{op}: repeats of shape {tuple(repeats.shape)} do not fit a dimension of size {size}")
        owners = _owners(op, repeats.long().expand(size), output_size).to(input.device)
        return watching(op, take_slices(op, items, axis, owners), repeats)
    if operator.index(repeats) < 0 or output_size not in (None, size * repeats):
        raise RuntimeError(f"{op}: cannot repeat {size} items {repeats} times with output_size={output_size}")
    if 1 < repeats <= 4 and axis == items.ndim - 1:
        # A broadcast would copy, and sum the gradient, in runs of only `repeats` elements.
        return stack([items] * repeats, -1).flatten(-2)
    shape = (*items.shape[: axis + 1], repeats, *items.shape[axis + 1 :])
    return items.unsqueeze(axis + 1).expand(shape).clone().flatten(axis, axis + 1)


@op(at="dyngraph")
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors in the shape that they broadcast to."""
    shape = broadcast_shapes(*(as_tensor_operand("broadcast_tensors", each).shape for each in tensors))
    return tuple(each.expand(shape) for each in tensors)


@op(at="dyngraph")
def meshgrid(*tensors: Tensor | Sequence[Tensor], indexing: str | None = None) -> tuple[Tensor, ...]:
    """Views in which each vector runs along a dimension of its own. "xy" swaps the first two; the default is "ij"."""
    vectors = _unpacked("meshgrid", tensors)
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f"meshgrid: indexing must be 'ij' or 'xy', got {indexing!r}")
    if len({(each.dtype, each.device) for each in vectors}) != 1 or any(each.ndim > 1 for each in vectors):
        found = [(each.dtype.name, str(each.device), tuple(each.shape)) for each in vectors]
        raise RuntimeError(f"meshgrid: expected vectors of one dtype on one device, got {found}")
    count = len(vectors)
    lines = (each.reshape(each.numel(), *(1,) * (count - 1 - dim)) for dim, each in enumerate(vectors))
    grids = broadcast_tensors(*lines)
    return tuple(grid.transpose(0, 1) for grid in grids) if indexing == "xy" and count > 1 else grids


def _raised(input: Tensor, rank: int) -> Tensor:
    """A vector becomes a row, and a matrix gets a last dimension."""
    while input.ndim < rank:
        input = input.unsqueeze(2 if input.ndim == 2 else 0)
    return input


def _at_least(rank: int) -> Callable[..., Any]:
    def at_least(*tensors: Tensor | Sequence[Tensor]) -> Any:
        results = tuple(_raised(each, rank) for each in _unpacked(at_least.__name__, tensors))
        return results[0] if len(tensors) == 1 and isinstance(tensors[0], Tensor) else results

    at_least.__name__ = at_least.__qualname__ = f"atleast_{rank}d"
    at_least.__doc__ = f"Each tensor, or a view of it with dimensions of size 1 added until it has {rank}."
    return op(at_least, at="dyngraph")


atleast_1d, atleast_2d, atleast_3d = _at_least(1), _at_least(2), _at_least(3)


@op(at="dyngraph", out=True)
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join side by side: vectors end to end, others along the second dimension."""
    parts = [_raised(each, 1) for each in _tensors("hstack", tensors)]
    return cat(parts, 1 if parts and parts[0].ndim > 1 else 0)


@op(at="dyngraph", aliases="row_stack", out=True)
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along the first dimension; a vector is a row."""
    return cat([_raised(each, 2) for each in _tensors("vstack", tensors)], 0)


@op(at="dyngraph", out=True)
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along the third dimension, after `atleast_3d`."""
    return cat([_raised(each, 3) for each in _tensors("dstack", tensors)], 2)


@op(at="dyngraph", out=True)
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along the second dimension; a vector is a column."""
    parts = _tensors("column_stack", tensors)
    return cat([each if each.ndim > 1 else each.reshape(each.numel(), 1) for each in parts], 1)


@op
def tensor_split(
    input: Tensor,
    indices_or_sections: Tensor | Shape | None = None,
    dim: int = 0,
    *,
    sections: int | None = None,
    indices: Sequence[int] | None = None,
) -> tuple[Tensor, ...]:
    """Views along a dimension: so many, whose sizes differ by at most one, or cut at the listed indices."""
    op = "tensor_split"
    axis = normalize_dim(op, dim, _of_rank(op, input, 1).ndim)
    given = [each for each in (indices_or_sections, sections, indices) if each is not None]
    if len(given) != 1:
        raise TypeError(f"{op}: expected either sections or indices, got {given or None}")
    cuts = as_index(op, given[0]).tolist() if isinstance(given[0], Tensor) else given[0]
    if not isinstance(cuts, Sequence):
        if operator.index(cuts) <= 0:
            raise RuntimeError(f"{op}: the number of sections must be positive, got {cuts}")
        size, longer = divmod(input.size(axis), cuts)
        if cuts > max(input.size(axis), MOST_EMPTY_SECTIONS):
            raise RuntimeError(f"{op}: {cuts} sections are too many for a dimension of size {input.size(axis)}")
        cuts = [section * size + min(section, longer) for section in range(1, cuts)]
    before = (slice(None),) * axis
    return tuple(input[(*before, slice(*ends))] for ends in itertools.pairwise([0, *_listed(cuts), None]))


def _splitting(name: str, dim: int, least: int, doc: str) -> Callable[..., tuple[Tensor, ...]]:
    def split(input: Tensor, indices_or_sections: Shape) -> tuple[Tensor, ...]:
        axis = min(dim, _of_rank(name, input, least).ndim - 1)
        if not isinstance(indices_or_sections, Sequence) and input.size(axis) % max(indices_or_sections, 1):
            raise RuntimeError(f"{name}: size {input.size(axis)} does not divide into {indices_or_sections} sections")
        return tensor_split(input, indices_or_sections, axis)

    split.__name__ = split.__qualname__ = name
    split.__doc__ = f"`tensor_split` along {doc}. A number of sections must divide it."
    return op(split)


vsplit = _splitting("vsplit", 0, 2, "the first dimension")
hsplit = _splitting("hsplit", 1, 1, "the second dimension, or a vector's only one")
dsplit = _splitting("dsplit", 2, 3, "the third dimension")
