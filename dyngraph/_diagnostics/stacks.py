"""Tells a watcher, from Python's stack, which operation is running and which lines of the user's led to it."""

import contextlib
import functools
import os
import sys
from inspect import CO_GENERATOR
from types import FrameType
from typing import NamedTuple

from . import watchers

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
# A frame of theirs further out is running a gradient rule.
_TOOLS = {f"{__package__}.anomaly_detector", f"{__package__}.profiler", watchers.__name__}


class Line(NamedTuple):
    file: str
    number: int
    function: str


class Operation(NamedTuple):
    """A call of a function or layer that dyngraph composes in Python."""

    frame: FrameType
    name: str | None


def _is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_PACKAGE)


def _is_watch(frame: FrameType) -> bool:
    return frame.f_globals is vars(watchers)


def _public_name(frame: FrameType) -> str | None:
    code = frame.f_code
    name = code.co_name
    if "<" in code.co_qualname or (name.startswith("_") and not name.endswith("__")):
        return None
    if "." not in code.co_qualname:
        return name
    owner = frame.f_locals.get("cls") or type(frame.f_locals.get("self"))
    if not isinstance(owner, type) or owner is type(None):
        return code.co_qualname
    return None if owner.__name__.startswith("_") else f"{owner.__name__}.{name}"


def running_operation() -> Operation | None:
    """The outermost call of dyngraph's below the user's code, a layer or a gradient rule. None for a compiled one."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and not _is_watch(frame):
        frame = frame.f_back
    found = None
    while frame is not None and (frame := frame.f_back) is not None and _is_ours(frame):
        code = frame.f_code
        if frame.f_globals.get("__name__") in _TOOLS or (code.co_flags & CO_GENERATOR and code.co_name != "<genexpr>"):
            break
        found = Operation(frame, _public_name(frame) or (found.name if found else None))
        if code.co_name == "forward" and code.co_varnames[:1] == ("self",):
            break
    return found


@functools.lru_cache(4096)
def _shared(lines: tuple[Line, ...]) -> tuple[Line, ...]:
    return lines


def user_lines() -> tuple[Line, ...]:
    """The stack without dyngraph's own frames and those of contextlib, innermost first."""
    lines = []
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if not _is_ours(frame) and frame.f_globals is not vars(contextlib):
            lines.append(Line(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        frame = frame.f_back
    return _shared(tuple(lines))
