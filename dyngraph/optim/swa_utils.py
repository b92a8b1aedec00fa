"""Averaging a model's weights over training: evenly (SWA), or with exponential decay (EMA)."""

import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from .._core import DeviceLike, Tensor, address_of, is_inexact, where, widened, zeros
from ..autograd.grad_mode import no_grad
from ..nn.modules.batchnorm import _BatchNorm
from ..nn.modules.module import Module
from ..nn.modules.noting_loads import NotingLoads
from ..nn.modules.state import ASSIGN
from ..nn.parameter import Parameter
from ..nn.unrounded import forget_unrounded, has_unrounded, is_half, keep_unrounded, unrounded, write_average
from .lr_scheduler import LRScheduler
from .lr_scheduler.factors import half_cosine
from .optimizer import Optimizer

__all__ = [
    "SWALR", "AveragedModel", "get_ema_avg_fn", "get_ema_multi_avg_fn", "get_swa_avg_fn", "get_swa_multi_avg_fn",
    "update_bn",
]  # fmt: skip

# Of the average so far, the new value, and how many values the average holds.
Average: TypeAlias = Callable[[Tensor, Tensor, Any], Tensor]
AverageInPlace: TypeAlias = Callable[[list[Tensor], list[Tensor], Any], None]


def _blend(share: float | None, average: Tensor, value: Tensor, count: Any) -> Tensor:
    weight = 1 / (int(count) + 1) if share is None else share
    if isinstance(average, Parameter) and is_inexact(average):
        return average.lerp(value, weight)
    if is_inexact(average):
        blend = average.lerp(value, weight)
    else:
        blend = average.double().lerp(value.double(), weight).to(average.dtype)
    # A buffer may be a mask of infinities, or hold integers beyond float64's digits.
    return where(average == value, average, blend)


@no_grad()
def _each(function: Average, averages: list[Tensor], values: list[Tensor], count: Any) -> None:
    for average, value in zip(averages, values, strict=True):
        write_average(average, function(unrounded(average) if is_half(average) else average, widened(value), count))


def _each_by_memory(
    function: Average, known: dict[object, Tensor], averages: list[Tensor], values: list[Tensor], count: Any
) -> None:
    """A tensor object carries an average's further digits, so the first one seen stands in for a fresh `.data`."""

    def place(tensor: Tensor) -> object:
        return address_of(tensor), tensor.device, tensor.dtype, tensor.shape, tensor.stride()

    def carrier(tensor: Tensor) -> Tensor:
        key = place(tensor)
        if key not in known or has_unrounded(tensor) or place(known[key]) != key:
            known[key] = tensor
        return known[key]

    _each(function, [carrier(average) if is_half(average) else average for average in averages], values, count)


def _by_kind(function: AverageInPlace, averages: list[Tensor], values: list[Tensor], count: Any) -> None:
    """One call for each device and dtype, so that the function may judge a list by its first tensor."""
    kinds = defaultdict(list)
    for average, value in zip(averages, values, strict=True):
        wide = unrounded(average) if is_half(average) else average
        kinds[wide.device, wide.dtype].append((average, wide, widened(value)))
    for rows in kinds.values():
        function([row[1] for row in rows], [row[2] for row in rows], count)
        for average, wide, _ in rows:
            if wide is not average:
                write_average(average, wide)


def get_swa_avg_fn() -> Average:
    """The `avg_fn` that gives all values the same weight."""
    return functools.partial(_blend, None)


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    """The `avg_fn` that keeps `decay` of the average so far."""
    if not 0 <= decay <= 1:
        raise ValueError(f"get_ema_avg_fn: decay must be between 0 and 1, got {decay}")
    return functools.partial(_blend, 1 - decay)


def get_swa_multi_avg_fn() -> AverageInPlace:
    """`get_swa_avg_fn` as a `multi_avg_fn`."""
    return functools.partial(_each_by_memory, get_swa_avg_fn(), {})


def get_ema_multi_avg_fn(decay: float = 0.999) -> AverageInPlace:
    """`get_ema_avg_fn` as a `multi_avg_fn`."""
    return functools.partial(_each_by_memory, get_ema_avg_fn(decay), {})


