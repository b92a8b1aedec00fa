"""Collectives on Python objects. They are pickled, so the ranks trust one another as they trust their own code."""

import pickle
from typing import Any

import numpy as np

from .._core.ops.interop import from_numpy
from . import algorithms
from .collectives import lane_of
from .groups import Group, rank_in
from .lane import Lane
from .work import Steps


def _check_room(op: str, name: str, objects: object, length: int | None = None) -> list[Any]:
    if not isinstance(objects, list):
        raise TypeError(f"{op}: {name} must be a list, got {type(objects).__name__}")
    if length is not None and len(objects) != length:
        raise ValueError(f"{op}: {name} must have {length} items, got {len(objects)}")
    return objects


def broadcast_object(lane: Lane, op: str, value: object, root: int, about: str = "") -> Any:
    """The root's value. The root itself keeps the original."""
    own = algorithms.pickled(value if lane.rank == root else None)

    def steps() -> Steps[Any]:
        sizes = yield from lane.agree(op, about, len(own))
        data = own if lane.rank == root else np.empty(sizes[root], np.uint8)
        yield from algorithms.broadcast(lane, op, from_numpy(data), root)
        return data

    data = lane.start(op, steps()).result()
    return value if lane.rank == root else pickle.loads(data)


def scatter_objects(lane: Lane, op: str, values: list[Any], root: int, about: str = "") -> Any:
    """This rank's item of the root's list."""
    pickles = [algorithms.pickled(value) for value in values]

    def steps() -> Steps[Any]:
        yield from lane.agree(op, about)
        if lane.rank == root:
            sizes = [(peer, np.array([len(pickles[peer])], np.int64).view(np.uint8)) for peer in lane.peers]
            yield from lane.exchange_bytes(op, sizes + [(peer, pickles[peer]) for peer in lane.peers], [])
            return pickles[root]
        size = np.empty(1, np.int64)
        yield from lane.exchange_bytes(op, [], [(root, size.view(np.uint8))])
        data = np.empty(size[0], np.uint8)
        yield from lane.exchange_bytes(op, [], [(root, data)])
        return data

    return pickle.loads(lane.start(op, steps()).result())


def all_gather_object(object_list: list[Any], obj: object, group: Group = None) -> None:
    """Fill a list, which has a place for each rank, with every rank's object."""
    op = "all_gather_object"
    if lane := lane_of(op, group):
        _check_room(op, "object_list", object_list, lane.size)
        object_list[:] = algorithms.gather_objects(lane, op, obj)


def gather_object(
    obj: object,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: Group = None,
    group_dst: int | None = None,
) -> None:
    """`all_gather_object` for `dst` alone, by default rank 0."""
    op = "gather_object"
    if lane := lane_of(op, group):
        root = rank_in(op, lane, "dst", 0 if dst is group_dst is None else dst, group_dst)
        if lane.rank != root and object_gather_list:
            raise ValueError(f"{op}: object_gather_list must be given on rank {lane.members[root]}, and only there")
        room = _check_room(op, "object_gather_list", object_gather_list, lane.size) if lane.rank == root else []
        room[:] = algorithms.gather_objects(lane, op, obj, root, f"dst={lane.members[root]}")


def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group = None,
    device: object = None,
    group_src: int | None = None,
) -> None:
    """Replace the items of a list with those that `src`, by default rank 0, has. `device` is a hint."""
    op = "broadcast_object_list"
    if lane := lane_of(op, group):
        root = rank_in(op, lane, "src", 0 if src is group_src is None else src, group_src)
        about = f"{len(_check_room(op, 'object_list', object_list))} objects, src={lane.members[root]}"
        object_list[:] = broadcast_object(lane, op, object_list, root, about)


def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: list[Any] | None = None,
    src: int | None = None,
    group: Group = None,
    group_src: int | None = None,
) -> None:
    """Set the first item of the output list to this rank's object from the list of `src`, by default rank 0."""
    op = "scatter_object_list"
    if lane := lane_of(op, group):
        root = rank_in(op, lane, "src", 0 if src is group_src is None else src, group_src)
        if not _check_room(op, "scatter_object_output_list", scatter_object_output_list):
            raise ValueError(f"{op}: scatter_object_output_list must have a place for the object")
        values = []
        if lane.rank == root:
            values = _check_room(op, "scatter_object_input_list", scatter_object_input_list, lane.size)
        scatter_object_output_list[0] = scatter_objects(lane, op, values, root, f"src={lane.members[root]}")
