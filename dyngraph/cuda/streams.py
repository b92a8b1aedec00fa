"""Queues of work that a device may run side by side, and marks in them."""

import collections
import operator
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import Any, Self, TypeVar

from .._core import (
    Device,
    DeviceLike,
    Setting,
    Tensor,
    current_streams,
    device_index,
    new_stream,
    note_user,
    op,
    opened_devices,
    order_streams_with,
    require_driver,
    synchronize_stream,
)
from .devices import driver_on, set_device

Kind = TypeVar("Kind")

# Cached memory and cuBLAS handles belong to a stream, so streams are never destroyed. As in PyTorch, a device has this
# many of each priority, and gives them out in turn.
POOL_SIZE = 32
HIGHEST_PRIORITY = -3

_pools: dict[tuple[int, int], list[Any]] = collections.defaultdict(list)
_given = collections.Counter[tuple[int, int]]()
# For each device, the streams that the program has made current, by their addresses.
_chosen: dict[int, dict[int, "Stream"]] = {}


class Stream:
    """A queue of work on a device. It keeps in order with another only where it is told to wait.

    A lower `priority` goes first. `with stream:` is short for `with cuda.stream(stream):`.
    """

    def __init__(self, device: DeviceLike = None, priority: int = 0) -> None:
        index, priority = device_index("Stream", device), min(max(operator.index(priority), HIGHEST_PRIORITY), 0)
        pool, turn = _pools[index, priority], _given[index, priority] % POOL_SIZE
        _given[index, priority] += 1
        while len(pool) <= turn:
            pool.append(new_stream(index, priority))
        self._set(index, pool[turn], priority)

    def _set(self, index: int, native: Any, priority: int) -> Self:
        """The default stream has no `native`."""
        self._index, self._native = index, native
        self.device, self.priority = Device("cuda", index), priority
        self.cuda_stream: int = 0 if native is None else native.ptr
        return self

    @contextmanager
    def _on(self, op: str) -> Iterator[ModuleType]:
        """The driver, with this stream current for the library's own purposes."""
        before = current_streams.streams
        _make_current(self)
        try:
            with driver_on(op, self._index) as driver:
                yield driver
        finally:
            current_streams.streams = before

    def wait_event(self, event: "Event") -> None:
        """Have the work that is queued here from now on wait for a mark. The host does not wait."""
        _expect("Stream.wait_event", event, Event).wait(self)

    def wait_stream(self, stream: "Stream") -> None:
        """Have the work that is queued here from now on wait for all that another stream holds now."""
        self.wait_event(_expect("Stream.wait_stream", stream, Stream).record_event())

    def record_event(self, event: "Event | None" = None) -> "Event":
        """Mark the end of what is queued here now."""
        event = Event() if event is None else _expect("Stream.record_event", event, Event)
        event.record(self)
        return event

    def query(self) -> bool:
        """Whether all its work is done."""
        with self._on("Stream.query") as driver:
            return bool(driver.is_idle(driver.stream_address()))

    def synchronize(self) -> None:
        """Wait until all its work is done."""
        with self._on("Stream.synchronize"):
            synchronize_stream(self._index)

    def __enter__(self) -> Self:
        # One serves every block, since it keeps what to restore with the thread.
        vars(self).setdefault("_scope", stream(self)).__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        vars(self)["_scope"].__exit__(*error)

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.cuda_stream

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and (self._index, self.cuda_stream) == (other._index, other.cuda_stream)

    def __hash__(self) -> int:
        return hash((self._index, self.cuda_stream))

    def __repr__(self) -> str:
        return f"<dyngraph.cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"


