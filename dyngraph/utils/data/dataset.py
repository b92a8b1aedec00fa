"""Data sets, and ways to join and split them."""

import math
import operator
import warnings
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise
from typing import Any, Generic, TypeVar

from ..._core import Tensor
from ...random import Generator, randperm

T_co = TypeVar("T_co", covariant=True)


class Dataset(Generic[T_co]):
    """Samples by index. A subclass defines `__getitem__`, and `__len__` if a sampler needs it.

    With `__getitems__(indices)`, a loader asks for the list of a batch's samples in one call.
    """

    def __getitem__(self, index: Any) -> T_co:
        raise NotImplementedError(f"{type(self).__name__} does not define __getitem__")

    def __add__(self, other: "Dataset[T_co]") -> "Dataset[T_co]":
        return ConcatDataset([self, other])


class IterableDataset(Dataset[T_co], Iterable[T_co]):
    """A stream of samples. Each worker iterates over its own copy, and picks its share by `get_worker_info`."""

    def __add__(self, other: Dataset[T_co]) -> Dataset[T_co]:
        return ChainDataset([self, other])


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample i is row i of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        if not tensors or not all(isinstance(tensor, Tensor) for tensor in tensors):
            raise TypeError(f"TensorDataset: expected tensors, got {[type(tensor).__name__ for tensor in tensors]}")
        if any(tensor.ndim == 0 or len(tensor) != len(tensors[0]) for tensor in tensors):
            shapes = [tuple(tensor.shape) for tensor in tensors]
            raise AssertionError(f"TensorDataset: the tensors must have equally many rows, got shapes {shapes}")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple([tensor[index] for tensor in self.tensors])

    def __len__(self) -> int:
        return len(self.tensors[0])


class StackDataset(Dataset[Any]):
    """Sample i is the tuple of sample i of each data set, or their dict if they are given by keyword."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        lengths = list(map(len, args or kwargs.values()))
        if bool(args) == bool(kwargs) or len(set(lengths)) > 1:
            raise ValueError(f"StackDataset: expected data sets of one length, all or none by keyword, got {lengths}")
        self.datasets = args or kwargs
        self._length = lengths[0]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(self.datasets, dict):
            return {name: dataset[index] for name, dataset in self.datasets.items()}
        return tuple([dataset[index] for dataset in self.datasets])

    def __len__(self) -> int:
        return self._length


class Subset(Dataset[T_co]):
    """Sample i is `dataset[indices[i]]`."""

    def __init__(self, dataset: Dataset[T_co], indices: Sequence[int] | Tensor) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, index: Any) -> T_co:
        return self.dataset[[self.indices[i] for i in index] if isinstance(index, list) else self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset[T_co]):
    """The samples of several data sets, one set after another."""

    def __init__(self, datasets: Iterable[Dataset[T_co]]) -> None:
        self.datasets: list[Any] = list(datasets)
        if not self.datasets:
            raise AssertionError("ConcatDataset: expected at least one data set")
        if any(isinstance(dataset, IterableDataset) for dataset in self.datasets):
            raise AssertionError("ConcatDataset: an IterableDataset has no indices; use ChainDataset")
        self.cumulative_sizes = list(accumulate(map(len, self.datasets)))

    def __getitem__(self, index: Any) -> T_co:
        index, count = operator.index(index), len(self)
        if not -count <= index < count:
            error = ValueError if index < 0 else IndexError
            raise error(f"ConcatDataset: index {index} is out of range for {count} samples")
        index %= count
        part = bisect_right(self.cumulative_sizes, index)
        sample: T_co = self.datasets[part][index - self.cumulative_sizes[part - 1] if part else index]
        return sample

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[T_co]):
    """Several streams, one after another."""

    def __init__(self, datasets: Iterable[Dataset[T_co]]) -> None:
        self.datasets: list[Any] = list(datasets)
        for dataset in self.datasets:
            if not isinstance(dataset, IterableDataset):
                raise AssertionError(f"ChainDataset: expected IterableDatasets, got {type(dataset).__name__}")

    def __iter__(self) -> Iterator[T_co]:
        return chain.from_iterable(self.datasets)

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


def random_split(
    dataset: Dataset[T_co], lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[T_co]]:
    """Disjoint random subsets, of the given lengths or of fractions that add up to 1.

    Fractions are rounded down, and what is left over goes to the first subsets, one sample each.
    """
    count = len(dataset)  # type: ignore[arg-type]
    if math.isclose(sum(lengths), 1) and all(0 <= length <= 1 for length in lengths):
        sizes = [math.floor(count * fraction) for fraction in lengths]
        for spare in range(count - sum(sizes)):
            sizes[spare % len(sizes)] += 1
        if 0 in sizes:
            warnings.warn(f"random_split: {list(lengths)} of {count} samples leaves an empty subset", stacklevel=2)
    elif sum(lengths) == count and all(length >= 0 and length == int(length) for length in lengths):
        sizes = list(map(int, lengths))
    else:
        raise ValueError(
            f"random_split: expected counts that add up to {count} or fractions that add up to 1, got {list(lengths)}"
        )
    order = randperm(count, generator=generator, device="cpu").tolist()
    return [Subset(dataset, order[start:stop]) for start, stop in pairwise(accumulate(sizes, initial=0))]
