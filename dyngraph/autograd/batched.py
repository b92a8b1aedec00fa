"""Runs a function of tensors once for a whole batch. `func.vmap` and all batched derivatives are made of this."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from .._core import Batch, Tensor, cat, count_up
from .._core.vmap import Batching, Crossing
from .forward_ad import as_dense

Flat = Callable[[list[Tensor]], Sequence[Any]]


def run_batch(
    op: str, function: Flat, stacks: Sequence[Tensor], batch: Batch, shared: Sequence[bool] = ()
) -> list[Any]:
    """`function` takes one example of each stack. Each tensor that it returns is stacked, unless marked as `shared`.

    The function may fill `shared` as it runs.
    """
    crossing = Crossing(Batching(batch))
    # A tensor that is given twice is one example, as it is one tensor in a loop.
    examples = {key: crossing.enter(each) for key, each in {id(each): each for each in stacks}.items()}
    with crossing.batching:
        results = list(function([examples[id(each)] for each in stacks]))
    places = []
    for place, (result, is_shared) in enumerate(zip(results, shared or itertools.repeat(False), strict=False)):
        if isinstance(result, Tensor):
            if not is_shared:
                places.append(place)
            elif crossing.differs(result):
                raise ValueError(f"{op}: output {place} differs between the examples, so its out_dims cannot be None")
    for place, stack in zip(places, crossing.leave([as_dense(op, results[place]) for place in places]), strict=True):
        results[place] = stack
    return results


def run_in_chunks(
    op: str,
    function: Flat,
    stacks: Sequence[Tensor],
    chunk_size: int | None = None,
    randomness: str = "same",
    shared: Sequence[bool] = (),
) -> list[Any]:
    """`run_batch` on at most so many examples at a time."""
    size = len(stacks[0])
    if chunk_size is None or size <= chunk_size:
        return run_batch(op, function, stacks, Batch(size, randomness), shared)
    found: list[list[Any]] = []
    streams: dict[Any, int] = {}
    for start in range(0, size, chunk_size):
        if randomness == "same":
            for stream, counter in streams.items():
                stream.counter = counter
        batch = Batch(min(chunk_size, size - start), randomness)
        found.append(run_batch(op, function, [each[start : start + chunk_size] for each in stacks], batch, shared))
        streams = batch.streams
    return [
        parts[0] if is_shared or not isinstance(parts[0], Tensor) else cat(parts)
        for parts, is_shared in zip(zip(*found, strict=True), shared or itertools.repeat(False), strict=False)
    ]


def unit_vectors(op: str, likes: Sequence[Tensor], start: int = 0, stop: int | None = None) -> list[Tensor]:
    """Rows of the identity matrix over all elements of the tensors, cut into a stack of the form of each."""
    total = sum([like.numel() for like in likes])
    stacks, offset = [], 0
    for like in likes:
        numbers = count_up(op, total, like.device)
        rows = numbers[start:stop, None] == numbers[offset : offset + like.numel()]
        stacks.append(rows.to(like.dtype).view(len(rows), *like.shape))
        offset += like.numel()
    return stacks
