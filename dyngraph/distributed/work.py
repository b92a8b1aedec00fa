"""Operations in flight. Each is a generator that yields a round of messages, and goes on when those are through."""

import os
import threading
import time
from collections import deque
from collections.abc import Generator
from datetime import timedelta
from typing import Any, Protocol, TypeVar

from .. import cuda
from .._core import current_streams
from ..cuda.streams import wait_for_streams

Result = TypeVar("Result")

# A waiting rank keeps its core for about a round's time, since to yield it may cost a whole time slice. Then it polls
# whenever the core is free, and at last between naps.
_SPIN_SECONDS, _POLL_SECONDS, _NAP_SECONDS = 0.0005, 0.005, 0.001


class DistError(RuntimeError):
    """Ranks disagree about an operation, or one of them did not come to it."""


class Round(Protocol):
    def is_done(self) -> bool: ...

    def failure(self, waited: float, timeout: float) -> str | None:
        """Why it is no use to wait any longer, if so."""


Steps = Generator[Round, None, Result]

# Guards the queues, and lets one thread at a time talk to MPI.
lock = threading.RLock()
# The first of each queue is running. Operations of one queue follow one another, and those of several overlap.
_queues: dict[object, deque["Work"]] = {}
_needed = threading.Condition(lock)
_helper: threading.Thread | None = None


def seconds(op: str, timeout: timedelta | float | None, default: float) -> float:
    """A timeout as a number."""
    if timeout is None:
        return default
    if not isinstance(timeout, timedelta | int | float):
        raise TypeError(f"{op}: timeout must be a timedelta or a number of seconds, got {timeout!r}")
    value = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    if not value > 0:
        raise ValueError(f"{op}: timeout must be positive, got {timeout}")
    return value


class Work:
    """An operation that has been started. Leave its tensors alone until `wait` has returned."""

    def __init__(self, op: str, steps: Steps[Any], timeout: float, queue: object = None) -> None:
        self._op, self._steps, self._timeout = op, steps, timeout
        # Any thread may move the operation on, from under any stream.
        self._streams = current_streams.streams
        self._round: Round | None = None
        self._since = time.monotonic()
        self._done = self._unattended = False
        self._result: Any = None
        self._error: BaseException | None = None
        with lock:
            _queues.setdefault(queue or self, deque()).append(self)
            advance()

    def _advance(self) -> bool:
        """Go as far as possible without waiting, and say whether that is the end."""
        outer, current_streams.streams = current_streams.streams, self._streams
        try:
            while self._round is None or self._round.is_done():
                self._round = next(self._steps)
                self._since = time.monotonic()
            if reason := self._round.failure(time.monotonic() - self._since, self._timeout):
                raise DistError(f"{self._op}: {reason}")
            return False
        except StopIteration as end:
            self._result = end.value
        except BaseException as error:
            self._error = error
            self._steps.close()
        finally:
            current_streams.streams = outer
        self._done, self._round = True, None
        if self._error is not None and not isinstance(self._error, Exception):
            raise self._error
        return True

    def in_background(self) -> None:
        """Have a thread move the operation on while the caller computes. MPI does little unless it is called."""
        global _helper
        with lock:
            if self._done:
                return
            self._unattended = True
            if _helper is None:
                device = cuda.current_device() if cuda.is_initialized() else None
                _helper = threading.Thread(target=_attend, args=(device,), name="dyngraph.distributed", daemon=True)
                _helper.start()
            _needed.notify()

    def is_completed(self) -> bool:
        """Whether the operation has ended, well or badly."""
        advance()
        if not self._done:
            return False
        # On a GPU it has only been queued, perhaps on another stream than the one that will read its results.
        if self._error is None and self._streams is not current_streams.streams:
            wait_for_streams(self._streams)
        return True

    def wait(self, timeout: timedelta | float | None = None) -> bool:
        """Wait for the end, and raise the operation's error if it had one. After this `timeout`, it goes on."""
        start = time.monotonic()
        # As in PyTorch, a zero timedelta stands for no limit.
        limit = seconds("Work.wait", timeout or None, float("inf"))
        while not self.is_completed():
            now = time.monotonic()
            if now - start > limit:
                raise DistError(f"{self._op}: not complete after waiting {limit:g} s")
            idle = now - max(start, self._since)
            if idle > _POLL_SECONDS:
                time.sleep(min(idle / 200, _NAP_SECONDS))
            elif idle > _SPIN_SECONDS:
                os.sched_yield()
        if self._error is not None:
            raise self._error
        return True

    def result(self) -> Any:
        """Wait, and return the list of tensors that were written; for `irecv`, the sender's rank."""
        self.wait()
        return self._result


def advance() -> None:
    """Move every operation on. Waiting for just one could wait for a rank that is waiting for another."""
    if not _queues:
        return
    with lock:
        for key, queue in list(_queues.items()):
            while queue and (queue[0]._done or queue[0]._advance()):
                queue.popleft()
            if not queue:
                del _queues[key]


def _attend(device: int | None) -> None:
    # A new thread has the first GPU, and would start a context there.
    if device is not None:
        cuda.set_device(device)
    while True:
        with lock:
            _needed.wait_for(lambda: any(work._unattended for queue in _queues.values() for work in queue))
            advance()
        time.sleep(_NAP_SECONDS)


def abandon_all() -> None:
    """Before MPI shuts down."""
    with lock:
        for queue in _queues.values():
            for work in queue:
                work._done, work._error = True, DistError(f"{work._op}: the process is exiting")
        _queues.clear()
