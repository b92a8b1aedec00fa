"""Collectives on tensors. They write in place, unrecorded. With `async_op` each returns a `Work`, and else None."""

import functools
import itertools
import pickle
from collections.abc import Callable, Sequence
from datetime import timedelta

from .._core import Tensor, address_of, as_tensor_operand, is_inexact
from . import algorithms
from .algorithms import ReduceOp, shards
from .channel import Channel
from .groups import Group, channel_of, rank_in
from .pickles import gather_pickles, pickled
from .staging import Target, flat_source, form
from .work import DistError, Steps, Work, seconds

_BITWISE = (ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR)

# Given the flat results and the flat sources.
Body = Callable[[list[Tensor], list[Tensor]], Steps[None]]


def _operands(op: str, *values: object) -> list[Tensor]:
    tensors = [as_tensor_operand(op, value) for value in values]
    for tensor in tensors[1:]:
        if (tensor.dtype, tensor.device) != (tensors[0].dtype, tensors[0].device):
            raise ValueError(
                f"{op}: the tensors must have one dtype and device, got {tensors[0].dtype.name} on "
                f"{tensors[0].device} and {tensor.dtype.name} on {tensor.device}"
            )
    return tensors


def _one_each(op: str, channel: Channel, name: str, tensors: object, own: Tensor | None = None) -> list[Tensor]:
    """A list with a tensor for each rank, where this rank's is as long as `own`."""
    if not isinstance(tensors, list | tuple):
        raise TypeError(f"{op}: {name} must be a list of tensors, got {type(tensors).__name__}")
    if len(tensors) != channel.size:
        raise ValueError(f"{op}: {name} must have a tensor for each of {channel.size} ranks, got {len(tensors)}")
    checked = _operands(op, *tensors, *([] if own is None else [own]))[: channel.size]
    if own is not None and checked[channel.rank].numel() != own.numel():
        raise ValueError(
            f"{op}: {name}[{channel.rank}] has shape {tuple(checked[channel.rank].shape)}, "
            f"but this rank's tensor has shape {tuple(own.shape)}"
        )
    return checked


def _at_root(op: str, channel: Channel, name: str, tensors: object, own: Tensor, root: int) -> list[Tensor]:
    """A list that only the root gives, of tensors like `own`."""
    _operands(op, own)
    if (channel.rank == root) != bool(tensors):
        raise ValueError(f"{op}: {name} must be given on rank {channel.members[root]}, and only there")
    checked = _one_each(op, channel, name, tensors, own) if tensors else []
    if any(each.numel() != own.numel() for each in checked):
        shapes = [tuple(each.shape) for each in checked]
        raise ValueError(f"{op}: {name} must hold tensors of shape {tuple(own.shape)}, got {shapes}")
    return checked


def _check_joined(op: str, channel: Channel, whole: Tensor, part: Tensor) -> None:
    _operands(op, whole, part)
    if whole.numel() != channel.size * part.numel():
        raise ValueError(f"{op}: shape {tuple(whole.shape)} is not {channel.size} tensors of shape {tuple(part.shape)}")


def _reduction(op: str, how: ReduceOp, tensor: Tensor) -> str:
    if not isinstance(how, ReduceOp):
        raise TypeError(f"{op}: op must be a ReduceOp, got {how!r}")
    inexact = is_inexact(as_tensor_operand(op, tensor))
    unordered = how in (ReduceOp.MIN, ReduceOp.MAX) and tensor.is_complex()
    if (how in _BITWISE and inexact) or (how is ReduceOp.AVG and not inexact) or unordered:
        raise RuntimeError(f"{op}: ReduceOp.{how.name} is not defined for {tensor.dtype.name}")
    return how.name


def _overlap(first: Tensor, second: Tensor) -> bool:
    a, b = address_of(first), address_of(second)
    return a < b + second.nbytes and b < a + first.nbytes


def _run(
    op: str, channel: Channel, about: str, results: list[Tensor], sources: list[Tensor], body: Body, async_op: bool
) -> Work | None:
    targets = [Target(tensor, channel) for tensor in results]
    flats = [target.flat for target in targets]

    def steps() -> Steps[list[Tensor]]:
        yield from channel.agree(op, about)
        # Read only now, after what the channel's earlier collectives wrote.
        values = [flat_source(channel, tensor) for tensor in sources]
        if sources is not results:
            values = [each.clone() if any(_overlap(each, flat) for flat in flats) else each for each in values]
        yield from body(flats, values)
        for target in targets:
            target.commit()
        return results

    work = channel.start(op, steps())
    # NCCL's transfers must queue in the program's order, and the host does not wait for them anyway.
    if not async_op or channel.carrier((results or sources)[0].device).type == "cuda":
        work.wait()
    return channel.attend(work) if async_op else None


