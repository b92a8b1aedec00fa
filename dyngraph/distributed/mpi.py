"""The job as MPI sees it: messages between ranks, and how all of them end together. Only this file imports mpi4py."""

import atexit
import contextlib
import functools
import gc
import io
import os
import stat
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from types import TracebackType
from typing import Any, NoReturn

import numpy as np

from . import work

# MPI counts in 32 bits, so a longer buffer travels as several messages.
MAX_MESSAGE = 1 << 30
# The tags that no channel has.
_GOODBYE, FORMING = 0, 1
# A rank's last messages may arrive after its goodbye, but not by this much.
_GRACE_SECONDS = 2.0

# A rank in the communicator, and flat bytes.
Message = tuple[int, np.ndarray | bytes | bytearray]


def named(ranks: Iterable[int]) -> str:
    """For example, "rank 1" or "ranks 0, 2"."""
    numbers = sorted(set(ranks))
    shown = ", ".join(map(str, numbers[:8])) + (f" and {len(numbers) - 8} more" if len(numbers) > 8 else "")
    return f"rank{'s' * (len(numbers) > 1)} {shown}"


class Messages:
    """Sends and receives under way."""

    def __init__(self, job: "Job") -> None:
        self._job = job
        self._requests: list[Any] = []
        self._ranks: list[int] = []
        job.in_flight.add(self)

    def add(self, request: Any, rank: int) -> None:
        self._requests.append(request)
        self._ranks.append(rank)

    def is_done(self) -> bool:
        if not self._job.MPI.Request.Testall(self._requests):
            return False
        self._job.in_flight.discard(self)
        return True

    def failure(self, waited: float, timeout: float) -> str | None:
        if waited < min(timeout, _GRACE_SECONDS):
            return None
        missing = {rank for rank, request in zip(self._ranks, self._requests, strict=True) if not request.Test()}
        return self._job.failure(missing, missing & self._job.departed(), waited, timeout)


class Arrival:
    """The wait for one message from any of some ranks."""

    def __init__(self, job: "Job", request: Any, senders: set[int]) -> None:
        self._job, self._request, self._senders = job, request, senders
        self.status = job.MPI.Status()
        job.in_flight.add(self)

    def is_done(self) -> bool:
        # A request that is through is false, and to test it again would blank the status.
        if self._request and not self._request.Test(self.status):
            return False
        self._job.in_flight.discard(self)
        return True

    def failure(self, waited: float, timeout: float) -> str | None:
        gone = self._senders if self._senders <= self._job.departed() else set()
        if not (reason := self._job.failure(self._senders, gone, waited, timeout)):
            return None
        # The message is left for a later `recv`, unless it has come just now, in which case the cancelling fails.
        self._request.Cancel()
        self._request.Wait(self.status)
        self._job.in_flight.discard(self)
        return reason if self.status.Is_cancelled() else None


def _flush_files() -> None:
    """Python would do this on its way out, which an abort skips. A pipe or a socket might never take the bytes."""
    for each in gc.get_objects():
        if issubclass(type(each), io.IOBase):
            with contextlib.suppress(Exception):
                if stat.S_ISREG(os.fstat(each.fileno()).st_mode):
                    each.flush()


