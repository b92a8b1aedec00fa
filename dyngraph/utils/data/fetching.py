"""Reading batches from a data set, in the training process or in a worker."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._core import Tensor, from_numpy
from .collate import default_collate
from .dataset import Subset, TensorDataset
from .sampler import batches_of


class WorkerInfo(NamedTuple):
    """Who a worker is. `seed` is the epoch's seed plus `id`, and `dataset` is the worker's own copy."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


worker_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a loader's worker, its `id`, `num_workers`, `seed` and `dataset`. Elsewhere None."""
    return worker_info


def _reads_like(dataset: Any, kind: type[Any]) -> bool:
    """Whether it is of that kind, and no subclass has changed how samples are read."""
    return getattr(type(dataset), "__getitem__", None) is kind.__getitem__ and not hasattr(dataset, "__getitems__")


def _batch_reader(dataset: Any) -> Any:
    """Its own `__getitems__`. One that a wrapper's `__getattr__` finds inside would bypass the wrapper."""
    try:
        return object.__getattribute__(dataset, "__getitems__")
    except AttributeError:
        return None


def _picked(indices: Any, positions: Iterable[Any]) -> Any:
    if isinstance(indices, Tensor):
        return indices.numpy(force=True)[list(positions)].tolist()
    return [indices[position] for position in positions]


def _gathered(dataset: TensorDataset, indices: Any) -> list[Tensor] | None:
    """The collated rows, by one gather from each tensor. None unless the indices are plain row numbers."""
    rows = np.array(indices)
    if rows.dtype.kind != "i" or rows.ndim != 1 or not 0 <= rows.min() <= rows.max() < len(dataset.tensors[0]):
        return None
    index = from_numpy(rows.astype(np.int64, copy=False))
    return [tensor.index_select(0, index.to(tensor.device)) for tensor in dataset.tensors]


class Fetcher(NamedTuple):
    """All that is needed to make batches. A worker gets a copy."""

    dataset: Any
    collate: Callable[[Any], Any]
    batched: bool
    # Only a stream is cut into batches here; indices arrive in batches.
    batch_size: int | None
    drop_last: bool

    def fetch(self, indices: Any) -> Any:
        """The batch at these indices, or without batching the sample at this one."""
        try:
            return self._batch(indices) if self.batched else self.collate(self.dataset[indices])
        except StopIteration as error:
            # It would pass for the end of the epoch.
            raise RuntimeError("DataLoader: the data set or collate_fn raised StopIteration") from error

    def _batch(self, indices: Iterable[Any]) -> Any:
        dataset = self.dataset
        while _reads_like(dataset, Subset):
            dataset, indices = dataset.dataset, _picked(dataset.indices, indices)
        if self.collate is default_collate and _reads_like(dataset, TensorDataset):
            if batch := _gathered(dataset, indices):
                return batch
        elif read_all := _batch_reader(dataset):
            return self.collate(read_all(indices))
        return self.collate([dataset[index] for index in indices])

    def stream(self) -> Iterator[Any]:
        """One pass over an IterableDataset."""
        if self.batch_size is None:
            return map(self.collate, self.dataset)
        return map(self.collate, batches_of(self.dataset, self.batch_size, self.drop_last))
