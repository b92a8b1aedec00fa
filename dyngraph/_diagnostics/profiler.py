"""The recorder behind `autograd.profiler` and `dyngraph.profiler`."""

import functools
import math
import os
import threading
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any, Self

from .._core import Node, Tensor, address_of, cpu_memory_stats, memory_allocated, require_driver
from . import watchers
from .event_list import EventList
from .events import FunctionEvent, FunctionEventAvg, nested
from .stacks import user_lines
from .watchers import Call, Run

_EPOCH = perf_counter_ns()
_running: list["_Recording"] = []


def _now() -> float:
    return (perf_counter_ns() - _EPOCH) / 1000


def _timed(event: FunctionEvent, run: Run) -> object:
    event.start = _now()
    try:
        return run()
    finally:
        event.end = _now()


def count_flops(name: str, result: Tensor, inputs: list[Tensor]) -> int:
    if name == "matmul":
        return 2 * result.numel() * inputs[0].shape[-1]
    if name == "convolution":
        return 2 * result.numel() * math.prod(inputs[1].shape[2:])
    if name == "convolution gradient":
        return 2 * inputs[1].numel() * math.prod(result.shape[2:])
    if name.startswith("attention"):
        _, key, value = inputs[name != "attention" :][:3]
        pairs, width, value_width = math.prod(result.shape[:-1]) * key.shape[-2], key.shape[-1], value.shape[-1]
        # The gradient computes the weights again.
        return 2 * pairs * (width + value_width if name == "attention" else 3 * width + 2 * value_width)
    return 0


def _mark(device: str) -> Any:
    driver = require_driver("profile")
    with driver.on_device(int(device.partition(":")[2])):
        mark = driver.Event(disable_timing=False, block=False)
        mark.record()
    return mark


class _ThreadsOwn(threading.local):
    def __init__(self) -> None:
        self.parts: list[FunctionEvent] = []  # the events directly inside the innermost call or rule


class _Recording:
    """The watcher of one profile."""

    def __init__(self, options: "profile") -> None:
        self.options = options
        self.own = _ThreadsOwn()
        self.events: list[FunctionEvent] = []
        self.regions: set[FunctionEvent] = set()  # that are open
        self.marks: list[tuple[FunctionEvent, Any, Any]] = []

    def event(self, name: str, kind: str) -> FunctionEvent:
        event = FunctionEvent(name, kind=kind, thread=threading.get_native_id())
        if self.options.with_stack:
            event.stack = [f"{line.file}({line.number}): {line.function}" for line in user_lines()]
        event.start = event.end = _now()
        return event

    def keep(self, event: FunctionEvent) -> FunctionEvent:
        self.events.append(event)
        self.own.parts.append(event)
        return event

    def kernel(self, name: str, run: Run, result: Tensor, inputs: list[Tensor]) -> None:
        options, event = self.options, self.keep(self.event(name, "kernel"))
        event.device = str(result.device)
        first = _mark(event.device) if result.is_cuda and options.use_device else None
        _timed(event, run)
        if first is not None:
            self.marks.append((event, first, _mark(event.device)))
        if options.record_shapes:
            event.input_shapes = [list(each.shape) for each in inputs]
        if options.with_flops:
            event.flops = count_flops(name, result, inputs)
        if options.profile_memory:
            in_place = any(address_of(each) == address_of(result) for each in inputs)
            size = 0 if in_place else result.nbytes
            if result.is_cuda:
                event.self_device_memory_usage, event.live_bytes = size, memory_allocated(result.device)
            else:
                event.self_cpu_memory_usage, event.live_bytes = size, cpu_memory_stats()["live"]

    def rule(self, node: Node, run: Run) -> None:
        self.collect(self.keep(self.event(node.name(), "backward")), run, [])

    def call(self, call: Call, run: Run) -> object:
        if call.name is None:
            return run()
        event = self.event(call.name, "operation")
        parts: list[FunctionEvent] = []
        try:
            return self.collect(event, run, parts)
        finally:
            namesakes = [part for part in parts if (part.kind, part.key) == ("kernel", call.name)]
            if len(parts) == len(namesakes) == 1:  # The kernel is all there is to it.
                self.own.parts += parts
            elif parts or call.is_foreign:
                for part in namesakes:
                    part.key = f"{part.key} kernel"
                event.input_shapes = next((part.input_shapes for part in parts if part.input_shapes), [])
                self.keep(event)

    def collect(self, event: FunctionEvent, run: Run, parts: list[FunctionEvent]) -> object:
        outer = self.own.parts
        try:
            self.own.parts = parts
            return _timed(event, run)
        finally:
            self.own.parts = outer

    def finished(self) -> EventList[FunctionEvent]:
        end = _now()
        for region in tuple(self.regions):
            region.end = end
        self.regions.clear()
        firsts: dict[str, tuple[float, Any]] = {}
        for event, first, last in self.marks:
            elapsed = require_driver("profile").elapsed_milliseconds
            last.synchronize()
            start, origin = firsts.setdefault(event.device, (event.start, first))
            event.device_start = start + 1000 * elapsed(origin, first)
            event.self_device_time_total = 1000 * elapsed(first, last)
        return EventList(nested(self.events))


