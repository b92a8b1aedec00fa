"""What a profile holds: events and their totals. Times are in microseconds."""

from collections.abc import Iterable
from dataclasses import dataclass, field

_COSTS = ("cpu_time_total", "device_time_total", "cpu_memory_usage", "device_memory_usage")
SUMMED = ("count", "flops", *_COSTS, *(f"self_{name}" for name in _COSTS))


@dataclass(eq=False)
class FunctionEventAvg:
    """The totals of the events with one key. What is called `self` leaves out the events inside them."""

    key: str
    count: int = 0
    cpu_time_total: float = 0.0
    self_cpu_time_total: float = 0.0
    device_time_total: float = 0.0
    self_device_time_total: float = 0.0
    cpu_memory_usage: int = 0
    self_cpu_memory_usage: int = 0
    device_memory_usage: int = 0
    self_device_memory_usage: int = 0
    flops: int = 0
    input_shapes: list[list[int]] = field(default_factory=list)
    stack: list[str] = field(default_factory=list)
    cpu_parent: "FunctionEvent | None" = field(default=None, repr=False)

    @property
    def cpu_time(self) -> float:
        """The mean time of a call."""
        return self.cpu_time_total / max(self.count, 1)

    @property
    def device_time(self) -> float:
        """The mean time of a call on the GPU."""
        return self.device_time_total / max(self.count, 1)

    def add(self, other: "FunctionEventAvg") -> None:
        """Count another event in."""
        for name in SUMMED:
            setattr(self, name, getattr(self, name) + getattr(other, name))


@dataclass(eq=False)
class FunctionEvent(FunctionEventAvg):
    """One call of a kernel, an operation or a gradient rule, or one pass through a region."""

    count: int = 1
    kind: str = "kernel"
    thread: int = 0
    start: float = 0.0
    end: float = 0.0
    device: str = "cpu"
    device_start: float | None = None
    live_bytes: int | None = None  # that all tensors on the device held as the kernel ended
    args: str | None = None
    cpu_children: list["FunctionEvent"] = field(default_factory=list, repr=False)

    @property
    def name(self) -> str:
        """The same as `key`."""
        return self.key


def nested(events: Iterable[FunctionEvent]) -> list[FunctionEvent]:
    """In order of their start, each linked to the one around it and with its totals filled in."""
    ordered = []
    open_events: dict[int, list[FunctionEvent]] = {}
    for event in sorted(events, key=lambda each: (each.start, -each.end, each.kind != "operation")):
        around = open_events.setdefault(event.thread, [])
        while around and around[-1].end < event.end:
            around.pop()
        if around:
            event.cpu_parent = around[-1]
            around[-1].cpu_children.append(event)
        around.append(event)
        ordered.append(event)
    for event in reversed(ordered):
        inside = sum(child.end - child.start for child in event.cpu_children)
        event.self_cpu_time_total = max(event.end - event.start - inside, 0.0)
        for name in _COSTS:
            below = sum(getattr(child, name) for child in event.cpu_children)
            setattr(event, name, getattr(event, f"self_{name}") + below)
    return ordered
