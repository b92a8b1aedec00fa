"""Messages from one rank to another, always through MPI.

An envelope goes first, under the user's tag, and says what follows under which tag of its own. So a receiver can
refuse a tensor that does not fit, and take a message from whichever rank sends first.
"""

import pickle
import struct
from collections.abc import Callable
from operator import index
from typing import Any

import numpy as np

from .._core import Tensor, as_tensor_operand
from .channel import as_bytes
from .groups import Group, ProcessGroup, channel_of, rank_in, required
from .mpi import Arrival, Messages
from .pickles import pickled
from .staging import Target
from .work import DistError, Steps, Work

# The payload's tag, its length and what it is.
_ENVELOPE = struct.Struct("<qq48s")


def _contents(tensor: Tensor) -> str:
    return f"{tensor.numel()} elements of {tensor.dtype.name}"


def _check(op: str, group: ProcessGroup, peer: int | None, tag: int) -> None:
    if peer == group.rank() or group.size() == 1:
        raise ValueError(f"{op}: rank {group.channel.members[group.rank()]} cannot exchange messages with itself")
    group.channel.job.check_caller(op)
    if not 0 <= index(tag) <= group.channel.job.max_tag:
        raise ValueError(f"{op}: tag must be from 0 to {group.channel.job.max_tag}, got {tag}")


def _send(
    op: str, group: Group, dst: int | None, group_dst: int | None, tag: int, contents: str, data: np.ndarray
) -> Work:
    found = required(op, group)
    channel, peer = found.channel, rank_in(op, found.channel, "dst", dst, group_dst)
    _check(op, found, peer, tag)

    def steps() -> Steps[list[Tensor]]:
        job, rank = channel.job, channel.members[peer]
        job.payloads_sent += 1
        ticket = 1 + job.payloads_sent % job.max_tag
        envelope = Messages(job)
        envelope.add(found.envelopes.Isend(_ENVELOPE.pack(ticket, len(data), contents.encode()), peer, tag), rank)
        payload = job.post(job.payloads, ticket, [(rank, data)], [])
        yield envelope
        yield payload
        return []

    return Work(op, steps(), channel.timeout)


def _receive(
    op: str,
    group: ProcessGroup,
    src: int | None,
    group_src: int | None,
    tag: int,
    contents: str,
    room: np.ndarray | None,
    deliver: Callable[[np.ndarray], object],
) -> Work:
    channel = group.channel
    peer = None if src is group_src is None else rank_in(op, channel, "src", src, group_src)
    _check(op, group, peer, tag)

    def steps() -> Steps[int]:
        job, envelope = channel.job, bytearray(_ENVELOPE.size)
        request = group.envelopes.Irecv(envelope, job.MPI.ANY_SOURCE if peer is None else peer, tag)
        arrival = Arrival(job, request, {channel.members[each] for each in (channel.peers if peer is None else [peer])})
        yield arrival
        sender: int = channel.members[arrival.status.Get_source()]
        ticket, size, padded = _ENVELOPE.unpack(envelope)
        sent = padded.rstrip(b"\0").decode()
        # Even a message that does not fit is taken, so that its sender can go on.
        data = room if room is not None and sent == contents else np.empty(size, np.uint8)
        yield job.post(job.payloads, ticket, [], [(sender, data)])
        if sent != contents:
            raise DistError(f"{op}: rank {sender} sent {sent}, but rank {job.rank} expected {contents}")
        deliver(data)
        return sender

    return Work(op, steps(), channel.timeout)


def _send_tensor(op: str, tensor: Tensor, dst: int | None, group: Group, tag: int, group_dst: int | None) -> Work:
    flat = as_tensor_operand(op, tensor).detach().cpu().contiguous().view(-1)
    return _send(op, group, dst, group_dst, tag, _contents(flat), as_bytes(flat))


def _receive_tensor(op: str, tensor: Tensor, src: int | None, group: Group, tag: int, group_src: int | None) -> Work:
    found = required(op, group)
    target = Target(as_tensor_operand(op, tensor), found.channel, on_host=True)
    return _receive(op, found, src, group_src, tag, _contents(tensor), as_bytes(target.flat), lambda _: target.commit())


def isend(
    tensor: Tensor, dst: int | None = None, group: Group = None, tag: int = 0, group_dst: int | None = None
) -> Work | None:
    """Start a `send`."""
    channel = channel_of("isend", group)
    return channel.attend(_send_tensor("isend", tensor, dst, group, tag, group_dst)) if channel else None


def irecv(
    tensor: Tensor, src: int | None = None, group: Group = None, tag: int = 0, group_src: int | None = None
) -> Work | None:
    """Start a `recv`."""
    channel = channel_of("irecv", group)
    return channel.attend(_receive_tensor("irecv", tensor, src, group, tag, group_src)) if channel else None


def send(
    tensor: Tensor, dst: int | None = None, group: Group = None, tag: int = 0, group_dst: int | None = None
) -> None:
    """Send a tensor to a `recv` with the same tag. This may wait until that is called."""
    if channel_of("send", group):
        _send_tensor("send", tensor, dst, group, tag, group_dst).wait()


def recv(
    tensor: Tensor, src: int | None = None, group: Group = None, tag: int = 0, group_src: int | None = None
) -> int:
    """Fill a tensor from `src`, or by default from any rank, and return the sender's rank."""
    return _receive_tensor("recv", tensor, src, group, tag, group_src).result() if channel_of("recv", group) else -1


def send_object_list(
    object_list: list[Any],
    dst: int | None = None,
    group: Group = None,
    device: object = None,
    group_dst: int | None = None,
) -> None:
    """Send a list's items, pickled, to a `recv_object_list`. `device` is a hint."""
    op = "send_object_list"
    if channel_of(op, group):
        _send(op, group, dst, group_dst, 0, f"{len(object_list)} objects", pickled(list(object_list))).wait()


def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group = None,
    device: object = None,
    group_src: int | None = None,
) -> int:
    """Replace a list's items with as many from `src` or any rank, and return the sender's rank. `device` is a hint."""
    op = "recv_object_list"
    if not channel_of(op, group):
        return -1
    received: list[np.ndarray] = []
    work = _receive(op, required(op, group), src, group_src, 0, f"{len(object_list)} objects", None, received.append)
    sender: int = work.result()
    object_list[:] = pickle.loads(received[0].data)
    return sender
