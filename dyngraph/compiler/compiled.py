"""A compiled function: its programs, and when it records another."""

import functools
import inspect
import os
import sys
import threading
import time
import types
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._core import replay as core
from .bytecode import merged
from .reach import Known, Places, Wrapper
from .recording import Recording

MAX_PROGRAMS = 16
# Recording costs many calls' time. So many are free; after that it takes only a small share of the time.
FREE_RECORDINGS, COST_OF_REFUSAL, SHARE_OF_TIME = 24, 6, 0.01
SLOW_RECORDING = 0.1  # seconds; one that takes longer counts twice or three times
# A program has paid for its recording after so many replays, and is dropped after so many calls that no program served.
PAYING_REPLAYS, MAX_MISSES = 64, 64

every_function: weakref.WeakSet["Compiled"] = weakref.WeakSet()
paused: list[str] = []  # the stances that forbid replays
_recording = threading.Lock()  # only one thread at a time can trace
os.register_at_fork(after_in_child=_recording._at_fork_reinit)  # type: ignore[attr-defined]
_MISS, _obstacle = core.MISS, core.obstacle


class Report(NamedTuple):
    """How many calls were replayed and how many were not, the reason for the last of those, and the programs kept."""

    replays: int
    eager_calls: int
    reason: str | None
    programs: int


@dataclass(eq=False, slots=True)
class _Entry:
    program: Any
    places: Places
    replays: int = 0
    misses: int = 0  # in a row
    stumbles: int = 0  # misses half-way, which cost time

    def explain(self) -> str:
        failure = self.program.failure
        if isinstance(failure, int):
            return f"{self.places.describe(failure)} has changed"
        if failure is None:
            return f"{self.places.home}: another thread is replaying it"
        return failure if ":" in failure else f"{self.places.home}: {failure}"


def check_hints(hints: dict[str, Any]) -> None:
    known = {"backend", "dynamic", "mode", "name", "options", "recompile_limit", "isolate_recompiles", "shapes_spec"}
    if unknown := sorted(hints.keys() - known):
        raise TypeError(f"compile: got an unexpected keyword argument {unknown[0]!r}")


def _home_of(function: Any) -> str:
    """Where it is defined."""
    while isinstance(function, functools.partial):
        function = function.func
    candidates: list[Any] = [function, getattr(type(function), "forward", None), type(function).__call__]
    for each in candidates:
        if isinstance(code := getattr(inspect.unwrap(each), "__code__", None), types.CodeType):
            return f"{code.co_filename}:{code.co_firstlineno}"
    return type(function).__name__


class Compiled(Wrapper):
    """A function that replays its kernel calls when it can show that they would be the same, and else runs eagerly."""

    def __init__(self, function: Callable[..., Any], fullgraph: bool, model: Any = None) -> None:
        if inspect.isroutine(model := model or function):
            functools.update_wrapper(self, model)
        self._function, self._fullgraph, self._home = function, fullgraph, _home_of(model)
        self._replays = self._eager_calls = 0
        self._reason: str | None = None
        self.reset()
        every_function.add(self)

    def reset(self) -> None:
        self._entries: tuple[_Entry, ...] = ()  # replaced whole, since other threads go through it
        self._known: Known | None = None
        self._was_first = False  # it is what the first call ran, with all that happens only once
        self._credit: float = FREE_RECORDINGS
        self._refusals, self._next_recording = 0, 0.0

    def report(self) -> Report:
        return Report(self._replays, self._eager_calls, self._reason, len(self._entries))

    def _wrapped(self) -> Any:
        return self._function

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (Compiled, (self._function, self._fullgraph))

    def __repr__(self) -> str:
        return f"<compiled {getattr(self, '__qualname__', type(self._function).__name__)}>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if paused or _obstacle():
            self._eager_calls += 1
            self._reason = f"{self._home}: it is called under {_obstacle() or 'the stance force_eager'}"
            return self._function(*args, **kwargs)
        entries = self._entries
        for entry in entries:
            result = entry.program.run(self._function, args, kwargs)
            if result is not _MISS:
                self._replays += 1
                entry.replays += 1
                if entry is not entries[0] or entry.misses or entry.replays == PAYING_REPLAYS:
                    self._promote(entry)
                return result
            if type(entry.program.failure) is str:
                self._stumble(entry)
        return self._run_eagerly(entries, args, kwargs)

    def _promote(self, entry: _Entry) -> None:
        self._entries = entry, *(each for each in self._entries if each is not entry)
        self._credit = min(max(self._credit, 0) + (entry.replays == PAYING_REPLAYS), FREE_RECORDINGS)
        entry.misses = self._refusals = 0

    def _stumble(self, entry: _Entry) -> None:
        entry.stumbles += 1
        if entry.stumbles > entry.replays + 1:
            self._entries = tuple(each for each in self._entries if each is not entry)
            self._credit -= COST_OF_REFUSAL
            self._refusals += 1

    def _run_eagerly(self, missed: tuple[_Entry, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._eager_calls += 1
        if missed:
            self._reason = missed[0].explain()
            for entry in missed:
                entry.misses += 1
            self._entries = tuple(entry for entry in self._entries if entry.misses < MAX_MISSES)
        if (self._credit > 0 or time.perf_counter() > self._next_recording) and _recording.acquire(blocking=False):
            try:
                result = self._record(bool(missed), args, kwargs)
            finally:
                _recording.release()
        else:
            result = self._function(*args, **kwargs)
        if self._fullgraph and (self._refusals > 1 or (self._credit <= 0 and not self._replays)):
            raise RuntimeError(f"compile: with fullgraph=True, the function cannot be replayed: {self._reason}")
        return result

    def _record(self, has_missed: bool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        start, known = time.perf_counter(), self._known
        recording = Recording(self._function, self._home, known)
        busy = time.thread_time()
        try:
            result = recording.run(args, kwargs)
        finally:
            recording.close()
            self._credit -= 1 + min((time.thread_time() - busy) // SLOW_RECORDING, 2)
            self._next_recording = start + (time.perf_counter() - start) / SHARE_OF_TIME
        seen = recording.seen
        if recording.program is not None and recording.places is not None:
            self._entries = _Entry(recording.program, recording.places), *self._entries[: MAX_PROGRAMS - 1]
            self._reason = self._reason if has_missed else f"{self._home}: the call was being recorded"
            self._refusals *= has_missed
        else:
            self._reason = recording.reason
            if recording.has_new_code and known is not None and not self._was_first:
                # Calls may take turns at two ways through the function.
                seen = Known(merged(known.lines, seen.lines), known.named | seen.named, known.stored | seen.stored)
            if not recording.is_provisional:
                self._credit -= COST_OF_REFUSAL
                self._refusals += 1
        has_imported = any(code.co_name == "<module>" for code, _, _ in seen.lines.values())
        self._known, self._was_first = None if has_imported else seen, known is None
        return result
