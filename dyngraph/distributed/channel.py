"""An ordered sequence of collectives among some ranks, and the two steps that each is made of."""

import struct
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._core import Device, Tensor, zeros
from . import nccl
from .mpi import FORMING, Job, Message, named
from .work import DistError, Steps, Work

# A number for the others to read, then the checksum of a call's description and as much of that as fits.
_HEADER = struct.Struct("<qI244s")
_CPU = Device("cpu")

_communicators: dict[tuple[int, ...], nccl.Communicator] = {}


def as_bytes(flat: Tensor) -> np.ndarray:
    return flat.numpy().view(np.uint8)


class Channel:
    """Ranks here count within the group. A channel of one rank has no job, and never sends."""

    def __init__(self, job: Job | None, members: Sequence[int], use_nccl: bool, timeout: float, tag: int = FORMING):
        self.job: Any = job
        self.members, self.use_nccl, self.timeout, self._tag = tuple(members), use_nccl, timeout, tag
        self.rank, self.size = self.members.index(job.rank if job else 0), len(members)
        # Each starts with its neighbour, so that not all send to one rank at once.
        self.peers = [(self.rank + step) % self.size for step in range(1, self.size)]
        self._is_in_step = True
        self._own_communicator: nccl.Communicator | None = None

    def fork(self, op: str, description: str) -> "Channel":
        """A channel of the same ranks, whose collectives may overtake this one's."""
        if not self.peers:
            return Channel(self.job, self.members, self.use_nccl, self.timeout)
        number = max(self.start(op, self.agree(op, description, self.job.channels_made)).result())
        self.job.channels_made = number + 1
        tag = FORMING + 1 + number % (self.job.max_tag - FORMING)
        return Channel(self.job, self.members, self.use_nccl, self.timeout, tag)

    def start(self, op: str, steps: Steps[Any], timeout: float | None = None) -> Work:
        """Run the steps after those that were started before."""
        if self.job:
            self.job.check_caller(op)
        return Work(op, steps, timeout or self.timeout, self)

    def attend(self, work: Work) -> Work:
        """Keep an operation moving while the caller does something else."""
        if self.job and self.job.allows_threads:
            work.in_background()
        return work

    def carrier(self, device: Device) -> Device:
        """Where a tensor of that device has to be, to be sent."""
        return device if self.use_nccl or not self.peers else _CPU

    def exchange_bytes(self, op: str, sends: Iterable[Message], receives: Iterable[Message]) -> Steps[None]:
        if not self.peers:
            return
        if not self._is_in_step:
            raise DistError(f"{op}: an earlier collective of this group was cut short, so its ranks are out of step")
        self._is_in_step = False
        outgoing = [(self.members[peer], data) for peer, data in sends]
        incoming = [(self.members[peer], data) for peer, data in receives]
        yield self.job.post(self.job.collectives, self._tag, outgoing, incoming)
        self._is_in_step = True

    def agree(self, op: str, description: str, note: int = 0) -> Steps[list[int]]:
        """Check that every rank is making this call, and return the note of each. If not, all raise, in step."""
        text = f"{op}({description})".encode()
        own = _HEADER.pack(note, zlib.crc32(text), text)
        headers = [bytearray(own) for _ in self.members]
        yield from self.exchange_bytes(
            op, [(peer, own) for peer in self.peers], [(peer, headers[peer]) for peer in self.peers]
        )
        if headers.count(headers[self.rank]) == self.size:
            return [note] * self.size
        notes, calls = [], dict[tuple[int, bytes], list[int]]()
        for member, (number, checksum, call) in zip(self.members, map(_HEADER.unpack, headers), strict=True):
            notes.append(number)
            calls.setdefault((checksum, call), []).append(member)
        if len(calls) > 1:
            told = [(named(ranks), call.rstrip(b"\0").decode(errors="ignore")) for (_, call), ranks in calls.items()]
            raise DistError(f"{op}: the ranks disagree: " + "; ".join(f"{who} called {call}" for who, call in told))
        return notes

    def exchange(
        self, op: str, sends: Sequence[tuple[int, Tensor]], receives: Sequence[tuple[int, Tensor]]
    ) -> Steps[None]:
        """Send and receive flat, contiguous tensors that are on their `carrier`. Every rank takes part."""
        if not self.peers:
            return
        device = (sends or receives)[0][1].device
        if device.type == "cpu":
            outgoing = [(peer, as_bytes(flat)) for peer, flat in sends]
            yield from self.exchange_bytes(op, outgoing, [(peer, as_bytes(flat)) for peer, flat in receives])
        else:
            communicator = yield from self._communicator(op, device)
            communicator.exchange(op, sends, receives, self.timeout)

    def connect_apart(self, op: str, device: Device) -> Steps[None]:
        """Get a communicator of this channel's own. A shared one needs its transfers in one order on all ranks."""
        self._own_communicator = yield from self._connect(op, device)
        # The first transfer between two GPUs holds up the hosts until both have come to it.
        pairs = [[(peer, zeros(1, device=device)) for peer in self.peers] for _ in range(2)]
        self._own_communicator.exchange(op, pairs[0], pairs[1], self.timeout)

    def _connect(self, op: str, device: Device) -> Steps[nccl.Communicator]:
        library = nccl.library(op)
        identity = library.get_unique_id() if self.rank == 0 else b""
        lengths = yield from self.agree(op, "starting NCCL", len(identity))
        data = np.frombuffer(identity or bytearray(lengths[0]), np.uint8)
        sends, receives = ([], [(0, data)]) if self.rank else ([(peer, data) for peer in self.peers], [])
        yield from self.exchange_bytes(op, sends, receives)
        made = nccl.Communicator(op, data.tobytes(), self.rank, self.size, device, self.job.abort)
        self.job.closers.append(made.close)
        return made

    def _communicator(self, op: str, device: Device) -> Steps[nccl.Communicator]:
        if self._own_communicator is None and self.members not in _communicators:
            _communicators[self.members] = yield from self._connect(op, device)
        communicator = self._own_communicator or _communicators[self.members]
        if communicator.device != device:
            raise ValueError(f"{op}: this rank's GPU in the group is {communicator.device}, got a tensor on {device}")
        return communicator
