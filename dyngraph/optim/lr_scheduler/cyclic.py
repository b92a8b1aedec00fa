"""Schedules that rise as well as fall. They set the rate outright, and two of them the momentum too."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any, TypeAlias

from ..._live import live
from ..optimizer import Optimizer
from .factors import half_cosine
from .scheduler import LRScheduler, assign, function_state, load_function_state

PerGroup: TypeAlias = float | Sequence[float]


def _is_count(value: object) -> bool:
    return isinstance(value, Integral) and int(value) > 0


class CosineAnnealingWarmRestarts(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine, then starts over.

    The first period has `T_0` epochs, and each is `T_mult` times as long as the one before.
    """

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self._require(_is_count(T_0), "T_0", T_0, "a positive integer")
        self._require(_is_count(T_mult), "T_mult", T_mult, "a positive integer")
        self.T_0 = self.T_i = T_0
        self.T_mult = T_mult
        self.eta_min = eta_min
        self.T_cur: float = 0
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [self.eta_min + (base - self.eta_min) * half_cosine(self.T_cur / self.T_i) for base in self.base_lrs]

    @live
    def step(self, epoch: float | None = None) -> None:
        """Go to the next epoch or to the given one, which may be fractional."""
        self._step_count += 1
        self._update_lr(self.last_epoch + 1 if self._is_initial else epoch)

    def _update_lr(self, epoch: float | None = None) -> None:
        if epoch is None:
            self.last_epoch += 1
            self.T_cur += 1
        else:
            self._require(0 <= epoch < math.inf, "epoch", epoch, "at least 0")
            self.last_epoch = math.floor(epoch)
            self.T_cur, self.T_i = epoch % self.T_0 if self.T_mult == 1 else epoch, self.T_0
        while self.T_cur >= self.T_i:
            self.T_cur -= self.T_i
            self.T_i *= self.T_mult
        self._set_rates(self.get_lr())


class _MomentumCycle(LRScheduler):
    """Moves the momentum, or Adam's first beta, against the rate, between bounds that are kept in the groups."""

    def _prepare_momentum(self, cycle: bool, base_momentum: PerGroup, max_momentum: PerGroup) -> None:
        self.cycle_momentum = cycle
        self.use_beta1 = "betas" in self.optimizer.defaults
        if not cycle:
            return
        op, groups = type(self).__name__, self.optimizer.param_groups
        if not self.use_beta1 and "momentum" not in self.optimizer.defaults:
            raise ValueError(f"{op}: {type(self.optimizer).__name__} has no momentum; pass cycle_momentum=False")
        if any(callable(group.get("momentum")) for group in groups):
            raise TypeError(f"{op}: the optimizer's momentum is a function of the step; pass cycle_momentum=False")
        self._store("base_momentum", self._per_group("base_momentum", base_momentum))
        self._store("max_momentum", self._per_group("max_momentum", max_momentum))

    def _store(self, name: str, values: list[float]) -> None:
        for group, value in zip(self.optimizer.param_groups, values, strict=True):
            assign(group, name, value)

    def _set_momentum(self, height: float) -> None:
        """`height` is how far the rate is toward its peak, from 0 to 1."""
        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            momentum = _between(group["max_momentum"], group["base_momentum"], height)
            if self.use_beta1:
                group["betas"] = (momentum, *group["betas"][1:])
            else:
                assign(group, "momentum", momentum)

    def _written_options(self) -> tuple[str, ...]:
        momenta = ("betas" if self.use_beta1 else "momentum", "base_momentum", "max_momentum")
        return (*super()._written_options(), "max_lr", "min_lr", *(momenta if self.cycle_momentum else ()))


def _between(start: float, end: float, share: float) -> float:
    """Exact at both ends, even if they differ by orders of magnitude."""
    return start + (end - start) * share if share < 0.5 else end - (end - start) * (1 - share)


