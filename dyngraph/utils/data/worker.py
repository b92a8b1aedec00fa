"""What runs in a worker process: it answers each request with one reply, in order."""

import contextlib
import os
import pickle
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sized
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, NamedTuple

from ..._core import set_num_threads
from ...random.permutations import using_legacy_shuffles
from . import fetching, pipes
from .dataset import IterableDataset
from .seeding import watch_global_generators

# Seconds that a worker gets to finish its batch once it is no longer wanted.
GRACE = 1.0

_GOLDEN_RATIO = 0x9E3779B97F4A7C15


class Request(NamedTuple):
    """For the batch of that number in the epoch of that seed. A stream needs no indices."""

    seed: int
    number: int
    indices: Any
    starts_epoch: bool
    legacy: bool


# Each pickled request, with the slot of the spool that its reply may use.
Inbox = SimpleQueue[tuple[int, bytes] | None]


class Exhausted:
    """The reply of a worker whose stream has ended."""


class Failure(NamedTuple):
    """An exception as its class and text, since the instance may not survive pickling."""

    kind: type[Exception]
    text: str

    def exception(self) -> Exception:
        try:
            return self.kind(_Verbatim(self.text) if self.kind is KeyError else self.text)
        except Exception:
            return RuntimeError(self.text)


class _Verbatim(str):
    """KeyError shows the repr of its argument, which would put a traceback on one line."""

    __repr__ = str.__str__


class _Job:
    def __init__(self, id: int, count: int, fetcher: fetching.Fetcher, setup: Callable[[int], object] | None) -> None:
        self.id, self.count, self.fetcher, self.setup = id, count, fetcher, setup
        self.generators = watch_global_generators()
        self.stream: Iterator[Any] | None = None

    def reply(self, request: bytes) -> pipes.Message:
        try:
            asked = pickle.loads(request)
            with using_legacy_shuffles(asked.legacy):
                return pipes.encode(self.batch(asked))
        except Exception as error:
            text = f"Caught {type(error).__name__} in DataLoader worker process {self.id}.\n"
            text += f"Original {traceback.format_exc()}"
            try:
                return pipes.encode(Failure(type(error), text))
            except Exception:
                return pipes.encode(Failure(RuntimeError, text))

    def batch(self, request: Request) -> Any:
        seed, indices = request.seed + self.id, request.indices
        if request.starts_epoch:
            fetching.worker_info = fetching.WorkerInfo(self.id, self.count, seed, self.fetcher.dataset)
            self.stream = None
        if self.setup is not None:
            self.set_up(self.setup, seed)
        # By the batch and not by the worker, so a resumed epoch draws the same without reading what it skips.
        batch_seed = (request.seed + (request.number + 1) * _GOLDEN_RATIO) % 2**64
        streams = isinstance(self.fetcher.dataset, IterableDataset)
        if request.legacy:
            for generator in self.generators:
                generator.reseed(batch_seed)
        elif not streams:
            self.renew(batch_seed, len(indices) if self.fetcher.batched and isinstance(indices, Sized) else 1)
        elif request.starts_epoch:
            # A stream is read again to resume, so one seed serves its whole epoch.
            self.renew(seed)
        if not streams:
            return self.fetcher.fetch(indices)
        if self.stream is None:
            self.stream = self.fetcher.stream()
        return next(self.stream, Exhausted)

    def renew(self, seed: int, samples: int = 1) -> None:
        for generator in self.generators:
            generator.renew(seed, samples)

    def set_up(self, setup: Callable[[int], object], seed: int) -> None:
        """Run `worker_init_fn`. A generator that it seeds is left to it from then on."""
        self.renew(seed)
        before = [generator.state() for generator in self.generators]
        setup(self.id)
        for generator, state in zip(self.generators, before, strict=True):
            generator.left_alone, generator.seedings = generator.state() != state, 0
        self.setup = None


def _listen(requests: Connection, inbox: Inbox, dismissed: threading.Event) -> None:
    with contextlib.suppress(EOFError, OSError):
        while True:
            inbox.put(requests.recv())
    dismissed.set()
    inbox.put(None)
    time.sleep(GRACE)
    os._exit(0)


def serve(requests: Connection, replies: Connection, lifeline: Connection, spool: Connection | None, *job: Any) -> None:
    """A worker's main function. A thread takes in the requests, so the parent never waits for a worker that is busy."""
    pipes.die_with(lifeline)
    pipes.keep_private(requests, replies, lifeline)
    # Ctrl-C is the parent's to handle, and a handler that saves a checkpoint must not run here too.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    set_num_threads(1)
    inbox = Inbox()
    dismissed = threading.Event()
    threading.Thread(target=_listen, args=(requests, inbox, dismissed), daemon=True).start()
    reply = _Job(*job).reply
    with contextlib.suppress(BrokenPipeError):
        while (letter := inbox.get()) is not None and not dismissed.is_set():
            slot, request = letter
            pipes.send(replies, reply(request), spool, slot)
