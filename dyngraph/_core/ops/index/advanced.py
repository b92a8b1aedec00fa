"""Indices that hold tensors, lists, arrays or masks. All of them become one gather along one merged dimension."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...layout import broadcast_shapes
from ...tensor import Tensor
from ...upcalls import UPWARD
from ..create.constructors import count_up, tensor
from ..define import op
from ..define.checks import NUMBER_TYPES, as_tensor_operand
from ..pointwise.where import where
from ..tape.examples import is_batched
from .gather import take_slices, wrap_indices
from .indices import as_source, guard_indices_in_place
from .nonzero import flat_nonzero
from .scatter import send

OP = "indexing"
WHOLE = slice(None)


class Selection(NamedTuple):
    view: Tensor  # after the basic part of the index, with the dimensions that the tensors index side by side
    dim: int  # the first of those
    width: int  # how many they are
    positions: Tensor  # within them, merged


def _as_index(item: Any, input: Tensor) -> Any:
    if isinstance(item, list | tuple | range | np.ndarray | bool | np.bool_):
        unsigned = isinstance(item, np.ndarray) and item.dtype.kind == "u" and item.itemsize > 1
        given, item = item, tensor(item, "int64" if unsigned else None, "cpu" if input.is_meta else input.device)
        if item.numel() == 0 and not isinstance(given, np.ndarray):
            item = item.long()
    if isinstance(item, Tensor):
        if not item.dtype.element.integers or item.dtype.name == "uint8":
            raise IndexError(f"{OP}: an index tensor must be of signed integers or bools, got {item.dtype.name}")
        if item.ndim == 0 and item.dtype.name != "bool" and not is_batched(item):
            # Without values, any place gives the same result.
            return 0 if item.is_meta and input.is_meta else int(item)
        # On the meta device a mask would lose the values that decide the result's shape.
        return item.to(input.device) if item.is_cpu and not input.is_meta else item
    if not (item is None or item is Ellipsis or isinstance(item, slice) or hasattr(item, "__index__")):
        raise IndexError(f"{OP}: {item!r} is not an integer, slice, None, ..., tensor, list or mask")
    return item


def _width(item: Any) -> int:
    """How many dimensions of the input an item uses up."""
    if isinstance(item, Tensor) and item.dtype.name == "bool":
        return item.ndim
    return 0 if item is None or item is Ellipsis else 1


def _positions(index: Tensor, sizes: tuple[int, ...]) -> Tensor:
    if index.dtype.name == "bool":
        if (index.shape or (1,)) != sizes:
            raise IndexError(f"{OP}: a mask of shape {tuple(index.shape)} does not fit dimensions of sizes {sizes}")
        return flat_nonzero(index)
    return wrap_indices(OP, index, sizes[0])


def _select(input: Tensor, index: tuple[Any, ...]) -> Selection:
    items = [_as_index(item, input) for item in index]
    basic: list[Any] = []
    tensors: list[tuple[Tensor, range]] = []
    dim = 0
    for item in items:
        if isinstance(item, Tensor):
            width = _width(item)
            basic += [WHOLE] * width or [None]
            tensors.append((item, range(dim, dim + max(width, 1))))
            dim += max(width, 1)
        else:
            basic.append(item)
            dim += input.ndim - sum(map(_width, items)) if item is Ellipsis else item is None or isinstance(item, slice)
    # A write to the tensor itself has a cheaper gradient than one through a view.
    whole = len(basic) <= input.ndim and all(isinstance(item, slice) and item == WHOLE for item in basic)
    view = input if whole else input[tuple(basic)]
    if not tensors:
        return Selection(view.unsqueeze(0), 0, 1, count_up(OP, 1, input.device).squeeze())
    merged = None
    for item, dims in tensors:
        sizes = tuple(view.shape[dims.start : dims.stop])
        positions = _positions(item, sizes)
        if input.is_meta and positions.is_cpu:
            positions = positions.to("meta")
        if merged is not None:
            try:
                broadcast_shapes(merged.shape, positions.shape)
            except RuntimeError as error:
                raise IndexError(f"{OP}: the index tensors do not fit together: {error}") from None
            # A bad index on a GPU is -1 until the next wait, and must not become a valid one.
            positions = where(positions < 0, -1, merged * math.prod(sizes) + positions)
        merged = positions
    assert merged is not None
    indexed = [dim for _, dims in tensors for dim in dims]
    # Indexed dimensions that are neighbours keep their place; others move to the front.
    if indexed[-1] - indexed[0] < len(indexed):
        return Selection(view, indexed[0], len(indexed), merged)
    return Selection(view.movedim(indexed, list(range(len(indexed)))), 0, len(indexed), merged)


def read(input: Tensor, index: tuple[Any, ...]) -> Tensor:
    view, dim, width, positions = _select(input, index)
    return take_slices(OP, view, dim, positions, width)


def _covers(mask: Any, target: Tensor) -> bool:
    """Whether it is a mask over the target's leading dimensions, on its device."""
    is_mask = isinstance(mask, Tensor) and mask.dtype.name == "bool" and mask.device == target.device
    return is_mask and mask.shape == target.shape[: mask.ndim]


def write(target: Tensor, index: tuple[Any, ...], value: Tensor | float, reduce: str | None = None) -> None:
    """Of several writes to one element the last wins, and only it gets a gradient."""
    mask: Any = index[0] if len(index) == 1 else None
    # A mask of every element is as large as the target, and counting any mask would wait for a GPU.
    is_number = isinstance(value, int | float) or (is_batched(mask) and not reduce and getattr(value, "ndim", 1) == 0)
    if is_number and _covers(mask, target) and (not target.is_cpu or mask.ndim == target.ndim or is_batched(mask)):
        filler = target.new_empty(()).fill_(value)
        target.masked_fill_(mask.reshape(mask.shape + (1,) * (target.ndim - mask.ndim)), filler)
        return
    view, dim, width, positions = _select(target, index)
    before, after = view.shape[:dim], view.shape[dim + width :]
    shape = before + positions.shape + after
    if isinstance(value, Tensor) and (value.shape, value.dtype, value.device) == (shape, view.dtype, view.device):
        values = value
    else:
        values = target.new_empty(shape)
        values[...] = value if isinstance(value, NUMBER_TYPES) else as_tensor_operand(OP, value)
    if positions.ndim != 1:
        positions, values = positions.reshape(-1), values.reshape(*before, positions.numel(), *after)
    send("index assignment", view, dim, positions, values, reduce, width=width)


@op(in_place="writes")
def index_put(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """`out[indices] = values` on a copy; with `accumulate`, `+=`, where an element that is named twice gets both."""
    op = "index_put"
    if not isinstance(indices, tuple | list):
        raise TypeError(f"{op}: expected a tuple of index tensors, got {type(indices).__name__}")
    key = tuple(as_tensor_operand(op, index) for index in indices)
    write(input, key, as_source(op, values, input), "sum" if accumulate else None)
    return guard_indices_in_place(op, input, *key)


UPWARD.read_advanced, UPWARD.write_advanced = read, write
