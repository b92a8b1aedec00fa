"""The scheduler that watches a metric."""

import math
from collections.abc import Sequence
from typing import SupportsFloat

from ..._live import live
from ..optimizer import Optimizer
from .scheduler import LRScheduler


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has not improved for more than `patience` epochs.

    To improve is to pass the best value, downward or upward by `mode`, by `threshold`: a share of that value
    (`threshold_mode="rel"`) or an amount ("abs"). The `cooldown` epochs after a cut do not count. A rate never goes
    below `min_lr`, and a cut of no more than `eps` is skipped.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self._attach(optimizer)
        self._require(0 <= factor < 1, "factor", factor, "at least 0 and below 1")
        self._require(mode in ("min", "max"), "mode", mode, "'min' or 'max'")
        self._require(threshold_mode in ("rel", "abs"), "threshold_mode", threshold_mode, "'rel' or 'abs'")
        self.mode = mode
        self.factor = factor
        self.patience = patience
        self.threshold = threshold
        self.threshold_mode = threshold_mode
        self.cooldown = cooldown
        self.min_lrs = self._per_group("min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, Sequence) else min_lr
        self.eps = eps
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0

    @property
    def in_cooldown(self) -> bool:
        return self.cooldown_counter > 0

    def _is_better(self, value: float, best: float) -> bool:
        # Of the size of `best`, or a negative metric would count as better while it gets worse.
        margin = self.threshold * abs(best) if self.threshold_mode == "rel" and math.isfinite(best) else self.threshold
        return value < best - margin if self.mode == "min" else value > best + margin

    @live
    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take note of an epoch's metric, and cut the rates if it is time."""
        value = float(metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.num_bad_epochs += 1
        if self._is_better(value, self.best):
            self.best, self.num_bad_epochs = value, 0
        if self.in_cooldown:
            self.cooldown_counter -= 1
            self.num_bad_epochs = 0
        rates = self._values("lr")
        if self.num_bad_epochs > self.patience:
            rates = self._reduced(rates)
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._set_rates(rates)

    def _reduced(self, rates: list[float]) -> list[float]:
        if len(self.min_lrs) != len(rates):
            # Groups were added since.
            self.min_lrs = self._per_group(
                "min_lr", self.min_lrs if self.default_min_lr is None else self.default_min_lr
            )
        cuts = [max(float(rate) * self.factor, floor) for rate, floor in zip(rates, self.min_lrs, strict=True)]
        return [cut if rate - cut > self.eps else rate for rate, cut in zip(rates, cuts, strict=True)]
