"""Streams and events."""

import collections
import itertools
import os
import time
import weakref

from .. import machine
from ..machine import STATUS, require

PER_THREAD = 2
_is_per_thread = int(os.environ.get("CUPY_CUDA_PER_THREAD_DEFAULT_STREAM", "0")) != 0
_numbers = itertools.count(16)

events = weakref.WeakValueDictionary()


class Stream:
    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        self.ptr = 0 if null else PER_THREAD if ptds else next(_numbers)
        if not null and not ptds:
            with machine.lock:
                machine.streams[self.ptr] = machine.current()
                if non_blocking:
                    machine.current().queues[self.ptr] = collections.deque()

    @classmethod
    def from_external(cls, obj):
        stream = cls(null=True)
        _, stream.ptr = obj.__cuda_stream__()
        return stream

    def use(self):
        if machine.streams.get(self.ptr, machine.current()) is not machine.current():
            raise RuntimeError("The device that the stream is created on does not match with the current device")
        machine.thread.streams[machine.current().index] = self
        return self

    def synchronize(self):
        machine.streams.get(self.ptr, machine.current()).wait_for(self.ptr)


Stream.null, Stream.ptds = Stream(null=True), Stream(ptds=True)


def get_current_stream(device_id=-1):
    default = Stream.ptds if _is_per_thread else Stream.null
    return machine.thread.streams.get(machine.current().index if device_id == -1 else device_id, default)


def for_libraries():
    """The stream that CuPy hands to cuBLAS."""
    return get_current_stream().ptr or (PER_THREAD if _is_per_thread else 0)


class Mark:
    """One recording of an event. What waits for it is not affected by a later one."""

    time = None
    polled = False

    def happen(self):
        self.time = time.perf_counter()

    def has_happened(self):
        return self.time is not None


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self.ptr = id(self)
        self._device = machine.current()
        self._timed = not disable_timing
        self._mark = None
        events[self.ptr] = self

    def record(self, stream=None):
        require(machine.current() is self._device, "InvalidResourceHandle", "the event belongs to another device")
        self._mark = Mark()
        self._device.enqueue(self._mark.happen, stream=None if stream is None else stream.ptr)

    def synchronize(self):
        if self._mark is not None:
            self._device.wait(self._mark.has_happened)

    def _status(self):
        """The first look finds the device busy; a caller that keeps looking sees it finish."""
        mark = self._mark
        if mark is None:
            return 0
        if mark.polled:
            self._device.advance(mark.has_happened)
        mark.polled = True
        return self._device.status() or (0 if mark.has_happened() else STATUS["NotReady"])

    @property
    def done(self):
        """As in CuPy, an error reads as "not yet"."""
        return self._status() == 0


def get_elapsed_time(start_event, end_event):
    for event in (start_event, end_event):
        require(event._timed, "InvalidResourceHandle", "the event was made without timing")
        require(event._mark is not None, "InvalidResourceHandle", "the event was never recorded")
        require(event._mark.has_happened(), "NotReady", "the event has not happened yet")
    require(start_event._device is end_event._device, "InvalidResourceHandle", "the events are of two devices")
    return (end_event._mark.time - start_event._mark.time) * 1000
