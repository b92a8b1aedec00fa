"""The lines of the user's program that led to a call."""

import contextlib
import functools
import os
import sys
from types import FrameType
from typing import NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Line(NamedTuple):
    file: str
    number: int
    function: str


@functools.lru_cache(4096)
def _shared(lines: tuple[Line, ...]) -> tuple[Line, ...]:
    return lines


def user_lines() -> tuple[Line, ...]:
    """The stack without dyngraph's own frames and those of contextlib, innermost first."""
    lines = []
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if not frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_globals is not vars(contextlib):
            lines.append(Line(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        frame = frame.f_back
    return _shared(tuple(lines))
