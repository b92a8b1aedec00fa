"""One rank's part of a data set."""

from collections.abc import Iterator, Mapping, Sized
from operator import index
from typing import Any, TypeVar

from ..._core import arange
from ...random import Generator, randperm
from .sampler import Sampler, batch_count, integers, positive

__all__ = ["DistributedSampler"]

T_co = TypeVar("T_co", covariant=True)


class DistributedSampler(Sampler[T_co]):
    """Every `num_replicas`-th index of an order that all ranks share, which `seed` and `set_epoch` decide.

    All ranks get equally many: the order's start is repeated to fill up or, with `drop_last`, its end is cut.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        from ...distributed.groups import required

        op = "DistributedSampler"
        size = required(op, None).size() if num_replicas is None else num_replicas
        self.num_replicas = positive(op, "num_replicas", size)
        self.rank = required(op, None).rank() if rank is None else index(rank)
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(f"{op}: rank must be from 0 to {self.num_replicas - 1}, got {self.rank}")
        self.dataset, self.shuffle, self.seed, self.drop_last = dataset, shuffle, index(seed), drop_last
        self.epoch = 0
        self.num_samples = batch_count(len(dataset), self.num_replicas, drop_last)
        self.total_size = self.num_samples * self.num_replicas

    def set_epoch(self, epoch: int) -> None:
        """Call this before each epoch, or all have the same order."""
        self.epoch = index(epoch)

    def __iter__(self) -> Iterator[Any]:
        count = len(self.dataset)
        places = arange(self.num_samples, device="cpu") * self.num_replicas + self.rank
        places %= max(count, 1)
        if self.shuffle:
            places = randperm(count, generator=Generator().manual_seed(self.seed + self.epoch), device="cpu")[places]
        return integers(places)

    def __len__(self) -> int:
        return self.num_samples

    def state_dict(self) -> dict[str, int]:
        """The epoch, which so becomes part of a loader's state."""
        return {"epoch": self.epoch}

    def load_state_dict(self, state_dict: Mapping[str, int]) -> None:
        """Go back to the epoch of a `state_dict`."""
        self.set_epoch(state_dict["epoch"])
