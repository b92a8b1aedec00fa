"""Many tensors as a few flat ones, since a collective has a cost whatever its size."""

from collections.abc import Sequence

from .._core import Tensor, cat
from . import algorithms
from .channel import Channel
from .staging import flat_source, form
from .work import Steps

FIRST_BUCKET = 1 << 20


def plan(tensors: Sequence[Tensor], cap: int) -> list[list[int]]:
    """The tensors' indices by bucket, in the order in which backward usually completes them: from the last.

    Buckets double in size from the first layers on, since backward has no work left to hide their traffic.
    """
    limit = min(FIRST_BUCKET, cap)
    buckets: list[list[int]] = []
    filling: dict[object, tuple[list[int], int]] = {}
    filled: dict[object, list[int]] = {}
    for index, tensor in enumerate(tensors):
        size, kind = tensor.nbytes, (tensor.dtype, tensor.device)
        # A large tensor travels alone, from where it lies.
        bucket, held = ([], 0) if size >= limit else filling.pop(kind, ([], 0))
        if not bucket:
            buckets.append(bucket)
        bucket.append(index)
        if held + size < limit:
            filling[kind] = bucket, held + size
        else:
            limit = min(2 * limit, cap)
            if held:
                filled[kind] = bucket
    # A small remainder is not worth a collective of its own.
    for rest_kind, (rest, held) in filling.items():
        if rest_kind in filled and held < min(FIRST_BUCKET, cap) // 4:
            buckets.remove(rest)
            filled[rest_kind] += rest
    return buckets[::-1]


def _joined(channel: Channel, tensors: Sequence[Tensor]) -> Tensor:
    whole = tensors[0] if len(tensors) == 1 else cat([tensor.detach().reshape(-1) for tensor in tensors])
    return flat_source(channel, whole)


def _parted(flat: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    parts = flat.to(like[0].device).split([tensor.numel() for tensor in like])
    return [part.view(tensor.shape).detach() for part, tensor in zip(parts, like, strict=True)]


def average(channel: Channel, op: str, about: str, tensors: Sequence[Tensor]) -> Steps[list[Tensor]]:
    """The ranks' means of these tensors, in new memory."""
    source = _joined(channel, tensors)
    # The copy of several tensors is ours to overwrite.
    result = source.new_empty(len(source)) if len(tensors) == 1 else source
    yield from channel.agree(op, f"{about}: {len(source)} of {source.dtype.name} on {source.device.type}")
    yield from algorithms.reduce(channel, op, result, source, algorithms.ReduceOp.AVG)
    return _parted(result, tensors)


def copy_from_first(channel: Channel, op: str, about: str, tensors: Sequence[Tensor], cap: int) -> None:
    """Give these tensors rank 0's values. A graph that saved one stays usable, as it does on rank 0."""

    def steps(members: list[Tensor]) -> Steps[None]:
        flat = _joined(channel, members)
        if channel.rank and len(members) == 1:
            flat = flat.new_empty(len(flat))
        yield from channel.agree(op, f"{about}: {form(flat)}")
        yield from algorithms.broadcast(channel, op, flat, 0)
        if channel.rank:
            for tensor, values in zip(members, _parted(flat, members), strict=True):
                # An expanded tensor holds each value once.
                once = tuple(slice(None) if stride else slice(1) for stride in tensor.stride())
                tensor.data[once].copy_(values[once])

    for bucket in plan(tensors, cap):
        channel.start(op, steps([tensors[index] for index in bucket])).wait()
