"""A place in an epoch. Resuming rewinds whatever decides the order, and runs the sampler up to that place again."""

import contextlib
import copy
import random
from collections.abc import Iterator
from itertools import chain, islice
from numbers import Integral
from typing import Any, Self

import numpy as np

from ..._core import Tensor
from ...random import Generator, get_rng_state, set_rng_state
from ...random.permutations import legacy_shuffles
from .sampler import draw_seed

# How many of an epoch's first indices are kept, to see that a resumed sampler gives the same order.
_OPENING = 16


class Sources:
    """What a loader's order may depend on: the global generators, its own, and samplers that have a `state_dict`."""

    def __init__(self, loader: Any) -> None:
        parts = (loader, loader.sampler, loader.batch_sampler, getattr(loader.batch_sampler, "sampler", None))
        owners: list[Any] = list({id(part): part for part in parts}.values())
        generators = (getattr(owner, "generator", None) for owner in owners)
        self.generators = [generator for generator in generators if isinstance(generator, Generator)]
        self.samplers = [owner for owner in owners[1:] if hasattr(owner, "load_state_dict")]

    def generator_states(self) -> list[Tensor]:
        return [generator.get_state() for generator in self.generators]

    def sampler_states(self) -> list[Any]:
        return [copy.deepcopy(sampler.state_dict()) for sampler in self.samplers]

    def load(self, generators: list[Tensor], samplers: list[Any]) -> None:
        if (len(generators), len(samplers)) != (len(self.generators), len(self.samplers)):
            raise ValueError(
                f"DataLoader.load_state_dict: the state is of {len(generators)} generators and {len(samplers)} "
                f"samplers with a state; this loader has {len(self.generators)} and {len(self.samplers)}"
            )
        for generator, state in zip(self.generators, generators, strict=True):
            generator.set_state(state)
        for sampler, state in zip(self.samplers, samplers, strict=True):
            sampler.load_state_dict(copy.deepcopy(state))

    def snapshot(self) -> dict[str, Any]:
        return {
            "dyngraph": get_rng_state(),
            "python": random.getstate(),
            "numpy": np.random.get_state(legacy=False),
            "generators": self.generator_states(),
            "samplers": self.sampler_states(),
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.load(snapshot["generators"], snapshot["samplers"])
        set_rng_state(snapshot["dyngraph"])
        random.setstate(snapshot["python"])
        np.random.set_state(snapshot["numpy"])

    @contextlib.contextmanager
    def rewound(self, start: dict[str, Any]) -> Iterator[None]:
        """Go back to a snapshot for the length of the block. Only the samplers stay where the block leaves them."""
        now = self.snapshot()
        try:
            self.restore(start)
            yield
        finally:
            self.restore({**now, "samplers": self.sampler_states()})


class Position:
    """An epoch's seed, the snapshot that its sampler started from, and the count of batches handed out.

    A `legacy` epoch began in a state of version 1, and is finished with the shuffles and seeds that it began with.
    """

    def __init__(self, seed: int, start: dict[str, Any], batches: int, opening: list[int] | None, legacy: bool) -> None:
        self.seed, self.start, self.batches, self.opening, self.legacy = seed, start, batches, opening, legacy
        self.finished = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"legacy": True, **state})

    @classmethod
    def fresh(cls, sources: Sources, generator: Generator | None) -> Self:
        return cls(draw_seed(generator), sources.snapshot(), 0, None, legacy_shuffles.get())

    def state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "finished"}

    def verified(self, indices: Iterator[Any]) -> Iterator[Any]:
        """The same indices. The first are drawn now, next to the snapshot, and must be those of any earlier run."""
        head = list(islice(indices, 1))
        first = head[0] if head and isinstance(head[0], list | tuple) else head
        opening = [int(index) for index in first[:_OPENING] if isinstance(index, Integral)]
        if self.opening is not None and opening != self.opening:
            raise RuntimeError(
                f"DataLoader: cannot resume an epoch that began with indices {self.opening}, since the sampler now "
                f"begins with {opening}; give a sampler with a state of its own state_dict and load_state_dict"
            )
        self.opening = opening
        return chain(head, indices)

    def skip(self, items: Iterator[Any]) -> Iterator[Any]:
        """What is left after the batches that were handed out."""
        if (found := sum(1 for _ in islice(items, self.batches))) < self.batches:
            raise RuntimeError(f"DataLoader: cannot resume after batch {self.batches} of an epoch that has {found}")
        return items
