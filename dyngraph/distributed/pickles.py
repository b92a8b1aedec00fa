"""Python objects over a lane. They are pickled, so the ranks trust one another as they trust their own code."""

import pickle
from typing import Any

import numpy as np

from .._core import from_numpy
from . import algorithms
from .lane import Lane
from .work import Steps


def pickled(value: object) -> np.ndarray:
    return np.frombuffer(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), np.uint8)


def gather_pickles(lane: Lane, op: str, own: np.ndarray, root: int | None = None, about: str = "") -> Steps[list[Any]]:
    """Every rank's bytes at the root, or without one at all ranks. The others get an empty list."""
    sizes = yield from lane.agree(op, about, len(own))
    if root not in (None, lane.rank):
        yield from lane.exchange_bytes(op, [(root or 0, own)], [])
        return []
    found = [own if rank == lane.rank else np.empty(size, np.uint8) for rank, size in enumerate(sizes)]
    sends = [(peer, own) for peer in lane.peers if root is None]
    yield from lane.exchange_bytes(op, sends, [(peer, found[peer]) for peer in lane.peers])
    return found


def gather_objects(lane: Lane, op: str, value: object, root: int | None = None, about: str = "") -> list[Any]:
    """`gather_pickles` from start to end. Unpickling runs the user's code, so it is not one of the steps."""
    return [
        pickle.loads(data) for data in lane.start(op, gather_pickles(lane, op, pickled(value), root, about)).result()
    ]


def broadcast_object(lane: Lane, op: str, value: object, root: int, about: str = "") -> Any:
    """The root's value. The root itself keeps the original."""
    own = pickled(value if lane.rank == root else None)

    def steps() -> Steps[Any]:
        sizes = yield from lane.agree(op, about, len(own))
        data = own if lane.rank == root else np.empty(sizes[root], np.uint8)
        yield from algorithms.broadcast(lane, op, from_numpy(data), root)
        return data

    data = lane.start(op, steps()).result()
    return value if lane.rank == root else pickle.loads(data)


def scatter_objects(lane: Lane, op: str, values: list[Any], root: int, about: str = "") -> Any:
    """This rank's item of the root's list."""
    pickles = [pickled(value) for value in values]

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
