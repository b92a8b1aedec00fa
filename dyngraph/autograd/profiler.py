"""Records kernels, operations, gradient rules and named regions. `dyngraph.profiler` adds schedules to this."""

from .._diagnostics.event_list import EventList
from .._diagnostics.events import FunctionEvent, FunctionEventAvg
from .._diagnostics.profiler import profile, record_function

__all__ = ["EventList", "FunctionEvent", "FunctionEventAvg", "profile", "record_function"]