class AveragedModel(NotingLoads):
    """A copy of a model, as `module`, whose parameters are the average of those given to `update_parameters`.

    `avg_fn(average, value, count)` returns the next average; `multi_avg_fn` updates lists of them in place. Buffers are
    averaged too with `use_buffers`, and otherwise copied. The average of a half-precision tensor is kept in float32:
    the functions and `state_dict` get that, and `module` has it rounded.
    """

    def __init__(
        self,
        model: Module,
        device: DeviceLike = None,
        avg_fn: Average | None = None,
        multi_avg_fn: AverageInPlace | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise AssertionError("AveragedModel: give avg_fn or multi_avg_fn, not both")
        self.module = copy.deepcopy(model) if device is None else copy.deepcopy(model).to(device=device)
        self.register_buffer("n_averaged", zeros((), dtype="int64", device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @no_grad()
    def update_parameters(self, model: Module) -> None:
        """Take the model's present values into the average."""
        own, given = ([*each.parameters(), *each.buffers()] for each in (self.module, model))
        given = [value.detach().to(average.device) for average, value in zip(own, given, strict=True)]
        averaged = len(own) if self.use_buffers else len(list(model.parameters()))
        if (count := self.n_averaged.cpu()) == 0:
            averaged = 0
        elif self.multi_avg_fn is not None:
            _by_kind(self.multi_avg_fn, own[:averaged], given[:averaged], count)
        else:
            _each(self.avg_fn or get_swa_avg_fn(), own[:averaged], given[:averaged], count)
        for average, value in zip(own[averaged:], given[averaged:], strict=True):
            average.copy_(value)
            forget_unrounded(average)
        self.n_averaged += 1

    def _halves(self, prefix: str) -> list[tuple[str, Tensor]]:
        """The averaged tensors of half precision, by their keys in a state."""
        named: list[tuple[str, Tensor]] = list(self.module.named_parameters(f"{prefix}module", remove_duplicate=False))
        if self.use_buffers:
            named += self.module.named_buffers(f"{prefix}module", remove_duplicate=False)
        return [(key, tensor) for key, tensor in named if is_half(tensor)]

    def state_dict(
        self, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """As a module's, but the average of a half-precision tensor is a float32 copy."""
        state = super().state_dict(destination=destination, prefix=prefix, keep_vars=keep_vars)
        state.update({key: unrounded(tensor) for key, tensor in self._halves(prefix) if key in state and not keep_vars})
        return state

    def _note_load(self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any]) -> None:
        successors: dict[Tensor, Tensor] = {}
        for key, tensor in self._halves(prefix):
            if not isinstance(value := state_dict.get(key), Tensor) or value.shape != tensor.shape:
                continue
            if local_metadata.get(ASSIGN) and value.dtype.name == "float32":
                # The module stays in half precision, and names that are tied stay so.
                rounded = value.detach().to(tensor.dtype)
                successor = Parameter(rounded) if isinstance(tensor, Parameter) else rounded
                state_dict[key] = tensor = successors.setdefault(tensor, successor)
            keep_unrounded(tensor, value)


@no_grad()
def update_bn(loader: Iterable[Any], model: Module, device: DeviceLike = None) -> None:
    """Measure the batch norms' statistics afresh over one pass. Of a list or tuple, the first item goes in."""
    momenta = {norm: norm.momentum for norm in model.modules() if isinstance(norm, _BatchNorm)}
    if not momenta:
        return
    training = model.training
    try:
        for norm in momenta:
            norm.reset_running_stats()
            norm.momentum = None
        model.train()
        for batch in loader:
            input = batch[0] if isinstance(batch, list | tuple) else batch
            model(input if device is None else input.to(device=device))
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
        model.train(training)


class SWALR(LRScheduler):
    """Moves each rate to `swa_lr` over `anneal_epochs` steps, along a line ("linear") or a cosine ("cos")."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        self._require(anneal_strategy in ("cos", "linear"), "anneal_strategy", anneal_strategy, "'cos' or 'linear'")
        is_count = isinstance(anneal_epochs, int) and anneal_epochs >= 0
        self._require(is_count, "anneal_epochs", anneal_epochs, "an integer of at least 0")
        for group, rate in zip(optimizer.param_groups, self._per_group("swa_lr", swa_lr), strict=True):
            group["swa_lr"] = rate
        self.anneal_epochs, self.anneal_strategy = anneal_epochs, anneal_strategy
        super().__init__(optimizer, last_epoch)

    def _remaining(self, step: int) -> float:
        """The share of the way that is left."""
        done = min(1, max(step, 0) / self.anneal_epochs) if self.anneal_epochs else 1
        return half_cosine(done) if self.anneal_strategy == "cos" else 1 - done

    def get_lr(self) -> list[Any]:
        now, before = self._remaining(self._step_count - 1), self._remaining(self._step_count - 2)
        kept = now / before if before else 0
        return [group["swa_lr"] + (group["lr"] - group["swa_lr"]) * kept for group in self.optimizer.param_groups]