class profile:
    """Record what all threads compute inside this block. With `use_device="cuda"`, kernels are timed on the GPU too.

    `with_modules` and `use_kineto` are hints: layers are always named, and there is one way of recording.
    """

    def __init__(
        self,
        enabled: bool = True,
        *,
        use_cuda: bool = False,
        use_device: str | None = None,
        record_shapes: bool = False,
        with_flops: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_modules: bool = False,
        use_kineto: bool = False,
    ) -> None:
        if use_device not in (None, "cpu", "cuda"):
            raise ValueError(f"profile: use_device must be 'cuda', 'cpu' or None, got {use_device!r}")
        self.enabled = enabled
        self.use_device = "cuda" if use_cuda or use_device == "cuda" else None
        self.record_shapes, self.with_flops = record_shapes, with_flops
        self.profile_memory, self.with_stack = profile_memory, with_stack
        self._recording: _Recording | None = None
        self._events: EventList[FunctionEvent] | None = None

    def __enter__(self) -> Self:
        if self._recording is not None:
            raise RuntimeError("profile: this profile is running already")
        if self.enabled:
            recording = _Recording(self)
            watchers.add(recording, innermost=True)
            _running.append(recording)
            self._recording, self._events = recording, None
        return self

    def __exit__(self, *details: object) -> None:
        recording, self._recording = self._recording, None
        if recording is not None:
            _running.remove(recording)
            watchers.remove(recording)
            self._events = recording.finished()

    def __str__(self) -> str:
        return "<unfinished profile>" if self._events is None else str(self._events)

    @property
    def function_events(self) -> EventList[FunctionEvent]:
        """Every event, in the order of their starts."""
        if self._events is None:
            raise RuntimeError("profile: there are no results until a recording has ended; read them after the block")
        return self._events

    @property
    def self_cpu_time_total(self) -> float:
        """The time of all events in microseconds, each moment counted once."""
        return self.function_events.self_cpu_time_total

    def key_averages(
        self, group_by_input_shape: bool = False, group_by_stack_n: int = 0
    ) -> EventList[FunctionEventAvg]:
        """Totals by name, and if asked by input shapes and by the innermost lines of the stack."""
        return self.function_events.key_averages(group_by_input_shape, group_by_stack_n)

    def total_average(self) -> FunctionEventAvg:
        """The totals of all events."""
        return self.function_events.total_average()

    def table(self, *args: Any, **options: Any) -> str:
        """One row for each event, with the arguments of `EventList.table`."""
        return self.function_events.table(*args, **options)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write JSON that Perfetto opens, compressed if the name ends in `.gz`."""
        self.function_events.export_chrome_trace(path)

    def export_stacks(self, path: str | os.PathLike[str], metric: str = "self_cpu_time_total") -> None:
        """Write the folded stacks that flame graphs are drawn from. It needs `with_stack=True`."""
        if not self.with_stack:
            raise RuntimeError("export_stacks: the profile has no stacks; record it with with_stack=True")
        self.function_events.export_stacks(path, metric)


class record_function:
    """Name a block or a decorated function in every running profile. `args` is a note for the trace."""

    def __init__(self, name: str, args: str | None = None) -> None:
        if not isinstance(name, str) or not isinstance(args, str | None):
            raise TypeError(f"record_function: expected a name and an optional note as text, got {name!r} and {args!r}")
        self.name, self.args = name, args
        self._open: list[list[tuple[_Recording, FunctionEvent]]] = []

    def __enter__(self) -> Self:
        opened = []
        for recording in tuple(_running):
            event = recording.keep(recording.event(self.name, "user_annotation"))
            event.args = self.args
            recording.regions.add(event)
            opened.append((recording, event))
        self._open.append(opened)
        return self

    def __exit__(self, *details: object) -> None:
        for recording, event in self._open.pop():
            if event in recording.regions:
                recording.regions.discard(event)
                event.end = _now()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def recorded(*args: Any, **kwargs: Any) -> Any:
            with record_function(self.name, self.args):
                return function(*args, **kwargs)

        return recorded