def barrier(
    group: Group = None,
    async_op: bool = False,
    device_ids: Sequence[int] | None = None,
    timeout: timedelta | float | None = None,
) -> Work | None:
    """Wait until every rank has called this. `device_ids` is a hint."""
    if (channel := channel_of("barrier", group)) is None:
        return None

    def steps() -> Steps[list[Tensor]]:
        yield from channel.agree("barrier", "")
        return []

    work = channel.start("barrier", steps(), seconds("barrier", timeout, channel.timeout))
    if async_op:
        return channel.attend(work)
    work.wait()
    return None


def monitored_barrier(
    group: Group = None, timeout: timedelta | float | None = None, wait_all_ranks: bool = False
) -> None:
    """`barrier`, whose error names all missing ranks anyway."""
    barrier(group, timeout=timeout)


def broadcast(
    tensor: Tensor, src: int | None = None, group: Group = None, async_op: bool = False, group_src: int | None = None
) -> Work | None:
    """Give every rank the values that `src` has."""
    name = "broadcast"
    if (channel := channel_of(name, group)) is None:
        return None
    root, tensors = rank_in(name, channel, "src", src, group_src), _operands(name, tensor)
    results, sources = ([], tensors) if channel.rank == root else (tensors, [])

    def body(to: list[Tensor], values: list[Tensor]) -> Steps[None]:
        return algorithms.broadcast(channel, name, (to or values)[0], root)

    return _run(name, channel, f"{form(tensor)}, src={channel.members[root]}", results, sources, body, async_op)


def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False) -> Work | None:
    """Give every rank the same combination of all ranks' values, taken in the order of the ranks."""
    return all_reduce_as("all_reduce", "", tensor, op, group, async_op)


def all_reduce_as(name: str, subject: str, tensor: Tensor, op: ReduceOp, group: Group, async_op: bool) -> Work | None:
    """`all_reduce` for another operation, on whose name and subject the ranks must agree too."""
    if (channel := channel_of(name, group)) is None:
        return None
    about, tensors = f"{subject}{_reduction(name, op, tensor)} of {form(tensor)}", [tensor]

    def body(to: list[Tensor], values: list[Tensor]) -> Steps[None]:
        return algorithms.reduce(channel, name, to[0], values[0], op)

    return _run(name, channel, about, tensors, tensors, body, async_op)


def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """`all_reduce` for `dst` alone. The other ranks' tensors stay as they are."""
    name = "reduce"
    if (channel := channel_of(name, group)) is None:
        return None
    root, tensors = rank_in(name, channel, "dst", dst, group_dst), [tensor]
    about = f"{_reduction(name, op, tensor)} of {form(tensor)}, dst={channel.members[root]}"

    def body(to: list[Tensor], values: list[Tensor]) -> Steps[None]:
        return algorithms.reduce(channel, name, (to or values)[0], values[0], op, root)

    return _run(name, channel, about, tensors if channel.rank == root else [], tensors, body, async_op)


def all_gather(tensor_list: list[Tensor], tensor: Tensor, group: Group = None, async_op: bool = False) -> Work | None:
    """Fill the list with every rank's tensor. Their shapes may differ."""
    name = "all_gather"
    if (channel := channel_of(name, group)) is None:
        return None
    results = _one_each(name, channel, "tensor_list", tensor_list, as_tensor_operand(name, tensor))

    def body(to: list[Tensor], values: list[Tensor]) -> Steps[None]:
        return algorithms.all_gather(channel, name, to, values[0])

    return _run(name, channel, form(*results), results, [tensor], body, async_op)


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: Group = None, async_op: bool = False
) -> Work | None:
    """Fill one tensor with every rank's, one after the other."""
    name = "all_gather_into_tensor"
    if (channel := channel_of(name, group)) is None:
        return None
    _check_joined(name, channel, output_tensor, input_tensor)

    def body(to: list[Tensor], values: list[Tensor]) -> Steps[None]:
        return algorithms.all_gather(channel, name, shards(to[0], channel.size), values[0])

    return _run(name, channel, form(input_tensor), [output_tensor], [input_tensor], body, async_op)


