"""Python's `multiprocessing`, and `spawn`: one function in several processes, which fail together."""

import multiprocessing
import signal
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from .utils.data.pipes import die_with

__all__ = ["ProcessContext", "ProcessExitedException", "ProcessRaisedException", "spawn", "start_processes"]
__all__ += ["get_all_sharing_strategies", "get_sharing_strategy", "set_sharing_strategy"]
__all__ += multiprocessing.__all__

GRACE = 5.0  # seconds between asking a process to end and killing it


def __getattr__(name: str) -> Any:
    if name not in multiprocessing.__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(multiprocessing, name)


def get_all_sharing_strategies() -> set[str]:
    """What `set_sharing_strategy` accepts."""
    return {"file_descriptor", "file_system"}


def get_sharing_strategy() -> str:
    """How tensors are shared between processes."""
    return "file_descriptor"


def set_sharing_strategy(new_strategy: str) -> None:
    """A hint: tensors are shared in one way."""
    if new_strategy not in get_all_sharing_strategies():
        raise AssertionError(f"set_sharing_strategy: expected 'file_descriptor' or 'file_system', got {new_strategy!r}")


class ProcessException(Exception):
    """The failure of the process with that index and pid."""

    def __init__(self, msg: str, error_index: int, pid: int) -> None:
        super().__init__(msg, error_index, pid)
        self.msg, self.error_index, self.pid = msg, error_index, pid

    def __str__(self) -> str:
        return self.msg


class ProcessRaisedException(ProcessException):
    """The function raised an exception. The message has its traceback."""


class ProcessExitedException(ProcessException):
    """The process exited with `exit_code`, which is negative if the signal `signal_name` ended it."""

    exit_code: int
    signal_name: str | None = None


def _run(fn: Callable[..., object], index: int, args: Sequence[Any], report: Connection) -> None:
    if parent := multiprocessing.parent_process():
        die_with(parent.sentinel)
    try:
        with suppress(KeyboardInterrupt):  # The parent reports it, once.
            fn(index, *args)
    except Exception:
        report.send(traceback.format_exc())
        sys.exit(1)


class ProcessContext:
    """The processes that `spawn` started."""

    def __init__(self) -> None:
        self.processes: list[Any] = []
        self._reports: dict[Any, int] = {}
        self._running: dict[Any, int] = {}

    def _start(self, context: Any, fn: Callable[..., object], args: Sequence[Any], daemon: bool) -> None:
        index = len(self.processes)
        ours, theirs = context.Pipe(duplex=False)
        with theirs:
            process = context.Process(target=_run, args=(fn, index, args, theirs), daemon=daemon)
            process.start()
        self.processes.append(process)
        self._reports[ours] = self._running[process.sentinel] = index

    def pids(self) -> list[int]:
        """The id of each process."""
        return [process.pid for process in self.processes]

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Wait until a process ends, and say whether all have.

        If one fails, the others get `grace_period` seconds before they are ended, and the failure is raised.
        """
        ready = wait([*self._reports, *self._running], timeout) if self._running else []
        try:
            # Reports first: a process that raised has an exit code too.
            for report in [each for each in self._reports if each in ready]:
                self._check_report(report)
            for sentinel in [each for each in self._running if each in ready]:
                self._check_exit(sentinel)
        except ProcessException:
            self._stop(grace_period or 0)
            raise
        return not self._running

    def _check_report(self, report: Connection) -> None:
        index = self._reports.pop(report)
        with report, suppress(EOFError, OSError):
            text = f"spawn: process {index} raised an exception:\n{report.recv()}"
            raise ProcessRaisedException(text, index, self.processes[index].pid)

    def _check_exit(self, sentinel: int) -> None:
        index = self._running.pop(sentinel)
        process = self.processes[index]
        process.join()
        if code := process.exitcode:
            name = {each.value: each.name for each in signal.Signals}.get(-code)
            cause = f"signal {name}" if name else f"exit code {code}"
            error = ProcessExitedException(f"spawn: process {index} terminated with {cause}", index, process.pid)
            error.exit_code, error.signal_name = code, name
            raise error

    def _stop(self, patience: float) -> None:
        for seconds, action in ((patience, "terminate"), (GRACE, "kill")):
            deadline = time.monotonic() + seconds
            for process in self.processes:
                process.join(max(deadline - time.monotonic(), 0))
            for process in self.processes:
                getattr(process, action)()
        for process in self.processes:
            process.join()
        self._running.clear()


def spawn(
    fn: Callable[..., object],
    args: Sequence[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Run `fn(index, *args)` in `nprocs` processes, and wait for them unless `join` is False. Tensors are shared."""
    group, context = ProcessContext(), multiprocessing.get_context(start_method)
    try:
        for _ in range(nprocs):
            group._start(context, fn, args, daemon)
        while join and not group.join():
            pass
    except BaseException:
        group._stop(0)
        raise
    return None if join else group


start_processes = spawn
