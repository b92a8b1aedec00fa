"""Tensors as entries, and back, keeping which of them share memory.

Tensors whose memory overlaps get one *storage*, and each is a *window* on it. A storage is filled from *pieces*:
entries, each with a window of its own. In the usual case all of these are one contiguous tensor. Sizes are in elements.
"""

from collections.abc import Callable, Iterator, Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._core import MAX_TENSOR_RANK, Device, DType, Tensor, address_of, as_dtype, empty, from_numpy, strided_view
from .container import Payload, Reader, allocating, blocks_of
from .elements import CODES
from .json_text import from_json, to_json
from .limits import MAX_BYTES, parse_sizes

LAYOUT = "dyngraph.layout"


class Window(NamedTuple):
    """Where the elements of a tensor lie in flat memory."""

    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def dense(cls, shape: tuple[int, ...]) -> "Window":
        return cls(0, shape, tuple(prod(shape[dim + 1 :]) for dim in range(len(shape))))

    def extent(self) -> tuple[int, int]:
        """The lowest position, and one past the highest."""
        if 0 in self.shape:
            return self.offset, self.offset
        low = high = self.offset
        for size, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                low += (size - 1) * stride
            else:
                high += (size - 1) * stride
        return low, high + 1

    def steps(self) -> tuple[tuple[int, int], ...]:
        """The stride and size of each dimension that moves, innermost first. Flips and transposes do not change it."""
        dims = zip(self.strides, self.shape, strict=True)
        return tuple(sorted((abs(stride), size) for stride, size in dims if stride and size > 1))

    def unexpanded(self) -> "Window":
        shape = tuple(size if stride else min(size, 1) for size, stride in zip(self.shape, self.strides, strict=True))
        return Window(self.offset, shape, self.strides)

    def is_reversed(self) -> bool:
        return any(stride < 0 for stride in self.strides)

    def never_repeats(self) -> bool:
        """Whether each stride is beyond the reach of the shorter ones."""
        reach = 0
        for stride, size in self.steps():
            if stride <= reach:
                return False
            reach += stride * (size - 1)
        return True

    def without_gaps(self) -> "Window":
        """The same order of elements in the least memory. The window must never repeat."""
        packed, count = {}, 1
        for stride, size in self.steps():
            packed[stride], packed[-stride] = count, -count
            count *= size
        dims = zip(self.shape, self.strides, Window.dense(self.shape).strides, strict=True)
        strides = tuple(packed.get(stride, 0) if size > 1 else usual for size, stride, usual in dims)
        return Window(-Window(0, self.shape, strides).extent()[0], self.shape, strides)


class Member(NamedTuple):
    """A tensor to save, as a window on all the memory of its device."""

    name: str
    tensor: Tensor
    window: Window
    low: int
    high: int


def tensor_payload(shape: tuple[int, ...], *parts: Tensor) -> Payload:
    """An entry with the elements of the parts, one after another. Only a block at a time leaves the device."""

    def blocks() -> Iterator[bytes]:
        for part in parts:
            for block in blocks_of(part.detach(), part.element_size()):
                yield block.contiguous().cpu().numpy().tobytes()

    return Payload(CODES[parts[0].dtype.name], shape, blocks)


def pack(tensors: Mapping[str, Tensor], new_name: Callable[[str], str]) -> tuple[dict[str, Payload], str]:
    """The entries that hold the tensors, and the layout that puts them together again."""
    payloads = {}
    storages: list[dict[str, Any]] = []
    views: dict[str, Any] = dict.fromkeys(tensors)
    # In the order of the names, so that the file does not depend on where the allocator put things.
    ranks = {name: rank for rank, name in enumerate(tensors)}
    for group in sorted(_overlapping(tensors), key=lambda group: ranks[group[0].name]):
        windows, size = _place(group)
        first, pieces = group[0].tensor, {}
        for name, window, payload in () if first.is_meta else _pieces(group, windows, size, new_name):
            payloads[name] = payload
            pieces[name] = window
        for member, window in zip(group, windows, strict=True):
            views[member.name] = (len(storages), window)
        fields = {"device": str(first.device), "size": size, "pieces": pieces}
        storages.append(fields | {"dtype": first.dtype.name} if first.is_meta else fields)
    return payloads, to_json({"storages": storages, "tensors": views})


