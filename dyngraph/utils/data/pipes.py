"""Objects over a pipe. A message is a pickle and then its large arrays, which are read straight into place."""

import contextlib
import fcntl
import io
import os
import pickle
import signal
import weakref
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from ..._core.ops.interop import from_numpy
from ..._core.tensor import Tensor

Message = list[bytes]

_LARGE = 1 << 16
_CAPACITY = 1 << 20

_private: "weakref.WeakSet[Connection]" = weakref.WeakSet()


def keep_private(*ends: Connection) -> None:
    """Have forked children close these ends, so that the other side sees the pipe end when this process does."""
    _private.update(ends)


def _close_private() -> None:
    while _private:
        _private.pop().close()


os.register_at_fork(after_in_child=_close_private)


def widen(end: Connection) -> None:
    """Fewer turns between writer and reader, where the system allows it."""
    with contextlib.suppress(AttributeError, OSError):
        fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, _CAPACITY)


def die_with(lifeline: Connection) -> None:
    """Have Linux kill this process when the pipe's other end closes, even if native code holds the interpreter."""
    if hasattr(fcntl, "F_SETSIG"):
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A plain tensor is rebuilt on the memory that it arrives in."""
        if type(value) is not Tensor or value.is_cuda or value.requires_grad or value.dtype.name == "bfloat16":
            return NotImplemented
        return from_numpy, (np.require(value.numpy(), requirements=["C", "W"]),), vars(value) or None


def encode(value: object) -> Message:
    """A copy, so the value's memory may be reused while the message waits to be sent."""
    arrays: Message = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _LARGE:
            return True
        arrays.append(bytes(buffer.raw()))
        return False

    stream = io.BytesIO()
    _Pickler(stream, 5, buffer_callback=stays_inside).dump(value)
    return [stream.getvalue(), *arrays]


def decode(parts: list[Any]) -> Any:
    return pickle.loads(parts[0], buffers=parts[1:])


def send(end: Connection, message: Message) -> None:
    end.send(list(map(len, message)))
    for part in message:
        left = memoryview(part)
        while left:
            left = left[os.write(end.fileno(), left) :]


def receive(end: Connection) -> list[Any]:
    parts = [np.empty(size, np.uint8) for size in end.recv()]
    for part in parts:
        left = part.data
        while left:
            if not (count := os.readv(end.fileno(), [left])):
                raise EOFError
            left = left[count:]
    return parts