def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Fill the list of `dst`, by default rank 0, with every rank's tensor."""
    name = "gather"
    if (channel := channel_of(name, group)) is None:
        return None
    root = rank_in(name, channel, "dst", dst, group_dst, default=0)
    results = _at_root(name, channel, "gather_list", gather_list, tensor, root)

    def body(to: list[Tensor], values: list[Tensor]) -> Steps[None]:
        return algorithms.gather(channel, name, to, values[0], root)

    return _run(name, channel, f"{form(tensor)}, dst={channel.members[root]}", results, [tensor], body, async_op)


def scatter(
    tensor: Tensor,
    scatter_list: list[Tensor] | None = None,
    src: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Give each rank its tensor from the list of `src`, by default rank 0."""
    name = "scatter"
    if (channel := channel_of(name, group)) is None:
        return None
    root = rank_in(name, channel, "src", src, group_src, default=0)
    sources = _at_root(name, channel, "scatter_list", scatter_list, tensor, root)

    def body(to: list[Tensor], values: list[Tensor]) -> Steps[None]:
        return algorithms.scatter(channel, name, to[0], values, root)

    return _run(name, channel, f"{form(tensor)}, src={channel.members[root]}", [tensor], sources, body, async_op)


def reduce_scatter(
    output: Tensor, input_list: list[Tensor], op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False
) -> Work | None:
    """Give rank `i` the combination of every rank's `input_list[i]`."""
    name = "reduce_scatter"
    if (channel := channel_of(name, group)) is None:
        return None
    how = _reduction(name, op, output)
    sources = _one_each(name, channel, "input_list", input_list, output)

    def body(to: list[Tensor], values: list[Tensor]) -> Steps[None]:
        return algorithms.reduce_scatter(channel, name, to[0], values, op)

    return _run(name, channel, f"{how} of {form(*sources)}", [output], sources, body, async_op)


def reduce_scatter_tensor(
    output: Tensor, input: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False
) -> Work | None:
    """`reduce_scatter` of a tensor's equal parts."""
    name = "reduce_scatter_tensor"
    if (channel := channel_of(name, group)) is None:
        return None
    _check_joined(name, channel, input, output)

    def body(to: list[Tensor], values: list[Tensor]) -> Steps[None]:
        return algorithms.reduce_scatter(channel, name, to[0], shards(values[0], channel.size), op)

    return _run(name, channel, f"{_reduction(name, op, output)} of {form(output)}", [output], [input], body, async_op)


def _swap(op: str, channel: Channel, results: Sequence[Tensor], sources: Sequence[Tensor]) -> Steps[None]:
    """`all_to_all`, once every rank has seen that all sizes fit."""
    own = pickled([[len(flat) for flat in each] for each in (sources, results)])
    sizes = [pickle.loads(data) for data in (yield from gather_pickles(channel, op, own))]
    for sender, receiver in itertools.product(range(channel.size), repeat=2):
        if (sent := sizes[sender][0][receiver]) != (expected := sizes[receiver][1][sender]):
            raise DistError(
                f"{op}: rank {channel.members[sender]} sends {sent} elements to rank {channel.members[receiver]}, "
                f"which expects {expected}"
            )
    yield from algorithms.all_to_all(channel, op, results, sources)


def all_to_all(
    output_tensor_list: list[Tensor], input_tensor_list: list[Tensor], group: Group = None, async_op: bool = False
) -> Work | None:
    """Send `input_tensor_list[i]` to rank `i`, and receive `output_tensor_list[i]` from it."""
    name = "all_to_all"
    if (channel := channel_of(name, group)) is None:
        return None
    sources = _one_each(name, channel, "input_tensor_list", input_tensor_list)
    results = _one_each(name, channel, "output_tensor_list", output_tensor_list, sources[channel.rank])
    about = f"{sources[0].dtype.name} on {sources[0].device.type}"
    return _run(name, channel, about, results, sources, functools.partial(_swap, name, channel), async_op)


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: Group = None,
    async_op: bool = False,
) -> Work | None:
    """`all_to_all` of two tensors' parts along the first dimension, which are equal unless sizes are given."""
    name = "all_to_all_single"
    if (channel := channel_of(name, group)) is None:
        return None
    parts = []
    for tensor, sizes in zip(_operands(name, output, input), (output_split_sizes, input_split_sizes), strict=True):
        rows = list(sizes or [len(tensor) // channel.size] * channel.size)
        if len(rows) != channel.size or sum(rows) != len(tensor):
            raise ValueError(f"{name}: cannot split {len(tensor)} rows among {channel.size} ranks as {rows}")
        parts.append(list(tensor.detach().split(rows)))
    return all_to_all(parts[0], parts[1], group, async_op)
