"""Schedulers made of other schedulers: one after another, or all at once."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import Any

from ..._live import live
from ..optimizer import Optimizer
from .plateau import ReduceLROnPlateau
from .scheduler import LRScheduler


class _Combined(LRScheduler):
    def _adopt(self, optimizer: Optimizer | None, schedulers: Sequence[LRScheduler]) -> None:
        op = type(self).__name__
        self._schedulers = list(schedulers)
        if not self._schedulers:
            raise ValueError(f"{op}: needs at least one scheduler")
        for index, scheduler in enumerate(self._schedulers):
            if not isinstance(scheduler, LRScheduler):
                raise TypeError(f"{op}: expected schedulers, got {type(scheduler).__name__} at index {index}")
            if isinstance(scheduler, ReduceLROnPlateau):
                raise ValueError(f"{op}: the ReduceLROnPlateau at index {index} needs a metric; step it separately")
        self._attach(self._schedulers[0].optimizer if optimizer is None else optimizer)
        for index, scheduler in enumerate(self._schedulers):
            if scheduler.optimizer is not self.optimizer:
                raise ValueError(f"{op}: the scheduler at index {index} belongs to another optimizer")
        self.last_epoch = 0

    def _take_over(self) -> None:
        self._set_rates(self._values("initial_lr"))
        self._begin()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [scheduler.state_dict() for scheduler in self._schedulers]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        state = dict(state_dict)
        parts = state.pop("_schedulers")
        if len(parts) != len(self._schedulers):
            raise ValueError(
                f"{type(self).__name__}: has {len(self._schedulers)} schedulers, but the state {len(parts)}"
            )
        for scheduler, part in zip(self._schedulers, parts, strict=True):
            scheduler.load_state_dict(part)
        super().load_state_dict(state)


class SequentialLR(_Combined):
    """Runs schedulers one after another. At each of the epochs in `milestones`, the next starts from its epoch 0."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        self._adopt(optimizer, schedulers)
        self._milestones = list(milestones)
        count = len(self._schedulers) - 1
        self._require(len(self._milestones) == count, "milestones", milestones, f"{count} epochs, one for each change")
        self._require(self._milestones == sorted(self._milestones), "milestones", milestones, "in rising order")
        # Each part took its first step when it was made. Only the one in charge should have.
        self._take_over()
        for _ in range(last_epoch + 1):
            self.step()

    def _begin(self) -> None:
        self.last_epoch = 0
        self._schedulers[bisect_right(self._milestones, 0)]._begin()
        self._last_lr = self._values("lr")

    @live
    def step(self) -> None:  # type: ignore[override]
        """Go to the next epoch."""
        self.last_epoch += 1
        index = bisect_right(self._milestones, self.last_epoch)
        if index != bisect_right(self._milestones, self.last_epoch - 1):
            self._schedulers[index]._take_over()
        else:
            self._schedulers[index].step()
        self._last_lr = self._values("lr")


class ChainedScheduler(_Combined):
    """Steps several schedulers of one optimizer together, so that their factors multiply."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        self._adopt(optimizer, schedulers)

    def _begin(self) -> None:
        self.last_epoch = 0
        for scheduler in self._schedulers:
            scheduler._begin()
        self._last_lr = self._values("lr")

    @live
    def step(self) -> None:  # type: ignore[override]
        """Step each scheduler, in order."""
        self.last_epoch += 1
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = self._values("lr")