class Job:
    """This process's connection to the others. It lasts until the process exits, since MPI starts only once."""

    def __init__(self) -> None:
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise RuntimeError(
                "init_process_group: a job of several processes needs an MPI library and mpi4py "
                f"(pip install 'dyngraph[mpi]'): {error}"
            ) from error
        if MPI.Is_finalized():
            raise RuntimeError("init_process_group: MPI has been finalised, and cannot start again")
        # Told by `mpi4py.rc` not to start MPI, mpi4py does not end it either.
        self._owns_mpi = not MPI.Is_initialized()
        if self._owns_mpi:
            MPI.Init_thread()
        self.MPI: Any = MPI
        # Copies, so that the program's own use of MPI never meets our messages.
        self.collectives: Any = MPI.COMM_WORLD.Dup()
        self.payloads: Any = MPI.COMM_WORLD.Dup()
        self.rank: int = self.collectives.rank
        self.size: int = self.collectives.size
        self.max_tag: int = self.MPI.COMM_WORLD.Get_attr(MPI.TAG_UB)
        self.allows_threads = MPI.Query_thread() == MPI.THREAD_MULTIPLE
        self._needs_main_thread = MPI.Query_thread() < MPI.THREAD_SERIALIZED
        self._pid = os.getpid()
        self.channels_made = self.payloads_sent = 0
        # Only its request keeps a buffer alive, and MPI goes on using that after a timeout or an interrupt.
        self.in_flight: set[Messages | Arrival] = set()
        # Called at exit, once every rank has come that far.
        self.closers: list[Callable[[], object]] = []
        self._others = [rank for rank in range(self.size) if rank != self.rank]
        self._goodbyes = {rank: self.collectives.Irecv(bytearray(), rank, _GOODBYE) for rank in self._others}
        self._departures: dict[int, float] = {}
        self._has_left = False
        sys.excepthook = functools.partial(self._on_exception, sys.excepthook)
        atexit.register(self._at_exit)
        # If the program itself calls MPI.Finalize, that begins by deleting this communicator's attributes.
        MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=lambda *_: self._leave()), None)

    def check_caller(self, op: str) -> None:
        """Raise where a call into MPI would crash or hang."""
        if os.getpid() != self._pid:
            raise RuntimeError(f"{op}: a forked process, such as a DataLoader's worker, is not a rank of the job")
        if self.MPI.Is_finalized():
            raise RuntimeError(f"{op}: MPI has been finalised")
        if self._needs_main_thread and not self.MPI.Is_thread_main():
            raise RuntimeError(f"{op}: MPI was started for one thread only, and this is another; see mpi4py.rc")

    def post(self, comm: Any, tag: int, sends: Iterable[Message], receives: Iterable[Message]) -> Messages:
        """Start messages. Those between two ranks match in order."""
        posted = Messages(self)
        for start, messages in ((comm.Irecv, receives), (comm.Isend, sends)):
            for rank, data in messages:
                # A slice of a bytearray would be a copy.
                whole = data.data if isinstance(data, np.ndarray) else memoryview(data)
                for offset in range(0, len(data), MAX_MESSAGE):
                    posted.add(start(whole[offset : offset + MAX_MESSAGE], rank, tag), rank)
        return posted

    def on_this_host(self, value: Any) -> list[Any]:
        """The values of the ranks that share this one's memory. Every rank of the job calls this."""
        with work.lock:
            host = self.collectives.Split_type(self.MPI.COMM_TYPE_SHARED)
            values: list[Any] = host.allgather(value)
            host.Free()
        return values

    def communicator(self, ranks: Sequence[int]) -> Any:
        """A space of tags for these ranks, all of which call this."""
        with work.lock:
            everyone = self.payloads.Get_group()
            members = everyone.Incl(ranks)
            # No payload has the tag 0.
            comm = self.payloads.Create_group(members, 0)
            # mpi4py frees no handle by itself.
            members.Free()
            everyone.Free()
        return comm

    def departed(self) -> set[int]:
        """The ranks whose programs ended long enough ago that nothing more can come from them."""
        now = time.monotonic()
        for rank, request in self._goodbyes.items():
            if rank not in self._departures and request.Test():
                self._departures[rank] = now
        return {rank for rank, then in self._departures.items() if now - then > _GRACE_SECONDS}

    def failure(self, missing: set[int], gone: set[int], waited: float, timeout: float) -> str | None:
        if gone:
            return f"{named(gone)} exited, while rank {self.rank} was waiting for it"
        if missing and waited > timeout:
            return f"timed out after {timeout:g} s: rank {self.rank} was waiting for {named(missing)}"
        return None

    def abort(self, reason: str) -> NoReturn:
        """End every process of the job, now."""
        with contextlib.suppress(OSError, ValueError):
            sys.stderr.write(f"dyngraph: rank {self.rank} of {self.size} ends the job: {reason}\n")
            sys.stderr.flush()
            sys.stdout.flush()
        _flush_files()
        self.MPI.COMM_WORLD.Abort(1)
        os._exit(1)

    def _is_live(self) -> bool:
        return os.getpid() == self._pid and not self.MPI.Is_finalized()

    def _on_exception(
        self, previous: Callable[..., object], kind: type, error: BaseException, traceback: TracebackType | None
    ) -> None:
        try:
            previous(kind, error, traceback)
        finally:
            if self._is_live():
                self.abort(f"{kind.__name__}: {error}")

    def _at_exit(self) -> None:
        if self._is_live():
            self._leave()
            if self._owns_mpi:
                self.MPI.Finalize()

    def _leave(self) -> None:
        """Say goodbye, so that nobody waits for this rank in vain; then sleep, where MPI's own ending would spin."""
        if self._has_left:
            return
        self._has_left = True
        with work.lock:
            requests = [self.collectives.Isend(b"", rank, _GOODBYE) for rank in self._others]
            while not self.MPI.Request.Testall([*requests, *self._goodbyes.values()]):
                work.advance()
                time.sleep(0.005)
            work.abandon_all()
        for close in self.closers:
            close()


connect = functools.cache(Job)
