"""Indices that hold tensors, lists, arrays or masks. All of them become one gather along one merged dimension."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..layout import broadcast_shapes
from ..tensor import Tensor, is_grad_enabled
from .arithmetic import where
from .checks import NUMBERS, as_tensor_operand
from .creation import count_up, tensor
from .joining import cat
from .ordering import searchsorted
from .picking import put_slices, scatter_sum, take_slices, wrap_indices
from .slicing import advanced
from .sorting import flat_nonzero

OP = "indexing"


class Selection(NamedTuple):
    view: Tensor  # after the basic part of the index
    dims: list[int]  # of the view, which the tensors index
    positions: Tensor  # within those dimensions, merged

    def in_front(self) -> Tensor:
        return self.view.permute(self.dims + [dim for dim in range(self.view.ndim) if dim not in self.dims])

    def result_dim(self) -> int:
        """Indexed dimensions that are neighbours keep their place; others move to the front."""
        return self.dims[0] if self.dims[-1] - self.dims[0] == len(self.dims) - 1 else 0


def _as_index(item: Any, input: Tensor) -> Any:
    if isinstance(item, list | tuple | range | np.ndarray | bool | np.bool_):
        unsigned = isinstance(item, np.ndarray) and item.dtype.kind == "u" and item.itemsize > 1
        given, item = item, tensor(item, "int64" if unsigned else None, input.device)
        if item.numel() == 0 and not isinstance(given, np.ndarray):
            item = item.long()
    if isinstance(item, Tensor):
        if item.is_floating_point() or item.dtype.name == "uint8":
            raise IndexError(f"{OP}: an index tensor must be of signed integers or bools, got {item.dtype.name}")
        if item.ndim == 0 and item.dtype.name != "bool":
            return int(item)
        return item.to(input.device) if input.is_cuda and not item.is_cuda else item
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
            basic += [slice(None)] * width or [None]
            tensors.append((item, range(dim, dim + max(width, 1))))
            dim += max(width, 1)
        else:
            basic.append(item)
            dim += input.ndim - sum(map(_width, items)) if item is Ellipsis else item is None or isinstance(item, slice)
    view = input[tuple(basic)]
    if not tensors:
        return Selection(view.unsqueeze(0), [0], count_up(OP, 1, input.device).squeeze())
    merged = None
    for item, dims in tensors:
        sizes = tuple(view.shape[dims.start : dims.stop])
        positions = _positions(item, sizes)
        if merged is not None:
            try:
                broadcast_shapes(merged.shape, positions.shape)
            except RuntimeError as error:
                raise IndexError(f"{OP}: the index tensors do not fit together: {error}") from None
            # A bad index on a GPU is -1 until the next wait, and must not become a valid one.
            positions = where(positions < 0, -1, merged * math.prod(sizes) + positions)
        merged = positions
    assert merged is not None
    return Selection(view, [dim for _, dims in tensors for dim in dims], merged)


def read(input: Tensor, index: tuple[Any, ...]) -> Tensor:
    selection = _select(input, index)
    place = selection.result_dim()
    source = selection.view if place else selection.in_front()
    return take_slices(OP, source.flatten(place, place + len(selection.dims) - 1), place, selection.positions)


def _covers(mask: Any, target: Tensor) -> bool:
    """Whether it is a mask over the target's leading dimensions, on its device."""
    is_mask = isinstance(mask, Tensor) and mask.dtype.name == "bool" and mask.device == target.device
    return is_mask and mask.shape == target.shape[: mask.ndim]


def write(target: Tensor, index: tuple[Any, ...], value: Tensor | float) -> None:
    """Of several writes to one element the last wins, and only it gets a gradient."""
    mask: Any = index[0] if len(index) == 1 else None
    if isinstance(value, int | float) and _covers(mask, target):
        # Counting the mask's elements would wait for a GPU.
        filler = target.new_empty(()).fill_(value)
        target.masked_fill_(mask.reshape(mask.shape + (1,) * (target.ndim - mask.ndim)), filler)
        return
    selection = _select(target, index)
    front, positions, place = selection.in_front(), selection.positions, selection.result_dim()
    indexed, rest = front.shape[: len(selection.dims)], front.shape[len(selection.dims) :]
    direct = front.is_contiguous() and not (is_grad_enabled() and front.requires_grad)
    if direct and isinstance(value, NUMBERS) and positions.numel():
        # It does not matter which of several equal writes is the last.
        filler = target.new_empty(positions.numel(), *rest)
        filler[...] = value
        put_slices(OP, front.view(math.prod(indexed), *rest), positions, filler)
        return
    values = target.new_empty(rest[:place] + positions.shape + rest[place:])
    values[...] = value if isinstance(value, NUMBERS) else as_tensor_operand(OP, value)
    if positions.numel() == 0:
        # Nothing changes, but the value joins the graph, as it does with any other mask.
        if values.requires_grad:
            target.add_(values.sum())
        return
    values = values.movedim(list(range(place, place + positions.ndim)), list(range(positions.ndim)))
    values = values.reshape(positions.numel(), *rest)

    ordered, order = positions.reshape(-1).sort()
    if direct and not values.requires_grad:
        # Touch only the slices that are named. Every write to one of them carries the last value.
        winners = take_slices(OP, order, 0, searchsorted(ordered, ordered, right=True) - 1)
        put_slices(OP, front.view(math.prod(indexed), *rest), ordered, take_slices(OP, values, 0, winners))
        return
    last = cat([ordered[1:].ne(ordered[:-1]), ordered.new_ones(1, dtype="bool")])
    # For each slice of the target: 0 if it stays, else one more than the number of the value that it takes.
    winners = scatter_sum(OP, (order + 1) * last, 0, ordered, math.prod(indexed))
    taken = take_slices(OP, values, 0, (winners - 1).clamp_min(0).reshape(indexed))
    front.copy_(where((winners > 0).reshape(indexed + (1,) * len(rest)), taken, front))


advanced.update(read=read, write=write)
