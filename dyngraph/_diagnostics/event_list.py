"""A profile's events as totals, as a table and as files."""

import os
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from .chrome_trace import write_trace
from .events import SUMMED, FunctionEvent, FunctionEventAvg
from .text import printable, tabulated

_SORT_KEYS = (*SUMMED, "cpu_time", "device_time")
_TIME_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0}
_MEMORY_UNITS = {"GiB": 2**30, "MiB": 2**20, "KiB": 2**10}


def _time(value: float, unit: str | None) -> str:
    unit = unit or next((name for name, size in _TIME_UNITS.items() if value >= size), "us")
    return f"{value / _TIME_UNITS[unit]:.3f}{unit}"


def _memory(value: int) -> str:
    return next((f"{value / size:.2f} {name}" for name, size in _MEMORY_UNITS.items() if value >= size), f"{value} B")


def _clipped(text: str, width: int | None) -> str:
    return text if width is None or len(text) <= width else text[: max(width - 3, 0)] + "..."


def _clipped_path(stack: list[str], width: int | None) -> str:
    """The end of a path says most."""
    return " < ".join(_clipped(line[::-1], width)[::-1] for line in stack)


def _attribute(op: str, name: str) -> str:
    if (known := str(name).replace("cuda", "device")) not in _SORT_KEYS:
        raise AttributeError(f"{op}: events have no {name!r}; choose from {', '.join(_SORT_KEYS)}")
    return known


_Event = TypeVar("_Event", bound=FunctionEventAvg)


class EventList(list[_Event], Generic[_Event]):
    """Events or their totals. It prints as its table."""

    def __str__(self) -> str:
        return self.table()

    @property
    def self_cpu_time_total(self) -> float:
        """The time of all events, each moment counted once."""
        return sum(event.self_cpu_time_total for event in self)

    def total_average(self) -> FunctionEventAvg:
        """The totals of all events."""
        total = FunctionEventAvg("Total")
        for event in self:
            total.add(event)
        return total

    def key_averages(
        self, group_by_input_shape: bool = False, group_by_stack_n: int = 0
    ) -> "EventList[FunctionEventAvg]":
        """Totals by name, and if asked by input shapes and by the innermost lines of the stack."""
        groups: dict[object, FunctionEventAvg] = {}
        for event in self:
            shapes = event.input_shapes if group_by_input_shape else []
            stack = event.stack[:group_by_stack_n]
            key = event.key, str(shapes), *stack
            if key not in groups:
                groups[key] = FunctionEventAvg(event.key, input_shapes=shapes, stack=stack)
            groups[key].add(event)
        return EventList(groups.values())

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_src_column_width: int | None = 75,
        max_name_column_width: int | None = 55,
        max_shapes_column_width: int | None = 80,
        header: str | None = None,
        top_level_events_only: bool = False,
        time_unit: str | None = None,
    ) -> str:
        """One row an event, largest `sort_by` first. A negative `row_limit` shows all; empty columns are left out."""
        if time_unit is not None and time_unit not in _TIME_UNITS:
            raise ValueError(f"table: time_unit must be 's', 'ms', 'us' or None, got {time_unit!r}")
        events = [event for event in self if not (top_level_events_only and event.cpu_parent)]
        if sort_by is not None:
            attribute = _attribute("table", sort_by)
            events.sort(key=lambda event: getattr(event, attribute), reverse=True)
        total = self.total_average()

        def time(value: float) -> str:
            return _time(value, time_unit)

        def share(value: float) -> str:
            return f"{value / (total.self_cpu_time_total or 1):.2%}"

        numbers: list[tuple[str, str, Callable[[Any], str]]] = [
            ("Self CPU %", "self_cpu_time_total", share),
            ("Self CPU", "self_cpu_time_total", time),
            ("CPU total %", "cpu_time_total", share),
            ("CPU total", "cpu_time_total", time),
            ("CPU time avg", "cpu_time", time),
            ("Self CUDA", "self_device_time_total", time),
            ("CUDA total", "device_time_total", time),
            ("CUDA time avg", "device_time", time),
            ("CPU Mem", "cpu_memory_usage", _memory),
            ("Self CPU Mem", "self_cpu_memory_usage", _memory),
            ("CUDA Mem", "device_memory_usage", _memory),
            ("Self CUDA Mem", "self_device_memory_usage", _memory),
            ("# of Calls", "count", str),
            ("Total FLOPs", "flops", "{:,}".format),
        ]
        texts: list[tuple[str, str, Callable[[Any], str]]] = [
            ("Input Shapes", "input_shapes", lambda shapes: _clipped(str(shapes), max_shapes_column_width)),
            ("Source Location", "stack", lambda stack: _clipped_path(stack, max_src_column_width)),
        ]
        numbers, texts = ([each for each in kind if self._any(each[1])] for kind in (numbers, texts))
        rows = [["Name", *(title for title, _, _ in numbers + texts)]]
        for event in events if row_limit < 0 else events[:row_limit]:
            cells = (show(getattr(event, name)) for _, name, show in numbers + texts)
            rows.append([_clipped(event.key, max_name_column_width), *cells])
        lines = [] if header is None else [header]
        lines += [
            tabulated(rows, range(1, 1 + len(numbers))),
            f"Self CPU time total: {time(total.self_cpu_time_total)}",
        ]
        if total.self_device_time_total:
            lines.append(f"Self CUDA time total: {time(total.self_device_time_total)}")
        return "\n".join(lines) + "\n"

    def _any(self, attribute: str) -> bool:
        return any(getattr(event, attribute) for event in self)

    def export_chrome_trace(
        self: "EventList[FunctionEvent]", path: str | os.PathLike[str], metadata: Mapping[str, object] | None = None
    ) -> None:
        """Write JSON that Perfetto opens, compressed if the name ends in `.gz`."""
        write_trace(path, self, metadata or {})

    def export_stacks(self, path: str | os.PathLike[str], metric: str = "self_cpu_time_total") -> None:
        """Write a line for each event with a stack, in the folded form that flame graphs are drawn from."""
        attribute = _attribute("export_stacks", metric)
        with open(path, "w", encoding="utf-8") as file:
            for event in self:
                if event.stack and (value := round(getattr(event, attribute))):
                    frames = (printable(each).replace(";", ",") for each in (*reversed(event.stack), event.key))
                    file.write(f"{';'.join(frames)} {value}\n")
