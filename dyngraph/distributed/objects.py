"""Collectives on Python objects, under PyTorch's names."""

from typing import Any

from .groups import Group, channel_of, rank_in
from .pickles import broadcast_object, gather_objects, scatter_objects


def _check_room(op: str, name: str, objects: object, length: int | None = None) -> list[Any]:
    if not isinstance(objects, list):
        raise TypeError(f"{op}: {name} must be a list, got {type(objects).__name__}")
    if length is not None and len(objects) != length:
        raise ValueError(f"{op}: {name} must have {length} items, got {len(objects)}")
    return objects


def all_gather_object(object_list: list[Any], obj: object, group: Group = None) -> None:
    """Fill a list, which has a place for each rank, with every rank's object."""
    op = "all_gather_object"
    if channel := channel_of(op, group):
        _check_room(op, "object_list", object_list, channel.size)
        object_list[:] = gather_objects(channel, op, obj)


def gather_object(
    obj: object,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: Group = None,
    group_dst: int | None = None,
) -> None:
    """`all_gather_object` for `dst` alone, by default rank 0."""
    op = "gather_object"
    if channel := channel_of(op, group):
        root = rank_in(op, channel, "dst", dst, group_dst, default=0)
        if channel.rank != root and object_gather_list:
            raise ValueError(f"{op}: object_gather_list must be given on rank {channel.members[root]}, and only there")
        room = _check_room(op, "object_gather_list", object_gather_list, channel.size) if channel.rank == root else []
        room[:] = gather_objects(channel, op, obj, root, f"dst={channel.members[root]}")


def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group = None,
    device: object = None,
    group_src: int | None = None,
) -> None:
    """Replace the items of a list with those that `src`, by default rank 0, has. `device` is a hint."""
    op = "broadcast_object_list"
    if channel := channel_of(op, group):
        root = rank_in(op, channel, "src", src, group_src, default=0)
        about = f"{len(_check_room(op, 'object_list', object_list))} objects, src={channel.members[root]}"
        object_list[:] = broadcast_object(channel, op, object_list, root, about)


def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: list[Any] | None = None,
    src: int | None = None,
    group: Group = None,
    group_src: int | None = None,
) -> None:
    """Set the first item of the output list to this rank's object from the list of `src`, by default rank 0."""
    op = "scatter_object_list"
    if channel := channel_of(op, group):
        root = rank_in(op, channel, "src", src, group_src, default=0)
        if not _check_room(op, "scatter_object_output_list", scatter_object_output_list):
            raise ValueError(f"{op}: scatter_object_output_list must have a place for the object")
        values = []
        if channel.rank == root:
            values = _check_room(op, "scatter_object_input_list", scatter_object_input_list, channel.size)
        scatter_object_output_list[0] = scatter_objects(channel, op, values, root, f"src={channel.members[root]}")
