"""Python objects over a channel. They are pickled, so the ranks trust one another as they trust their own code."""

import pickle
from typing import Any

import numpy as np

from .._core import from_numpy
from . import algorithms
from .channel import Channel
from .work import Steps


def pickled(value: object) -> np.ndarray:
    return np.frombuffer(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), np.uint8)


def gather_pickles(
    channel: Channel, op: str, own: np.ndarray, root: int | None = None, about: str = ""
) -> Steps[list[Any]]:
    """Every rank's bytes at the root, or without one at all ranks. The others get an empty list."""
    sizes = yield from channel.agree(op, about, len(own))
    if root not in (None, channel.rank):
        yield from channel.exchange_bytes(op, [(root or 0, own)], [])
        return []
    found = [own if rank == channel.rank else np.empty(size, np.uint8) for rank, size in enumerate(sizes)]
    sends = [(peer, own) for peer in channel.peers if root is None]
    yield from channel.exchange_bytes(op, sends, [(peer, found[peer]) for peer in channel.peers])
    return found


def gather_objects(channel: Channel, op: str, value: object, root: int | None = None, about: str = "") -> list[Any]:
    """`gather_pickles` from start to end. Unpickling runs the user's code, so it is not one of the steps."""
    return [
        pickle.loads(data)
        for data in channel.start(op, gather_pickles(channel, op, pickled(value), root, about)).result()
    ]


def broadcast_object(channel: Channel, op: str, value: object, root: int, about: str = "") -> Any:
    """The root's value. The root itself keeps the original."""
    own = pickled(value if channel.rank == root else None)

    def steps() -> Steps[Any]:
        sizes = yield from channel.agree(op, about, len(own))
        data = own if channel.rank == root else np.empty(sizes[root], np.uint8)
        yield from algorithms.broadcast(channel, op, from_numpy(data), root)
        return data

    data = channel.start(op, steps()).result()
    return value if channel.rank == root else pickle.loads(data)


def scatter_objects(channel: Channel, op: str, values: list[Any], root: int, about: str = "") -> Any:
    """This rank's item of the root's list."""
    pickles = [pickled(value) for value in values]

    def steps() -> Steps[Any]:
        yield from channel.agree(op, about)
        if channel.rank == root:
            sizes = [(peer, np.array([len(pickles[peer])], np.int64).view(np.uint8)) for peer in channel.peers]
            yield from channel.exchange_bytes(op, sizes + [(peer, pickles[peer]) for peer in channel.peers], [])
            return pickles[root]
        size = np.empty(1, np.int64)
        yield from channel.exchange_bytes(op, [], [(root, size.view(np.uint8))])
        data = np.empty(size[0], np.uint8)
        yield from channel.exchange_bytes(op, [], [(root, data)])
        return data

    return pickle.loads(channel.start(op, steps()).result())