def _overlapping(tensors: Mapping[str, Tensor]) -> Iterator[list[Member]]:
    """Groups whose ranges of addresses overlap, each in the order of addresses."""
    kinds: dict[tuple[Device, DType], list[Member]] = {}
    for name, tensor in tensors.items():
        window = Window(address_of(tensor) // tensor.element_size(), tuple(tensor.shape), tensor.stride())
        member = Member(name, tensor.detach(), window, *window.extent())
        if tensor.numel():
            kinds.setdefault((tensor.device, tensor.dtype), []).append(member)
        else:
            yield [member]
    for members in kinds.values():
        group: list[Member] = []
        end = 0
        for member in sorted(members, key=lambda member: member.low):
            if group and member.low >= end:
                yield group
                group = []
            group.append(member)
            end = max(end, member.high)
        yield group


def _place(group: list[Member]) -> tuple[list[Window], int]:
    """Each member's window on the group's storage, and the size of that storage."""
    first = group[0]
    if first.low == first.high or (len(group) == 1 and first.tensor.is_contiguous()):
        return [Window.dense(first.window.shape)], first.high - first.low
    if len({(member.low, member.window.steps()) for member in group}) == 1 and first.window.never_repeats():
        windows = [member.window.without_gaps() for member in group]
    else:
        windows = [member.window._replace(offset=member.window.offset - first.low) for member in group]
    return windows, max(window.extent()[1] for window in windows)


def _pieces(
    group: list[Member], windows: list[Window], size: int, new_name: Callable[[str], str]
) -> Iterator[tuple[str, Window, Payload]]:
    """The least that must be written: a member that fills the storage, each distinct member, or the whole range."""
    distinct: dict[object, tuple[Member, Window]] = {}
    for member, window in zip(group, windows, strict=True):
        if prod(window.shape) == size and window.unexpanded() == window and window.never_repeats():
            yield member.name, window, tensor_payload(window.shape, member.tensor)
            return
        distinct.setdefault((member.low, window.steps()), (member, window.unexpanded()))
    if sum(prod(window.shape) for _, window in distinct.values()) <= size:
        for member, window in distinct.values():
            # An entry has a tensor's name only if it is exactly that tensor, since other readers see only entries.
            name = member.name if window.shape == member.window.shape else new_name(f"{member.name}:storage")
            yield name, window, tensor_payload(window.shape, member.tensor[tuple(map(slice, window.shape))])
        return
    yield new_name(f"{group[0].name}:storage"), Window.dense((size,)), _whole(group, size)


def _whole(group: list[Member], size: int) -> Payload:
    """All of the group's storage, in order."""
    first = group[0]
    if size < max(member.high for member in group) - first.low:
        # Its gaps have been taken out.
        strides, shape = zip(*reversed(first.window.steps()), strict=True)
        return tensor_payload((size,), strided_view(first.tensor, first.low - first.window.offset, shape, strides))
    # Members made from overlapping arrays each reach only their own part of the range.
    parts, end = [], first.low
    for member in group:
        if member.high > end:
            parts.append(strided_view(member.tensor, end - member.window.offset, (member.high - end,), (1,)))
            end = member.high
    return tensor_payload((size,), *(parts or [first.tensor]))


def flat_storages(tensors: list[Tensor]) -> Iterator[tuple[Payload, dict[int, Window]]]:
    """Each storage in one piece, and the windows of its tensors, by their positions in the list."""
    groups = _overlapping({str(index): tensor for index, tensor in enumerate(tensors)})
    for group in sorted(groups, key=lambda group: min(int(member.name) for member in group)):
        windows, size = _place(group)
        yield _whole(group, size), {int(member.name): window for member, window in zip(group, windows, strict=True)}


class Storage(NamedTuple):
    """A storage in a file."""

    device: str
    size: int
    pieces: dict[str, Window]
    dtype: DType | None = None  # on the meta device, where there are no pieces to tell

    @classmethod
    def of_entry(cls, name: str, shape: tuple[int, ...]) -> "Storage":
        return cls("cpu", prod(shape), {name: Window.dense(shape)})

    def allocate(self, reader: Reader) -> Tensor:
        """Flat memory on the CPU, or what stands for it on the meta device."""
        if not self.pieces:
            return empty(self.size, dtype=self.dtype, device="meta")
        name, window = next(iter(self.pieces.items()))
        dtype = reader.dtype(name)
        with allocating(reader.source, name, self.size * dtype.itemsize):
            if prod(window.unexpanded().shape) == self.size and window.never_repeats():
                return empty(self.size, dtype=dtype, device="cpu")
            # The system lends zeroed pages only as they are touched.
            return from_numpy(np.zeros(self.size, empty(0, dtype=dtype, device="cpu").numpy().dtype))

    def fill(self, reader: Reader, memory: Tensor, name: str) -> None:
        """Read one piece into place."""
        reader.read_into(name, view(reader, memory, self.pieces[name]).numpy())


def check_rank(reader: Reader, name: str, window: Window) -> None:
    """Refuse now what `view` would after reading the data."""
    if len(window.shape) > MAX_TENSOR_RANK:
        raise reader.source.error(
            f"holds a tensor that dyngraph cannot make: {name!r} has {len(window.shape)} dimensions, "
            f"and the limit is {MAX_TENSOR_RANK}"
        )


def view(reader: Reader, memory: Tensor, window: Window) -> Tensor:
    """The window on flat memory."""
    try:
        if window.strides == Window.dense(window.shape).strides:
            return memory[window.offset : window.offset + prod(window.shape)].view(window.shape)
        return strided_view(memory, *window)
    except (OverflowError, RuntimeError, ValueError) as error:
        raise reader.source.error(f"holds a tensor that dyngraph cannot make: {error}") from None


def read_layout(reader: Reader) -> tuple[list[Storage], dict[str, tuple[int, Window]]]:
    """The file's storages, and each tensor's storage and window. Without a layout, each entry is a tensor."""
    entries = reader.entries
    if not reader.is_ours or LAYOUT not in reader.metadata:
        storages = [Storage.of_entry(name, entry.shape) for name, entry in entries.items()]
        return storages, {name: (index, storages[index].pieces[name]) for index, name in enumerate(entries)}
    with reader.source.parsing("layout"):
        layout = from_json(reader.metadata[LAYOUT])
        storages = [_parse_storage(reader, **fields) for fields in layout["storages"]]
        names = [name for storage in storages for name in storage.pieces]
        if len(set(names)) < len(names):
            raise ValueError("an entry belongs to two storages")
        tensors = {}
        for name, (index, window) in layout["tensors"].items():
            tensors[name] = range(len(storages)).index(index), parse_window(storages[index].size, *window)
        return storages, tensors


def _parse_storage(reader: Reader, device: str, size: int, pieces: dict[str, Any], dtype: str = "") -> Storage:
    parse_sizes([size])
    if device == "meta" and not pieces and dtype in CODES and size * as_dtype(dtype).itemsize <= MAX_BYTES >> 4:
        return Storage(device, size, {}, as_dtype(dtype))
    windows = {name: parse_window(size, *window) for name, window in pieces.items()}
    if len({reader.entries[name].code for name in windows}) != 1:
        raise ValueError("the pieces of a storage must have one dtype")
    for name, window in windows.items():
        if window.shape != reader.entries[name].shape:
            raise ValueError(f"{name!r} has shape {reader.entries[name].shape}, not {window.shape}")
    extents = [window.extent() for window in windows.values()]
    if max(high for _, high in extents) != size or type(device) is not str:
        raise ValueError(f"the pieces do not make a storage of {size:,} elements on {device!r}")
    return Storage(device, size, windows)


def parse_window(size: int, offset: int, shape: list[int], strides: list[int]) -> Window:
    window = Window(offset, parse_sizes(shape), tuple(strides))
    if len(shape) != len(strides) or not all(type(n) is int and abs(n) <= MAX_BYTES for n in (offset, *strides)):
        raise ValueError(f"the offset and strides do not suit the shape {window.shape}")
    low, high = window.extent()
    if low < 0 or high > size:
        raise ValueError(f"{window} lies outside a storage of {size:,} elements")
    return window
