"""Loss scaling, which keeps small float16 gradients from rounding to zero."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._core import Tensor, named, stack
from .._live import live
from .autocast_mode import is_present

SMALLEST_SCALE = 2.0**-64
# A scaled gradient whose largest element is below this has lost most of the others to float16's underflow.
UNDERFLOW = 2.0**-10


def _single(value: float) -> float:
    """Rounded to float32, in which the scale meets the loss."""
    with np.errstate(over="ignore"):
        return float(np.float32(value))


def _revived(scale: float) -> float:
    """A saved scale, or 1 if bad batches had worn it away, as they can in PyTorch and could in the first release."""
    return 1.0 if 0 <= scale < SMALLEST_SCALE else scale


def _all(flags: list[Tensor]) -> Tensor:
    return stack([each.to(flags[0].device) for each in flags]).all()


def _checked(op: str, scale: Any, growth_factor: float, backoff_factor: float, growth_interval: int) -> float:
    if not growth_factor > 1 > backoff_factor > 0 or not growth_interval >= 1:
        raise AssertionError(
            f"{op}: expected growth_factor > 1 > backoff_factor > 0 and a growth_interval of at least 1, "
            f"got {growth_factor}, {backoff_factor} and {growth_interval}"
        )
    if not SMALLEST_SCALE <= (rounded := _single(float(scale))) < math.inf:
        raise ValueError(f"{op}: the scale must be a finite float32 of at least 2**-64, got {scale}")
    return rounded


class GradScaler:
    """Each iteration is `scale(loss).backward()`, `step(optimizer)` for each optimizer, and `update()`.

    A step whose gradients are not finite is skipped, and the scale shrinks by `backoff_factor`. After
    `growth_interval` good iterations in a row it grows by `growth_factor`. It stays below 1 only while that helps.
    Disabled, it passes every call through.
    """

    _stays_live = True
    # Of this iteration, and only noted around a scale of 1 or less: whether each loss was finite, and whether each
    # gradient was too small for float16.
    _finite_losses: tuple[Tensor, ...] = ()
    _underflows: tuple[Tensor, ...] = ()

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 65536.0,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._enabled = bool(enabled) and is_present("GradScaler", getattr(device, "type", device))
        self._scale = _checked("GradScaler", init_scale, growth_factor, backoff_factor, growth_interval)
        self._growth_factor = growth_factor
        self._backoff_factor = backoff_factor
        self._growth_interval = growth_interval
        self._growth_tracker = 0
        # For each optimizer of this iteration, by id: whether each gradient was finite, still on its device.
        self._finite: dict[int, list[Tensor]] = {}
        self._stepped: set[int] = set()

    def scale(self, outputs: Any) -> Any:
        """A tensor, or each of an iterable of them, times the scale."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):
            if self._scale * self._backoff_factor < 1:
                self._finite_losses += (outputs.isfinite().all(),)
            # A float32 factor widens a 0-d loss, which might overflow float16.
            return outputs * outputs.new_full((), self._scale, dtype="float32")
        if not isinstance(outputs, Iterable) or isinstance(outputs, str):
            raise ValueError(f"GradScaler.scale: expected a tensor or an iterable of them, got {outputs!r}")
        scaled = map(self.scale, outputs)
        return type(outputs)(scaled) if isinstance(outputs, list | tuple) else scaled

    @live
    @named
    def unscale_(self, optimizer: Any) -> None:
        """Divide the optimizer's gradients by the scale now, for instance to clip them. `step` then does not."""
        if not self._enabled:
            return
        if id(optimizer) in self._finite:
            earlier = "step" if id(optimizer) in self._stepped else "unscale_"
            raise RuntimeError(f"GradScaler.unscale_: {earlier}() has already been called since the last update()")
        grads = [p.grad.detach() for group in optimizer.param_groups for p in group["params"] if p.grad is not None]
        if any(grad.dtype.name == "float16" for grad in grads):
            raise ValueError("GradScaler.unscale_: cannot unscale float16 gradients; keep the parameters in float32")
        if self._scale < 1 and grads:
            self._underflows += (_all([(grad.abs() < UNDERFLOW).all() for grad in grads]),)
        inverse = _single(1 / self._scale)
        finite = [grad.mul_(inverse).isfinite().all() for grad in grads]
        self._finite[id(optimizer)] = [_all(finite)] if finite else []

    @live
    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Unscale the gradients, and return `optimizer.step(*args, **kwargs)` if all are finite, and else None."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if kwargs.get("closure") is not None or any(map(callable, args)):
            raise RuntimeError(
                "GradScaler.step: a closure would compute gradients that are neither unscaled nor checked"
            )
        if id(optimizer) in self._stepped:
            raise RuntimeError("GradScaler.step: step() has already been called since the last update()")
        if id(optimizer) not in self._finite:
            self.unscale_(optimizer)
        if not self._finite[id(optimizer)]:
            del self._finite[id(optimizer)]
            raise AssertionError("GradScaler.step: the optimizer has no gradients; call scale(loss).backward() first")
        result = optimizer.step(*args, **kwargs) if all(self._finite[id(optimizer)]) else None
        self._stepped.add(id(optimizer))
        return result

    @live
    @named
    def update(self, new_scale: float | Tensor | None = None) -> None:
        """End the iteration, and adapt the scale to what it found, or set it."""
        if not self._enabled:
            return
        checks = [each for found in self._finite.values() for each in found]
        if new_scale is not None:
            self._change("update", scale=new_scale)
        elif not checks:
            raise AssertionError("GradScaler.update: no gradients were checked; call step(optimizer) first")
        elif not all(checks):
            # No scale mends a loss that is not finite, and one below 1 would cost the next good batches their digits.
            floor = 0.0 if all(self._finite_losses) else min(self._scale, 1.0)
            self._scale, self._growth_tracker = max(_single(self._scale * self._backoff_factor), floor), 0
        elif self._underflows and all(self._underflows):
            self._scale, self._growth_tracker = 1.0, 0
        elif self._growth_tracker + 1 < self._growth_interval:
            self._growth_tracker += 1
        else:
            grown = _single(self._scale * self._growth_factor)
            self._scale, self._growth_tracker = grown if math.isfinite(grown) else self._scale, 0
        self._finite, self._stepped, self._finite_losses, self._underflows = {}, set(), (), ()
        if self._scale < SMALLEST_SCALE:
            self._scale = 1.0
            raise RuntimeError(
                "GradScaler.update: the gradients are not finite even at a scale of 2**-64, so their size is not the "
                "cause; autograd.detect_anomaly finds the operation that is. The scale is now 1"
            )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _scale=_revived(state["_scale"]))

    def _settings(self) -> dict[str, Any]:
        return {
            name: getattr(self, f"_{name}") for name in ("scale", "growth_factor", "backoff_factor", "growth_interval")
        }

    def _change(self, method: str, **changes: Any) -> None:
        settings = self._settings() | changes
        settings["scale"] = _checked(f"GradScaler.{method}", **settings)
        vars(self).update({f"_{name}": value for name, value in settings.items()})

    def is_enabled(self) -> bool:
        """Whether it scales anything."""
        return self._enabled

    def get_scale(self) -> float:
        """The present scale, which is 1 if disabled."""
        return self._scale if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        """What the scale grows by."""
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        """Set what the scale grows by."""
        self._change("set_growth_factor", growth_factor=new_factor)

    def get_backoff_factor(self) -> float:
        """What the scale shrinks by."""
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        """Set what the scale shrinks by."""
        self._change("set_backoff_factor", backoff_factor=new_factor)

    def get_growth_interval(self) -> int:
        """How many good iterations in a row make the scale grow."""
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        """Set how many good iterations in a row make the scale grow."""
        self._change("set_growth_interval", growth_interval=new_interval)

    def state_dict(self) -> dict[str, Any]:
        """The scale, the settings and the count of good iterations, as plain numbers. Empty if disabled."""
        return self._settings() | {"_growth_tracker": self._growth_tracker} if self._enabled else {}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take back what `state_dict` gave. A disabled scaler takes nothing."""
        if not self._enabled:
            return
        if missing := [name for name in self.state_dict() if name not in state_dict]:
            raise RuntimeError(f"GradScaler.load_state_dict: the state lacks {missing}; was its scaler disabled?")
        count = int(state_dict["_growth_tracker"])
        settings = {name: state_dict[name] for name in self._settings()}
        self._change("load_state_dict", **settings | {"scale": _revived(settings["scale"])})
        self._growth_tracker = count
