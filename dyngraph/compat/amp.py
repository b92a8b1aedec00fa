"""Mixed precision, switched off. Switching it on is refused, since it would change results."""

import warnings
from contextlib import ContextDecorator
from functools import partial
from typing import Any, Self, TypeVar

from .. import cuda

T = TypeVar("T")


def _require_disabled(name: str, device: object, enabled: bool) -> None:
    if not enabled:
        return
    if str(device).startswith("cuda") and not cuda.is_available():
        warnings.warn(f"{name}: there is no CUDA device, so it is disabled", stacklevel=3)
        return
    raise NotImplementedError(f"{name}: dyngraph has no mixed precision; pass enabled=False and train in float32")


class autocast(ContextDecorator):
    """A block or function in which every operation keeps its dtype."""

    def __init__(
        self, device_type: str, dtype: object = None, enabled: bool = True, cache_enabled: bool | None = None
    ) -> None:
        _require_disabled("autocast", device_type, enabled)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass


def cuda_autocast(enabled: bool = True, dtype: object = None, cache_enabled: bool = True) -> autocast:
    """The older spelling, whose arguments come in another order."""
    return autocast("cuda", dtype, enabled, cache_enabled)


class GradScaler:
    """A scaler whose scale is 1: it passes every call through."""

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 65536.0,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        _require_disabled("GradScaler", device, enabled)

    def scale(self, outputs: T) -> T:
        return outputs

    def unscale_(self, optimizer: object) -> None:
        pass

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        return optimizer.step(*args, **kwargs)

    def update(self, new_scale: object = None) -> None:
        pass

    def get_scale(self) -> float:
        return 1.0

    def is_enabled(self) -> bool:
        return False

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        pass


AMP: dict[str, object] = {
    "autocast": autocast,
    "amp.autocast": autocast,
    "cuda.amp.autocast": cuda_autocast,
    "GradScaler": GradScaler,
    "amp.GradScaler": GradScaler,
    "cuda.amp.GradScaler": partial(GradScaler, "cuda"),
}
