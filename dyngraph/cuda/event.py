"""Marks in a device's queue of work."""

from typing import Any

from .._core import device_index
from .devices import driver_on


class Event:
    """A point in the current device's queue, to wait for or to time."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        self._options = {"disable_timing": not enable_timing, "block": blocking}
        self._event: Any = None
        self._index: int | None = None

    def record(self) -> None:
        """Mark the end of what is queued on the current device now."""
        index = device_index("Event.record")
        with driver_on("Event.record", index) as driver:
            if self._index != index:
                self._event, self._index = driver.Event(**self._options), index
            driver.record(self._event)

    def query(self) -> bool:
        """Whether the work before the mark is done."""
        return self._event is None or bool(self._event.done)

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