class Event:
    """A point in a stream, to wait for or to time."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        self._options = {"disable_timing": not enable_timing, "block": blocking}
        self._event: Any = None
        self._index: int | None = None

    def record(self, stream: Stream | None = None) -> None:
        """Mark the end of what is queued now on a stream, by default the current one."""
        stream = current_stream() if stream is None else _expect("Event.record", stream, Stream)
        with stream._on("Event.record") as driver:
            if self._index != stream._index:
                self._event, self._index = driver.Event(**self._options), stream._index
            self._event.record()

    def wait(self, stream: Stream | None = None) -> None:
        """Have a stream, by default the current one, wait for the work before the mark. The host does not wait."""
        stream = current_stream() if stream is None else _expect("Event.wait", stream, Stream)
        if self._event is not None:
            with stream._on("Event.wait") as driver:
                driver.wait_for(driver.stream_address(), self._event)

    def query(self) -> bool:
        """Whether the work before the mark is done. It raises if the device has failed."""
        return self._event is None or bool(require_driver("Event.query").has_happened(self._event))

    def synchronize(self) -> None:
        """Wait for the work before the mark."""
        if self._event is not None:
            self._event.synchronize()

    def elapsed_time(self, end_event: "Event") -> float:
        """The milliseconds from this mark to another. It waits for both."""
        for event in (self, end_event):
            if not isinstance(event, Event) or event._event is None or event._options["disable_timing"]:
                raise RuntimeError("Event.elapsed_time: both events need enable_timing=True and a call of record()")
            event.synchronize()
        if self._index != end_event._index:
            raise RuntimeError(f"Event.elapsed_time: the events are on cuda:{self._index} and cuda:{end_event._index}")
        with driver_on("Event.elapsed_time", self._index) as driver:
            return float(driver.elapsed_milliseconds(self._event, end_event._event))


def _expect(op: str, value: Kind, kind: type[Kind]) -> Kind:
    if not isinstance(value, kind):
        raise TypeError(f"{op}: expected a cuda.{kind.__name__}, got {type(value).__name__}")
    return value


def _make_current(stream: Stream) -> None:
    others = {index: native for index, native in current_streams.streams.items() if index != stream._index}
    current_streams.streams = others if stream._native is None else {**others, stream._index: stream._native}


def default_stream(device: DeviceLike = None) -> Stream:
    """The stream that every thread starts with."""
    return Stream.__new__(Stream)._set(device_index("default_stream", device), None, 0)


def current_stream(device: DeviceLike = None) -> Stream:
    """The stream that this thread's work on a device goes to."""
    return _among(current_streams.streams, device_index("current_stream", device))


def _among(streams: Mapping[int, Any], index: int) -> Stream:
    native = streams.get(index)
    priority = 0 if native is None else next(key[1] for key, pool in list(_pools.items()) if native in pool)
    return Stream.__new__(Stream)._set(index, native, priority)


def wait_for_streams(earlier: Mapping[int, Any]) -> None:
    """Have this thread's current streams wait for those that were current at another time, or in another thread."""
    own = current_streams.streams
    for index in own.keys() | earlier.keys():
        if own.get(index) is not earlier.get(index):
            _among(own, index).wait_stream(_among(earlier, index))


def set_stream(stream: Stream | None) -> None:
    """Make a stream, and its device, the current ones of this thread. CuPy's current stream follows."""
    if stream is None:
        return
    set_device(_expect("set_stream", stream, Stream)._index)
    _make_current(stream)
    (stream._native or require_driver("set_stream").DEFAULT_STREAM).use()
    if stream._native is not None:
        _chosen.setdefault(stream._index, {0: default_stream(stream._index)})[stream.cuda_stream] = stream
        order_streams_with(_order_around_backward)


def stream(stream: Stream | None) -> Setting:
    """`set_stream` inside a `with` block. None changes nothing."""
    if stream is None:
        return Setting(lambda: None, set_stream, None)
    index = _expect("stream", stream, Stream)._index

    def restore(streams: tuple[Stream, ...]) -> None:
        for each in streams:
            set_stream(each)

    return Setting(lambda: (current_stream(index), current_stream()), restore, (stream,))


def _order_around_backward(is_over: bool) -> None:
    """Backward runs on the current streams, but reads, and then frees, what forward may have made on any."""
    for index in opened_devices():
        own = current_stream(index)
        for other in list(_chosen.get(index, {}).values()):
            if other != own:
                later, earlier = (other, own) if is_over else (own, other)
                later.wait_stream(earlier)


@op(at="Tensor", complex=True)
def record_stream(self: Tensor, stream: Stream) -> None:
    """Note that a stream uses the tensor. Once freed, its memory is not used again before that stream has caught up."""
    if self.device != _expect("record_stream", stream, Stream).device:
        raise RuntimeError(f"record_stream: the tensor is on {self.device}, and the stream on {stream.device}")
    note_user(self, stream._native or require_driver("record_stream").DEFAULT_STREAM)
