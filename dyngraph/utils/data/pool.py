"""The parent's side of the workers: starting them, keeping them busy, and stopping them."""

import multiprocessing
import os
import pickle
import select
import signal
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from . import pipes
from .fetching import Fetcher
from .position import Position
from .worker import GRACE, Exhausted, Failure, Request, serve

# A worker forked while another is being started would keep that one's ends of its pipes open, and hide its death.
_starting = threading.RLock()
os.register_at_fork(after_in_child=_starting._at_fork_reinit)  # type: ignore[attr-defined]


class _Worker:
    def __init__(self, context: Any, id: int, *job: Any) -> None:
        self.id = id
        # The slots of the replies not yet read, and how many of those are for an epoch that was left early.
        self.owed: deque[int] = deque()
        self.stale = 0
        self.spool = pipes.new_spool()
        their_requests, self.requests = context.Pipe(duplex=False)
        self.replies, their_replies = context.Pipe(duplex=False)
        their_lifeline, self.lifeline = context.Pipe(duplex=False)
        pipes.keep_private(self.requests, self.replies, self.lifeline)
        pipes.widen(self.replies)
        with their_requests, their_replies, their_lifeline:
            arguments = (their_requests, their_replies, their_lifeline, self.spool, id, *job)
            self.process = context.Process(target=serve, args=arguments, daemon=True)
            self.process.start()
        # Only now, or the worker would close its own.
        pipes.keep_private(*filter(None, [self.spool]))
        self.events = select.poll()
        for descriptor in (self.replies, self.process.sentinel):
            self.events.register(descriptor, select.POLLIN)

    def ask(self, request: Request) -> None:
        slot = min({*range(len(self.owed) + 1)}.difference(self.owed))
        letter = slot, pickle.dumps(request, 5)
        self.owed.append(slot)
        try:
            self.requests.send(letter)
        except OSError:
            raise self.death() from None

    def answer(self, timeout: float) -> list[Any]:
        while True:
            ready = dict(self.events.poll(timeout * 1000 or None))
            if not ready:
                raise RuntimeError(f"DataLoader timed out after {timeout} seconds of waiting for worker {self.id}")
            if self.replies.fileno() not in ready:
                raise self.death()
            try:
                reply = pipes.receive(self.replies, self.spool)
            except (EOFError, OSError):
                raise self.death() from None
            self.owed.popleft()
            if not self.stale:
                return reply
            self.stale -= 1

    def death(self) -> RuntimeError:
        self.process.join(GRACE)
        code = self.process.exitcode
        cause = f"signal {-code} ({signal.strsignal(-code)})" if code and code < 0 else f"exit code {code}"
        hint = "; the system may have run out of memory" if code == -signal.SIGKILL else ""
        return RuntimeError(f"DataLoader worker {self.id} (pid {self.process.pid}) exited unexpectedly: {cause}{hint}")


def _stop(workers: list[_Worker], owner: int) -> None:
    # A forked child has a copy of the pool, but the workers are not its own.
    if os.getpid() != owner:
        return
    for worker in workers:
        worker.requests.close()
        worker.replies.close()
    deadline = time.monotonic() + GRACE
    for worker in workers:
        worker.process.join(max(deadline - time.monotonic(), 0))
        worker.process.kill()
        worker.process.join()
        worker.lifeline.close()
        if worker.spool is not None:
            worker.spool.close()


class Pool:
    """Worker processes, which stop when `stop` is called or the pool is collected."""

    def __init__(self, context: Any, count: int, fetcher: Fetcher, setup: Callable[[int], object] | None) -> None:
        self.workers: list[_Worker] = []
        self.stop = weakref.finalize(self, _stop, self.workers, os.getpid())
        try:
            for id in range(count):
                with _starting:
                    self.workers.append(_Worker(context or multiprocessing, id, count, fetcher, setup))
        except BaseException:
            self.kill()
            raise

    def kill(self) -> None:
        """Stop without waiting for the batches that are under way."""
        for worker in self.workers:
            worker.process.kill()
        self.stop()


class Prefetcher(Iterator[Any]):
    """An epoch's batches, in order. The workers take turns, and each is asked for `depth` batches in advance."""

    def __init__(
        self, pool: Pool, epoch: Position, first: int, indices: Iterator[Any], depth: int, timeout: float
    ) -> None:
        self.pool, self.epoch, self.timeout = pool, epoch, timeout
        self.jobs = enumerate(indices, first)
        self.turns: deque[_Worker] = deque()
        workers = deque(pool.workers)
        # A resumed epoch gives each batch to the worker that would have had it.
        workers.rotate(-first)
        for worker in workers:
            worker.stale = len(worker.owed)
        try:
            for ahead in range(depth):
                for worker in workers:
                    self.ask(worker, starts_epoch=ahead == 0)
        except BaseException:
            pool.kill()
            raise

    def ask(self, worker: _Worker, starts_epoch: bool = False) -> None:
        if job := next(self.jobs, None):
            worker.ask(Request(self.epoch.seed, *job, starts_epoch, self.epoch.legacy))
            self.turns.append(worker)

    def __next__(self) -> Any:
        while self.turns:
            if not self.pool.stop.alive:
                raise RuntimeError("DataLoader: an earlier error stopped this epoch's workers; start a new epoch")
            try:
                batch = pipes.decode(self.turns[0].answer(self.timeout))
                worker = self.turns.popleft()
                if batch is Exhausted:
                    continue
                self.ask(worker)
            except BaseException:
                # Even Ctrl-C may have left half a message in a pipe.
                self.pool.kill()
                raise
            if isinstance(batch, Failure):
                raise batch.exception()
            return batch
        raise StopIteration
