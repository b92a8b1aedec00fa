"""Tensors in memory that other processes can map. `multiprocessing` moves there each tensor that it sends."""

import os
import sys
import weakref
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from threading import get_ident
from types import ModuleType
from typing import Any

from ...dtypes import DType
from ...tensor import Tensor
from ..create.constructors import tensor
from ..define import op
from .arenas import Arena, Census, cover, has_whole_pages, memory_of, move
from .arrays import from_address, is_read_only, strided_view
from .protocols import Elements

# An arena takes a file descriptor, so small storages of like size share one. Its slots are never used again, since
# another process may still have them.
SLOTS, POOLED_BYTES = 256, 4 << 20
_filling: dict[int, tuple[Arena, Iterator[int]]] = {}
_mapped: "weakref.WeakValueDictionary[bytes, Arena]" = weakref.WeakValueDictionary()
# By thread, that of the message which is being pickled.
_censuses: "weakref.WeakValueDictionary[int, Census]" = weakref.WeakValueDictionary()


class Block:
    """The part of an arena that a storage lies in."""

    former: Tensor | None = None  # on the memory that it was copied from
    moved_by: int | None = None  # the process that shared it only by sending it

    def __init__(self, arena: Arena, start: int, size: int) -> None:
        self.arena, self.start, self.size = arena, start, size


def _new_arena(size: int) -> Arena:
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("dyngraph-tensors")
    else:
        import tempfile

        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    arena = Arena(descriptor, size, os.urandom(16))
    os.ftruncate(descriptor, size)
    _mapped[arena.name] = arena
    return arena


def _new_block(size: int) -> Block:
    slot = max(64, 1 << (size - 1).bit_length())
    if slot >= POOLED_BYTES:
        return Block(_new_arena(size), 0, size)
    while True:
        if (filling := _filling.get(slot)) and (start := next(filling[1], None)) is not None:
            return Block(filling[0], start, size)
        capacity = min(SLOTS * slot, POOLED_BYTES)
        _filling[slot] = _new_arena(capacity), iter(range(0, capacity, slot))


def _share(source: Tensor, census: Census, leave_arrays: bool) -> Block:
    size = memory_of(source)[2]
    if has_whole_pages(source):
        block = Block(_new_arena(size), 0, size)
        cover(source, block.arena, block)
        return block
    tensors, exported = census.find(source)
    if exported and leave_arrays:
        tensors = Census().find(source)[0]  # The other one may be older than a view.
    elif exported:
        raise RuntimeError(
            f"share_memory_: a NumPy array or a pending checkpoint shows the memory of this tensor of shape "
            f"{tuple(source.shape)}, and cannot be moved with it; call share_memory_() first"
        )
    block = _new_block(size)
    # A DLPack capsule or a kernel that is running may have the old address, through one of the other tensors.
    if any(each is not source and each is not source._base for each in tensors):
        block.former = source.detach()
    move(tensors, block.arena.address + block.start, size, block)
    return block


def _block_of(source: Tensor) -> Block | None:
    lender = memory_of(source)[0]
    return lender if isinstance(lender, Block) else None


@op(at="Tensor")
def is_shared(self: Tensor) -> bool:
    """Whether the elements are in memory that other processes can map."""
    return _block_of(self) is not None


@op(at="Tensor")
def share_memory_(self: Tensor) -> Tensor:
    """Move the storage, with all its views, to memory that the children of `multiprocessing` share."""
    if not self.is_cpu:
        raise RuntimeError(f"share_memory_: only CPU tensors can be shared between processes, got one on {self.device}")
    if memory_of(self)[2]:
        (_block_of(self) or _share(self, Census(), leave_arrays=False)).moved_by = None
    return self


# Between processes


def _send_arena(arena: Arena) -> tuple[Any, ...]:
    from multiprocessing.context import get_spawning_popen
    from multiprocessing.reduction import DupFd

    if (starting := get_spawning_popen()) is not None:
        # The child inherits the descriptor itself, which must stay open until then.
        vars(starting).setdefault("_arenas", []).append(arena)
    return _receive_arena, (DupFd(arena.descriptor), arena.size, arena.name)


def _receive_arena(handle: Any, size: int, name: bytes) -> Arena | None:
    try:
        descriptor = handle.detach()
    except (ConnectionError, EOFError, FileNotFoundError):
        return _mapped.get(name)  # The sender has ended.
    os.set_inheritable(descriptor, False)
    return _mapped.setdefault(name, Arena(descriptor, size, name))


def _send(elements: Elements) -> tuple[Any, ...]:
    from multiprocessing.context import get_spawning_popen
    from multiprocessing.process import parent_process

    source = elements.source
    upward = parent_process() is not None and get_spawning_popen() is None
    if source.is_cuda or is_read_only(source) or not source.numel():
        # What a child wrote to its copy would be lost.
        read_only = is_read_only(source) or (source.is_cuda and not upward)
        return _receive_copy, (elements.__array__(), source.dtype, source.device, read_only)
    if (block := _block_of(source)) is None:
        elements.kept = census = _censuses.setdefault(get_ident(), Census())
        block = _share(source, census, leave_arrays=True)
        block.moved_by = os.getpid()
    # A child often sends its result and ends, and then nobody is left to hand the memory over.
    spare = (elements.__array__(), source.dtype) if upward and block.moved_by == os.getpid() else None
    offset = (source.data_ptr() - block.arena.address - block.start) // source.element_size()
    window = offset, tuple(source.shape), source.stride()
    return _receive, (block.arena, block.start, block.size, source.dtype, window, spare)


def _receive(arena: Arena | None, start: int, size: int, dtype: DType, window: Any, spare: Any) -> Tensor:
    if arena is not None:
        block = Block(arena, start, size)
        whole = from_address("receive", arena.address + start, (size // dtype.itemsize,), None, dtype, "cpu", block)
        return strided_view(whole, *window)
    if spare is None:
        raise ConnectionError(
            f"receive: the process that sent a shared tensor of shape {window[1]} has ended; keep it running until "
            "the tensor has been received"
        )
    return tensor(spare[0], spare[1], "cpu")


def _receive_copy(values: Any, dtype: DType, device: Any, read_only: bool) -> Tensor:
    copy = tensor(values, dtype, device)
    if not read_only or not copy.numel():
        return copy
    return from_address("receive", copy.data_ptr(), copy.shape, None, dtype, device, copy, True)


def _register(reduction: Any) -> None:
    reduction.ForkingPickler.register(Elements, _send)
    reduction.ForkingPickler.register(Arena, _send_arena)


class _RegisterOnImport:
    """`multiprocessing` is slow to import, so its pickler learns of tensors only when the program imports it."""

    def find_spec(self, name: str, path: Any, target: object = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name == REDUCTION else None
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                _register(module)

            spec.loader.exec_module = execute_and_register
        return spec  # type: ignore[no-any-return]


REDUCTION = "multiprocessing.reduction"
if REDUCTION in sys.modules:
    _register(sys.modules[REDUCTION])
else:
    sys.meta_path.insert(0, _RegisterOnImport())
os.register_at_fork(after_in_child=_filling.clear)
os.register_at_fork(after_in_child=_censuses.clear)
