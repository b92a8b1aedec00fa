"""A profile's events in Chrome's trace format, as Perfetto reads it."""

import gzip
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from .events import FunctionEvent

Entry: TypeAlias = dict[str, Any]

_CUDA_PROCESS = 0


def write_trace(path: str | os.PathLike[str], events: Iterable[FunctionEvent], metadata: Mapping[str, object]) -> None:
    """Compressed if the name ends in `.gz`."""
    entries = [entry for event in events for entry in _entries(event)]
    if any(entry["pid"] == _CUDA_PROCESS for entry in entries):
        entries.append({"ph": "M", "name": "process_name", "pid": _CUDA_PROCESS, "args": {"name": "CUDA"}})
    entries += _set_overlaps_apart(entries)
    data = _encoded({**metadata, "traceEvents": entries})
    with (gzip.open if os.fspath(path).endswith(".gz") else open)(path, "wb") as file:
        file.write(data)


def _entries(event: FunctionEvent) -> Iterator[Entry]:
    """A span on its thread, one on its GPU, and a reading of the memory counter."""
    details = {"Input Dims": event.input_shapes, "Call stack": event.stack, "flops": event.flops, "args": event.args}
    details["Bytes"] = event.self_cpu_memory_usage + event.self_device_memory_usage
    entry = {"ph": "X", "cat": event.kind, "name": event.key, "pid": os.getpid(), "tid": event.thread}
    entry |= {"ts": event.start, "dur": round(event.end - event.start, 3)}
    entry["args"] = {name: value for name, value in details.items() if value}
    yield entry
    if event.device_start is not None:
        track = {"pid": _CUDA_PROCESS, "tid": int(event.device.partition(":")[2]) + 1}
        yield entry | track | {"cat": event.device, "ts": event.device_start, "dur": event.self_device_time_total}
    if event.live_bytes is not None:
        counter = {"ph": "C", "name": f"memory on {event.device}", "pid": os.getpid()}
        yield counter | {"ts": event.end, "args": {"bytes": event.live_bytes}}


def _set_overlaps_apart(entries: list[Entry]) -> list[Entry]:
    """Perfetto drops a span that outlasts the one in which it began, as a region in a generator may.

    Each of those becomes the beginning of an asynchronous span, which has a track of its own. Their ends are returned.
    """
    spans = sorted((entry for entry in entries if entry["ph"] == "X"), key=lambda span: (span["ts"], -span["dur"]))
    open_ends: dict[tuple[int, int], list[float]] = {}
    endings: list[Entry] = []
    for span in spans:
        around = open_ends.setdefault((span["pid"], span["tid"]), [])
        while around and around[-1] <= span["ts"]:
            around.pop()
        end = round(span["ts"] + span["dur"], 3)
        if around and around[-1] < end:
            del span["dur"]
            span.update(ph="b", id=len(endings))
            endings.append(span | {"ph": "e", "ts": end, "args": {}})
        else:
            around.append(end)
    return endings


def _encoded(trace: Entry) -> bytes:
    """Perfetto 52 shows most escapes unread, and gives up on a file in which a string ends in an escaped backslash."""
    text = json.dumps(trace, ensure_ascii=False)
    text = re.sub(r'\\\\("?)', lambda match: r'\u005c"' if match[1] else match[0], text)
    # For a lone surrogate, Python's escape is JSON's too.
    return text.encode(errors="backslashreplace")
