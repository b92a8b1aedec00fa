"""The loader, and one pass over it."""

import copy
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import repeat
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ... import cuda
from ...random import Generator
from ...random.permutations import using_legacy_shuffles
from .collate import default_collate, default_convert, pinned
from .dataset import Dataset, IterableDataset
from .fetching import Fetcher
from .passes import Pass, Passes
from .position import Position, Sources
from .sampler import BatchSampler, RandomSampler, SequentialSampler, batch_count, positive

if TYPE_CHECKING:
    from .pool import Pool

T_co = TypeVar("T_co", covariant=True)

_STATE_VERSION = 2
# The samplers were built from these, so a later change would have no effect.
_FIXED = frozenset({"dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers"})


def _refuse(reason: str, **given: object) -> None:
    if names := [name for name, is_given in given.items() if is_given]:
        raise ValueError(f"DataLoader: {' and '.join(names)} cannot be used {reason}")


def _length(items: Any) -> int | None:
    try:
        return len(items)
    except (TypeError, NotImplementedError):
        return None


class DataLoader(Generic[T_co]):
    """Batches of a data set: in this process, or made in advance by `num_workers` others.

    The arguments are PyTorch's. `pin_memory` does nothing without a GPU; `pin_memory_device` and `in_order` are hints,
    since pinned memory serves every device and batches always come in order.
    """

    def __init__(
        self,
        dataset: Dataset[T_co],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        if num_workers < 0 or timeout < 0:
            raise ValueError(f"DataLoader: num_workers and timeout cannot be negative, got {num_workers} and {timeout}")
        if num_workers:
            prefetch_factor = (
                2 if prefetch_factor is None else positive("DataLoader", "prefetch_factor", prefetch_factor)
            )
        else:
            _refuse(
                "with num_workers=0",
                prefetch_factor=prefetch_factor is not None,
                persistent_workers=persistent_workers,
                multiprocessing_context=multiprocessing_context,
                timeout=timeout,
            )
        if isinstance(multiprocessing_context, str):
            import multiprocessing

            multiprocessing_context = multiprocessing.get_context(multiprocessing_context)
        elif multiprocessing_context is not None and not hasattr(multiprocessing_context, "Process"):
            raise TypeError(f"DataLoader: {multiprocessing_context!r} is no multiprocessing context or start method")

        has_sampler, has_batches = sampler is not None, batch_sampler is not None
        if has_batches:
            _refuse(
                "with batch_sampler",
                batch_size=batch_size != 1,
                shuffle=shuffle,
                sampler=has_sampler,
                drop_last=drop_last,
            )
            batch_size = None
        elif batch_size is None:
            _refuse("with batch_size=None", drop_last=drop_last)
        else:
            batch_size = positive("DataLoader", "batch_size", batch_size)
        source: Any = dataset
        if isinstance(dataset, IterableDataset):
            _refuse("with an IterableDataset", shuffle=shuffle, sampler=has_sampler, batch_sampler=has_batches)
            sampler = repeat(None)
        elif sampler is None:
            sampler = RandomSampler(source, generator=generator) if shuffle else SequentialSampler(source)
        else:
            _refuse("with sampler", shuffle=shuffle)
        if batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)

        self.dataset = dataset
        self.batch_size = batch_size
        self.sampler = sampler
        self.batch_sampler = batch_sampler
        self.num_workers = num_workers
        self.collate_fn = collate_fn or (default_convert if batch_sampler is None else default_collate)
        self.pin_memory = pin_memory
        self.drop_last = drop_last
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.multiprocessing_context = multiprocessing_context
        self.generator = generator
        self.prefetch_factor = prefetch_factor
        self.persistent_workers = persistent_workers
        self.pin_memory_device = pin_memory_device
        self.in_order = in_order
        self._idle_pool: Pool | None = None
        self._passes = Passes()

    def __setattr__(self, name: str, value: object) -> None:
        if name in _FIXED and "_passes" in vars(self):
            raise ValueError(f"DataLoader: {name} cannot be changed; make a new loader")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no workers and no iterators: only the position, and whether its next pass resumes from that."""
        state = {**vars(self), "_idle_pool": None}
        del state["_passes"]
        resumed, position = self._to_resume(), self._passes.current()
        return {**state, "_position": copy.copy(resumed or position), "_resumes": resumed is not None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        position, resumes = vars(self).pop("_position"), vars(self).pop("_resumes")
        self._passes = Passes(position, resumes)

    @property
    def _indices(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        """The number of batches. For a stream it follows from the data set's length, whatever the workers yield."""
        if isinstance(self.dataset, IterableDataset):
            return batch_count(len(self.dataset), self.batch_size or 1, self.drop_last)  # type: ignore[arg-type]
        return len(self._indices)

    def __iter__(self) -> "_Epoch":
        return _Epoch(self)

    def _to_resume(self) -> Position | None:
        return self._passes.to_resume(lambda: _length(self))

    def _layout(self) -> dict[str, Any]:
        """What must be the same for a count of batches to mean the same place."""
        samples = _length(self.dataset)
        streams = self.num_workers if isinstance(self.dataset, IterableDataset) else None
        return {"samples": samples, "batch_size": self.batch_size, "drop_last": self.drop_last, "streams": streams}

    def state_dict(self) -> dict[str, Any]:
        """How many batches the training loop has been handed, and what decides the rest. Plain data, for `save`."""
        position = self._passes.current()
        return {
            "version": _STATE_VERSION,
            "layout": self._layout(),
            "generators": Sources(self).generator_states(),
            "samplers": Sources(self).sampler_states(),
            "epoch": None if position is None or position.finished else position.state(),
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Have the next pass give the batches that were still to come. One that had ended is followed by a new one."""
        op, version = "DataLoader.load_state_dict", state_dict.get("version")
        if version not in (1, _STATE_VERSION):
            raise ValueError(f"{op}: expected a loader's state of version 1 or {_STATE_VERSION}, got version {version}")
        epoch = state_dict["epoch"]
        if epoch is not None and version == 1:
            epoch = {**epoch, "legacy": True}
        if epoch is not None and state_dict["layout"] != self._layout():
            raise ValueError(f"{op}: the state is of a loader with {state_dict['layout']}; this has {self._layout()}")
        Sources(self).load(state_dict["generators"], state_dict["samplers"])
        self._passes = Passes(None if epoch is None else Position(**epoch), resumes=True)


class _Epoch(Iterator[Any]):
    """One pass. It borrows the loader's persistent workers, so a second pass at the same time starts its own."""

    pool: "Pool | None" = None
    record: Pass | None = None

    def __init__(self, loader: DataLoader[Any]) -> None:
        self.loader = loader
        self.pins = loader.pin_memory and cuda.is_available()
        sources = Sources(loader)
        if stored := loader._to_resume():
            self.position = copy.copy(stored)
            with sources.rewound(stored.start), using_legacy_shuffles(stored.legacy):
                self.batches = self.open()
        else:
            self.position = Position.fresh(sources, loader.generator)
            self.batches = self.open()
        self.record = Pass(loader._passes, self.position)

    def open(self) -> Iterator[Any]:
        """The batches from the position on. Indices can be skipped, but a stream has to be read again."""
        loader, position = self.loader, self.position
        batched = loader.batch_sampler is not None
        fetcher = Fetcher(loader.dataset, loader.collate_fn, batched, loader.batch_size, loader.drop_last)
        if isinstance(loader.dataset, IterableDataset):
            return position.skip(self.prefetch(fetcher, 0, repeat(None)) if loader.num_workers else fetcher.stream())
        indices = position.skip(position.verified(iter(loader._indices)))
        return self.prefetch(fetcher, position.batches, indices) if loader.num_workers else map(fetcher.fetch, indices)

    def prefetch(self, fetcher: Fetcher, first: int, indices: Iterator[Any]) -> Iterator[Any]:
        # multiprocessing is slow to import.
        from .pool import Pool, Prefetcher

        loader = self.loader
        self.pool, loader._idle_pool = loader._idle_pool, None
        if self.pool is None:
            self.pool = Pool(loader.multiprocessing_context, loader.num_workers, fetcher, loader.worker_init_fn)
        return Prefetcher(self.pool, self.position, first, indices, loader.prefetch_factor or 2, loader.timeout)

    def __next__(self) -> Any:
        assert self.record is not None
        try:
            if self.position.legacy:
                with using_legacy_shuffles(True):
                    batch = next(self.batches)
            else:
                batch = next(self.batches)
        except StopIteration:
            self.position.finished = True
            self.release()
            raise
        except Exception:
            # A batch that failed has had its turn, and the caller may go on. One lost with the workers has not.
            if self.pool is None or self.pool.stop.alive:
                self.record.count_batch(sys._getframe().f_back)
            raise
        self.record.count_batch(None if self.record.taken else sys._getframe().f_back)
        return pinned(batch) if self.pins else batch

    def __len__(self) -> int:
        return len(self.loader)

    def release(self) -> None:
        if self.record is not None:
            self.record.end(sys._getframe().f_back)
        pool, self.pool = self.pool, None
        if pool is None:
            return
        if self.loader.persistent_workers and pool.stop.alive:
            self.loader._idle_pool = pool
        else:
            pool.stop()

    __del__ = release
