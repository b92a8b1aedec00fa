"""Schedules that multiply each group's rate by a factor."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ..optimizer import Optimizer
from .scheduler import LRScheduler, function_state, load_function_state


class _FactorLR(LRScheduler):
    """The rate is `floor + (initial rate - floor) * factor(epoch)`.

    A step multiplies the current rate by the change in the factor, so schedulers on one optimizer compound, and a
    rate that the program has set carries on.
    """

    def _factor(self, epoch: int) -> float:
        raise NotImplementedError

    def _floor(self) -> float:
        return 0.0

    def _change(self, epoch: int) -> float | None:
        """This epoch's factor over the one before, or None if it rises from zero."""
        before, now = self._factor(epoch - 1), self._factor(epoch)
        return 1.0 if now == before else now / before if before else None

    def get_lr(self) -> list[float]:
        epoch, floor, rates = self.last_epoch, self._floor(), self._values("lr")
        if self._is_initial and epoch > 0:
            # Resumed: the optimizer was loaded with this epoch's rates.
            return rates
        change = self._factor(0) if epoch == 0 else self._change(epoch)
        if change is None:
            bases = self._per_group("the schedule", self.base_lrs)
            return [rate + (base - floor) * self._factor(epoch) for rate, base in zip(rates, bases, strict=True)]
        return rates if change == 1 else [floor + (rate - floor) * change for rate in rates]

    def _get_closed_form_lr(self) -> list[float]:
        floor = self._floor()
        return [floor + (base - floor) * self._factor(self.last_epoch) for base in self.base_lrs]

    def _progress(self, epoch: int, total: int) -> float:
        return epoch / total if epoch < total else 1.0


class _GeometricLR(_FactorLR):
    """The factor is a power of `gamma`. Steps never compute that power, which may leave the range of a float."""

    gamma: float

    def _decays(self, epoch: int) -> float:
        """How many times `gamma` has been applied by an epoch."""
        raise NotImplementedError

    def _factor(self, epoch: int) -> float:
        return math.pow(self.gamma, self._decays(epoch))

    def _change(self, epoch: int) -> float:
        return math.pow(self.gamma, self._decays(epoch) - self._decays(epoch - 1))


class StepLR(_GeometricLR):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        self._require(step_size > 0, "step_size", step_size, "above 0")
        self.step_size = step_size
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _decays(self, epoch: int) -> float:
        return epoch // self.step_size


class MultiStepLR(_GeometricLR):
    """Multiplies the rate by `gamma` at each of the epochs in `milestones`."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        epochs = list(milestones)
        self.milestones = {epoch: epochs.count(epoch) for epoch in epochs}
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _decays(self, epoch: int) -> float:
        return sum(count for milestone, count in self.milestones.items() if 0 <= milestone <= epoch)


class ExponentialLR(_GeometricLR):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _decays(self, epoch: int) -> float:
        return epoch


class ConstantLR(_FactorLR):
    """Scales the rate by `factor` for the first `total_iters` epochs."""

    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1) -> None:
        self._require(0 <= factor <= 1, "factor", factor, "from 0 to 1")
        self._require(total_iters >= 0, "total_iters", total_iters, "at least 0")
        self.factor = factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1.0


class LinearLR(_FactorLR):
    """Scales the rate by a factor that goes straight from `start_factor` to `end_factor` in `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self._require(0 < start_factor <= 1, "start_factor", start_factor, "above 0 and at most 1")
        self._require(0 <= end_factor <= 1, "end_factor", end_factor, "from 0 to 1")
        self._require(total_iters >= 0, "total_iters", total_iters, "at least 0")
        self.start_factor = start_factor
        self.end_factor = end_factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        progress = self._progress(epoch, self.total_iters)
        return self.start_factor * (1 - progress) + self.end_factor * progress


class PolynomialLR(_FactorLR):
    """Scales the rate by `(1 - epoch / total_iters) ** power`, down to zero."""

    def __init__(self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        self._require(total_iters > 0, "total_iters", total_iters, "above 0")
        self._require(power >= 0, "power", power, "at least 0")
        self.total_iters = total_iters
        self.power = power
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return math.pow(1 - self._progress(epoch, self.total_iters), self.power)


def half_cosine(progress: float) -> float:
    """Falls smoothly from 1 to 0 as `progress` goes from 0 to 1."""
    return (1 + math.cos(math.pi * progress)) / 2


class CosineAnnealingLR(_FactorLR):
    """Lowers the rate to `eta_min` along half a cosine of `T_max` epochs. After that the cosine rises again."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self._require(T_max > 0, "T_max", T_max, "above 0")
        self.T_max = T_max
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return half_cosine(epoch / self.T_max)

    def _floor(self) -> float:
        return self.eta_min


class _FunctionLR(LRScheduler):
    """The factors come from the user's functions of the epoch: one for all groups, or one for each."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        self.lr_lambdas = self._per_group("lr_lambda", lr_lambda)
        if not all(map(callable, self.lr_lambdas)):
            raise TypeError(f"{type(self).__name__}: lr_lambda must be a function of the epoch, got {lr_lambda!r}")
        super().__init__(optimizer, last_epoch)

    def _scaled(self, rates: list[float]) -> list[float]:
        functions = self._per_group("lr_lambda", self.lr_lambdas)
        return [rate * function(self.last_epoch) for rate, function in zip(rates, functions, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"lr_lambdas": [function_state(function) for function in self.lr_lambdas]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        state = dict(state_dict)
        saved = state.pop("lr_lambdas")
        super().load_state_dict(state)
        for function, attributes in zip(self.lr_lambdas, saved, strict=True):
            load_function_state(function, attributes)


class LambdaLR(_FunctionLR):
    """Sets the rate to the initial rate times `lr_lambda(epoch)`."""

    def get_lr(self) -> list[float]:
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_FunctionLR):
    """Multiplies the rate by `lr_lambda(epoch)` at every epoch after the first."""

    def get_lr(self) -> list[float]:
        return self._values("lr") if self._is_initial else self._scaled(self._values("lr"))