class CyclicLR(_MomentumCycle):
    """Takes the rate from `base_lr` up to `max_lr` in `step_size_up` steps and back in `step_size_down`, repeatedly.

    By `mode`, the height stays ("triangular"), halves each cycle ("triangular2") or shrinks by `gamma` each step
    ("exp_range"). A `scale_fn` gives the height instead, from the number of the "cycle" or of "iterations".
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: PerGroup,
        max_lr: PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.8,
        max_momentum: PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        down = step_size_up if step_size_down is None else step_size_down
        modes = ("triangular", "triangular2", "exp_range")
        self._require(step_size_up > 0, "step_size_up", step_size_up, "above 0")
        self._require(down >= 0, "step_size_down", down, "at least 0")
        self._require(mode in modes or scale_fn is not None, "mode", mode, f"one of {modes}")
        self._require(scale_mode in ("cycle", "iterations"), "scale_mode", scale_mode, "'cycle' or 'iterations'")
        base_lrs = self._per_group("base_lr", base_lr)
        self.max_lrs = self._per_group("max_lr", max_lr)
        self.total_size = float(step_size_up + down)
        self.step_ratio = step_size_up / self.total_size
        self.mode = mode
        self.gamma = gamma
        self.scale_mode = scale_mode
        self._scale_fn_custom = scale_fn
        self._prepare_momentum(cycle_momentum, base_momentum, max_momentum)
        self._store("lr", base_lrs)
        super().__init__(optimizer, last_epoch)
        if self.base_lrs != base_lrs:
            # An earlier scheduler has left its own initial rates in the groups.
            self.base_lrs = base_lrs
            self._set_rates(self.get_lr())

    def _scale(self, cycles_done: int) -> float:
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(cycles_done + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.mode == "exp_range":
            return self.gamma**self.last_epoch
        return 0.5**cycles_done if self.mode == "triangular2" else 1.0

    def get_lr(self) -> list[float]:
        cycles_done, position = divmod(self.last_epoch, self.total_size)
        phase = position / self.total_size
        height = phase / self.step_ratio if phase <= self.step_ratio else (1 - phase) / (1 - self.step_ratio)
        height *= self._scale(int(cycles_done))
        self._set_momentum(height)
        return [_between(base, peak, height) for base, peak in zip(self.base_lrs, self.max_lrs, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_scale_fn_custom": function_state(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        state = dict(state_dict)
        attributes = state.pop("_scale_fn_custom")
        super().load_state_dict(state)
        load_function_state(self._scale_fn_custom, attributes)


class OneCycleLR(_MomentumCycle):
    """Raises the rate from `max_lr / div_factor` to `max_lr`, then lowers it to the first over `final_div_factor`.

    The run has `total_steps`, or `epochs * steps_per_epoch`, and the rise takes the share `pct_start` of it. With
    `three_phase`, the rate first returns to where it began as fast as it rose. `anneal_strategy` is "cos" or "linear".
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ValueError("OneCycleLR: give total_steps, or both epochs and steps_per_epoch")
            self._require(_is_count(epochs), "epochs", epochs, "a positive integer")
            self._require(_is_count(steps_per_epoch), "steps_per_epoch", steps_per_epoch, "a positive integer")
            total_steps = epochs * steps_per_epoch
        self._require(_is_count(total_steps), "total_steps", total_steps, "a positive integer")
        self._require(0 <= pct_start <= 1, "pct_start", pct_start, "from 0 to 1")
        self._require(anneal_strategy in ("cos", "linear"), "anneal_strategy", anneal_strategy, "'cos' or 'linear'")
        self._require(div_factor > 0, "div_factor", div_factor, "above 0")
        self._require(final_div_factor > 0, "final_div_factor", final_div_factor, "above 0")
        self.total_steps = total_steps
        self.pct_start = pct_start
        self.anneal_strategy = anneal_strategy
        self.three_phase = three_phase
        peaks = self._per_group("max_lr", max_lr)
        self._prepare_momentum(cycle_momentum, base_momentum, max_momentum)
        self._store("max_lr", peaks)
        self._store("initial_lr", [peak / div_factor for peak in peaks])
        self._store("min_lr", [peak / div_factor / final_div_factor for peak in peaks])
        super().__init__(optimizer, last_epoch)

    def _phase(self, step: int) -> tuple[str, str, float]:
        """The keys of the two rates that a step lies between, and how far along it is."""
        peak = self.pct_start * self.total_steps - 1
        turns = [(0.0, "initial_lr"), (peak, "max_lr"), (self.total_steps - 1, "min_lr")]
        if self.three_phase:
            turns.insert(2, (2 * peak, "initial_lr"))
        index = next((i for i in range(1, len(turns)) if step <= turns[i][0]), len(turns) - 1)
        (begin, source), (end, target) = turns[index - 1 : index + 1]
        # The step after the last has nothing to train, and stays at the end.
        return source, target, min((step - begin) / (end - begin), 1.0) if end > begin else 1.0

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_steps:
            raise ValueError(
                f"OneCycleLR: tried to step {self.last_epoch} times, but total_steps is {self.total_steps}"
            )
        source, target, progress = self._phase(self.last_epoch)
        share = 1 - half_cosine(progress) if self.anneal_strategy == "cos" else progress
        self._set_momentum(_between(float(source == "max_lr"), float(target == "max_lr"), share))
        return [_between(group[source], group[target], share) for group in self.optimizer.param_groups]
