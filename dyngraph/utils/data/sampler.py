"""The order in which a loader visits indices.

A random sampler draws from its generator once, at the start of a pass. So the order does not depend on what else is
drawn meanwhile, nor on how far ahead a loader reads.
"""

from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import islice
from numbers import Integral
from typing import Any, Generic, TypeVar

from ..._core import Tensor, as_tensor
from ...random import Generator, multinomial, randint, randperm
from ...random.permutations import legacy_shuffles

T_co = TypeVar("T_co", covariant=True)

# How many indices become Python integers at a time.
_CHUNK = 4096


def positive(op: str, name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{op}: {name} must be a positive integer, got {value!r}")
    return int(value)


def _flag(op: str, name: str, value: object, error: type[Exception] = ValueError) -> bool:
    if not isinstance(value, bool):
        raise error(f"{op}: {name} must be True or False, got {value!r}")
    return value


def draw_seed(generator: Generator | None) -> int:
    return int(randint(2**63 - 1, (), generator=generator, device="cpu"))


def _derived(generator: Generator | None) -> Generator:
    """A generator whose numbers are independent of those that the given one's seed gives to any other draw."""
    return Generator().manual_seed(draw_seed(generator))


def batches_of(items: Iterable[T_co], size: int, drop_last: bool) -> Iterator[list[T_co]]:
    remaining = iter(items)
    while len(batch := list(islice(remaining, size))) == size:
        yield batch
    if batch and not drop_last:
        yield batch


def batch_count(items: int, size: int, drop_last: bool) -> int:
    return items // size if drop_last else -(-items // size)


def integers(indices: Tensor) -> Iterator[int]:
    for start in range(0, len(indices), _CHUNK):
        yield from indices[start : start + _CHUNK].tolist()


class Sampler(Generic[T_co]):
    """An iterable of indices. A subclass defines `__iter__`, and `__len__` if its loader is to have a length."""

    def __init__(self, data_source: Sized | None = None) -> None:
        """Subclasses written for older PyTorch pass their data source up; it is theirs to keep."""

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError(f"{type(self).__name__} does not define __iter__")


class SequentialSampler(Sampler[int]):
    """0, 1, 2 and so on."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` random indices, drawn as they are needed: independent ones, or one permutation after another."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source = data_source
        self.replacement = _flag("RandomSampler", "replacement", replacement, TypeError)
        self._num_samples = num_samples
        self.generator = generator
        positive("RandomSampler", "num_samples (by default the length of the data)", self.num_samples)

    @property
    def num_samples(self) -> int:
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        count, left = len(self.data_source), self.num_samples
        if left and not count:
            raise ValueError(f"RandomSampler: cannot draw {left} samples from no data")
        generator = _derived(self.generator)
        while left:
            if self.replacement:
                indices = randint(count, (min(left, _CHUNK),), generator=generator, device="cpu")
            else:
                indices = randperm(count, generator=generator, device="cpu")[:left]
            left -= len(indices)
            yield from integers(indices)

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices in random order."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        for position in integers(randperm(len(self.indices), generator=self.generator, device="cpu")):
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices into `weights`, drawn in proportion to them."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        op = "WeightedRandomSampler"
        self.num_samples = positive(op, "num_samples", num_samples)
        self.replacement = _flag(op, "replacement", replacement)
        self.weights = as_tensor(weights, dtype="float64", device="cpu")
        if self.weights.ndim != 1:
            raise ValueError(f"{op}: expected a vector of weights, got shape {tuple(self.weights.shape)}")
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        generator = self.generator if legacy_shuffles.get() else _derived(self.generator)
        yield from integers(multinomial(self.weights, self.num_samples, self.replacement, generator=generator))

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Another sampler's indices in lists of `batch_size`. The last may be shorter, unless `drop_last` leaves it out."""

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None:
        self.sampler = sampler
        self.batch_size = positive("BatchSampler", "batch_size", batch_size)
        self.drop_last = _flag("BatchSampler", "drop_last", drop_last)

    def __iter__(self) -> Iterator[list[int]]:
        return batches_of(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return batch_count(len(self.sampler), self.batch_size, self.drop_last)  # type: ignore[arg-type]
