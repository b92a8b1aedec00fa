"""Objects between processes. A message is a pickle and then its large arrays, which are read straight into place.

A pipe holds too little for a worker to get ahead, so large messages wait in a spool: a file whose slots are reused.
"""

import contextlib
import fcntl
import io
import os
import pickle
import signal
import weakref
from itertools import accumulate
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from ..._core import Tensor, empty, from_numpy

Message = list[memoryview]

_LARGE = 1 << 16
_CAPACITY = 1 << 20
_SLOT = 1 << 40  # Only what is written takes up memory.

_private: "weakref.WeakKeyDictionary[Connection, os.stat_result]" = weakref.WeakKeyDictionary()


def keep_private(*ends: Connection) -> None:
    """Have forked children close these ends, so that the other side sees the pipe end when this process does."""
    _private.update({end: os.fstat(end.fileno()) for end in ends})


def _close_private() -> None:
    for end, file in list(_private.items()):
        # Another thread may have been closing it at the fork, and its number may be that of another file by now.
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(end.fileno()), file):
                end.close()
    _private.clear()


os.register_at_fork(after_in_child=_close_private)


def widen(end: Connection) -> None:
    """Fewer turns between writer and reader, where the system allows it."""
    with contextlib.suppress(AttributeError, OSError):
        fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, _CAPACITY)


def die_with(lifeline: Connection | int) -> None:
    """Have Linux kill this process when the pipe's other end closes, even if native code holds the interpreter."""
    if hasattr(fcntl, "F_SETSIG"):
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A plain tensor is rebuilt on the memory that it arrives in."""
        if type(value) is not Tensor or not value.is_cpu or value.requires_grad or value.dtype.name == "bfloat16":
            return NotImplemented
        return from_numpy, (np.require(value.numpy(), requirements=["C", "W"]),), vars(value) or None


def encode(value: object) -> Message:
    """It shows the value's own memory, so it must be sent before that changes."""
    arrays: Message = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _LARGE:
            return True
        arrays.append(buffer.raw())
        return False

    stream = io.BytesIO()
    _Pickler(stream, 5, buffer_callback=stays_inside).dump(value)
    return [stream.getbuffer(), *arrays]


def decode(parts: list[Any]) -> Any:
    return pickle.loads(parts[0], buffers=parts[1:])


def new_spool() -> Connection | None:
    """A nameless file in memory, where the system has them. As a Connection it can be handed to any kind of child."""
    try:
        return Connection(os.memfd_create("dyngraph-batches"))
    except (AttributeError, OSError):
        return None


def _write(descriptor: int, data: memoryview, offset: int | None = None) -> None:
    done = 0
    while done < len(data):
        rest = data[done:]
        done += os.write(descriptor, rest) if offset is None else os.pwrite(descriptor, rest, offset + done)


def _read(descriptor: int, size: int, offset: int | None) -> np.ndarray:
    # The engine's pool keeps freed blocks, whose pages need not be faulted in again.
    data: np.ndarray = empty(size, dtype="uint8", device="cpu").numpy()
    done = 0
    while done < size:
        rest = [data.data[done:]]
        if not (count := os.readv(descriptor, rest) if offset is None else os.preadv(descriptor, rest, offset + done)):
            raise EOFError
        done += count
    return data


def send(end: Connection, message: Message, spool: Connection | None, slot: int) -> None:
    """A large message waits in that slot of the spool. Without one, or if it is full, it goes through the pipe."""
    sizes = list(map(len, message))
    if sum(sizes) < _LARGE:
        return end.send(bytes(message[0]))
    offsets: list[int | None] = [None] * len(sizes)
    if spool is not None:
        with contextlib.suppress(OSError):
            starts = list(accumulate(sizes[:-1], initial=slot * _SLOT))
            for part, start in zip(message, starts, strict=True):
                _write(spool.fileno(), part, start)
            offsets[:] = starts
    end.send(list(zip(sizes, offsets, strict=True)))
    if offsets[0] is None:
        for part in message:
            _write(end.fileno(), part)


def receive(end: Connection, spool: Connection | None) -> list[Any]:
    """The parts of the next message, on memory of their own. Its slot is free afterwards."""
    header = end.recv()
    if isinstance(header, bytes):
        return [header]
    return [_read((end if spool is None or start is None else spool).fileno(), size, start) for size, start in header]
