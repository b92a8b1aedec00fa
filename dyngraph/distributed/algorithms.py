"""Collectives on flat tensors. The network only moves bytes; our own kernels combine them, in the order of the ranks.

So a result depends on the ranks' values alone: not on the MPI library, the hosts, the sizes of buckets or the timing.
"""

import enum
from collections.abc import Sequence

from .._core import Tensor, address_of, widened
from .channel import Channel
from .work import Steps

# Up to this many bytes in all, a rank sends its whole tensor to each of the others, which saves a round.
SMALL = 1 << 17
# A long tensor is reduced in segments, which bounds the scratch memory.
SEGMENT = 1 << 26


class ReduceOp(enum.Enum):
    """How the ranks' values combine. Each is named by the method that does it."""

    SUM = "add"
    AVG = "add, then divide"
    PRODUCT = "mul"
    MIN = "minimum"
    MAX = "maximum"
    BAND = "bitwise_and"
    BOR = "bitwise_or"
    BXOR = "bitwise_xor"


def shards(flat: Tensor, count: int) -> list[Tensor]:
    length = len(flat)
    return [flat[length * index // count : length * (index + 1) // count] for index in range(count)]


def _segments(flat: Tensor) -> list[Tensor]:
    return [flat] if flat.nbytes < SEGMENT else shards(flat, flat.nbytes // SEGMENT + 1)


def _combine(result: Tensor, parts: Sequence[Tensor], how: ReduceOp) -> None:
    """The first part is overwritten, and may be `result`. Half precision is combined in float32, and rounded once."""
    total = widened(parts[0]) if len(parts) > 1 else parts[0]
    step = getattr(total, "add_" if how is ReduceOp.AVG else f"{how.value}_")
    for part in parts[1:]:
        step(part)
    if how is ReduceOp.AVG and len(parts) > 1:
        total /= len(parts)
    if total is not result:
        result.copy_(total)


def all_to_all(channel: Channel, op: str, results: Sequence[Tensor], sources: Sequence[Tensor]) -> Steps[None]:
    sends, receives = ([(peer, each[peer]) for peer in channel.peers] for each in (sources, results))
    yield from channel.exchange(op, sends, receives)
    if results[channel.rank] is not sources[channel.rank]:
        results[channel.rank].copy_(sources[channel.rank])


def all_gather(channel: Channel, op: str, results: Sequence[Tensor], source: Tensor) -> Steps[None]:
    return all_to_all(channel, op, results, [source] * channel.size)


def gather(channel: Channel, op: str, results: Sequence[Tensor], source: Tensor, root: int) -> Steps[None]:
    if channel.rank != root:
        yield from channel.exchange(op, [(root, source)], [])
        return
    yield from channel.exchange(op, [], [(peer, results[peer]) for peer in channel.peers])
    if results[root] is not source:
        results[root].copy_(source)


def scatter(channel: Channel, op: str, result: Tensor, sources: Sequence[Tensor], root: int) -> Steps[None]:
    if channel.rank != root:
        yield from channel.exchange(op, [], [(root, result)])
        return
    yield from channel.exchange(op, [(peer, sources[peer]) for peer in channel.peers], [])
    if result is not sources[root]:
        result.copy_(sources[root])


def broadcast(channel: Channel, op: str, flat: Tensor, root: int) -> Steps[None]:
    """A long tensor leaves the root only once: each rank gets a shard, and passes it on."""
    if channel.size <= 2 or flat.nbytes * len(channel.peers) <= SMALL:
        yield from scatter(channel, op, flat, [flat] * channel.size, root)
        return
    parts = shards(flat, channel.size)
    yield from scatter(channel, op, parts[channel.rank], parts, root)
    sends = [(peer, parts[channel.rank]) for peer in channel.peers if peer != root]
    yield from channel.exchange(op, sends, [(peer, parts[peer]) for peer in channel.peers if channel.rank != root])


def reduce_scatter(channel: Channel, op: str, result: Tensor, sources: Sequence[Tensor], how: ReduceOp) -> Steps[None]:
    """`result` is the memory of this rank's own source, or apart from all of them."""
    own = sources[channel.rank]
    # The total builds up in rank 0's part, so that goes where the result belongs, unless it would destroy our own.
    is_in_place = address_of(result) == address_of(own)
    parts = [own.new_empty(len(own)) if is_in_place and channel.rank else result]
    parts += [own if rank == channel.rank else own.new_empty(len(own)) for rank in range(1, channel.size)]
    if is_in_place:
        parts[channel.rank] = result = own
    yield from all_to_all(channel, op, parts, sources)
    _combine(result, parts, how)


def reduce(
    channel: Channel, op: str, result: Tensor, source: Tensor, how: ReduceOp, root: int | None = None
) -> Steps[None]:
    """Each rank combines one shard, and hands that to the root, or without one to all. `result` may be `source`."""
    if root is None and source.nbytes * len(channel.peers) <= SMALL:
        yield from reduce_scatter(channel, op, result, [source] * channel.size, how)
        return
    for to, segment in zip(_segments(result), _segments(source), strict=True):
        parts = shards(to, channel.size)
        own = parts[channel.rank] if root in (None, channel.rank) else to.new_empty(len(parts[channel.rank]))
        yield from reduce_scatter(channel, op, own, shards(segment, channel.size), how)
        yield from all_gather(channel, op, parts, own) if root is None else gather(channel, op, parts, own, root)


# PyTorch's name for the type of the members, which libraries use in annotations and `isinstance`.
ReduceOp.RedOpType = ReduceOp  # type: ignore[attr-defined]
