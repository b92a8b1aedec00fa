"""Switching autocast on and off. `_core/ops/cast_policy.py` says what it does to each operation."""

import functools
import threading
import warnings
from collections.abc import Callable
from contextlib import ContextDecorator
from typing import Any

from .._core import DType, Switch, Tensor, as_dtype, autocast_dtype, device_ids, set_autocast
from .._pytree import map_instances

# Programs name these in branches for other machines. No tensor of ours is there.
ABSENT = ("hpu", "ipu", "maia", "mps", "mtia", "xla", "xpu")


class _Thread(threading.local):
    def __init__(self) -> None:
        # What an autocast without a dtype uses.
        self.dtypes = dict.fromkeys(("cuda", *ABSENT), as_dtype("float16")) | {"cpu": as_dtype("bfloat16")}


_thread = _Thread()


def _device_type(op: str, name: object) -> str:
    if not isinstance(name, str):
        raise ValueError(f"{op}: device_type must be a string such as 'cpu' or 'cuda', got {name!r}")
    if (kind := name.partition(":")[0]) not in _thread.dtypes:
        raise RuntimeError(f"{op}: device_type must be 'cpu' or 'cuda', got {name!r}")
    return kind


def is_present(op: str, device_type: object) -> bool:
    """Whether this machine has such a device. If not, the caller is about to be disabled, which this warns of."""
    kind = _device_type(op, device_type)
    if kind == "cpu" or (kind == "cuda" and device_ids()):
        return True
    warnings.warn(f"{op}: there is no {kind.upper()} device, so it is disabled", stacklevel=3)
    return False


def is_autocast_available(device_type: str) -> bool:
    """Whether autocast has an effect on that type of device."""
    return device_type in ("cpu", "cuda")


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether autocast is on in this thread, for that type of device."""
    return autocast_dtype(_device_type("is_autocast_enabled", device_type)) is not None


def get_autocast_dtype(device_type: str) -> DType:
    """The dtype that autocast uses in this thread, or would: at first bfloat16 for "cpu" and float16 for "cuda"."""
    kind = _device_type("get_autocast_dtype", device_type)
    return autocast_dtype(kind) or _thread.dtypes[kind]


def set_autocast_enabled(device_type: str, enabled: bool) -> None:
    """Switch autocast on or off in this thread, without a block."""
    kind = _device_type("set_autocast_enabled", device_type)
    set_autocast(kind, get_autocast_dtype(kind) if enabled else None)


def set_autocast_dtype(device_type: str, dtype: DType | str) -> None:
    """Set what `get_autocast_dtype` returns."""
    kind, wanted = _device_type("set_autocast_dtype", device_type), as_dtype(dtype)
    if not wanted.is_floating_point:
        raise RuntimeError(f"set_autocast_dtype: expected a floating-point dtype, got {wanted.name}")
    _thread.dtypes[kind] = wanted
    if is_autocast_enabled(kind):
        set_autocast(kind, wanted)


class autocast(Switch, ContextDecorator):
    """A block or function in which products run in `dtype` on one type of device, and fragile operations in float32.

    It holds for this thread, and blocks nest. float64 and integer tensors, in-place operations and backward passes are
    left alone. `cache_enabled` is a hint: a weight is cast at each use.
    """

    def __init__(
        self,
        device_type: str,
        dtype: DType | str | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        self.device = _device_type("autocast", device_type)
        self.fast_dtype = get_autocast_dtype(self.device) if dtype is None else as_dtype(dtype)
        self._enabled = bool(enabled) and is_present("autocast", self.device)
        choices = ("bfloat16", "float16") if self.device == "cpu" else ("bfloat16", "float16", "float32")
        if self._enabled and self.fast_dtype.name not in choices:
            warnings.warn(f"autocast: {self.fast_dtype.name} is not one of {choices}, so it is disabled", stacklevel=2)
            self._enabled = False

    def _save(self) -> tuple[DType, DType | None]:
        return _thread.dtypes[self.device], autocast_dtype(self.device)

    def _apply(self, saved: object) -> None:
        self._restore((self.fast_dtype, self.fast_dtype if self._enabled else None))

    def _restore(self, saved: tuple[DType, DType | None]) -> None:
        _thread.dtypes[self.device], active = saved
        set_autocast(self.device, active)


def _cast(value: Tensor, device_type: str, dtype: DType) -> Tensor:
    eligible = value.is_floating_point() and value.device.type == device_type and value.element_size() < 8
    return value.to(dtype) if eligible else value


def custom_fwd(fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: DType | None = None) -> Any:
    """Decorate the `forward(ctx, ...)` of a `Function`, so that `custom_bwd` knows how it ran.

    Under autocast, `cast_inputs` casts its floating-point arguments to that dtype and runs it with autocast off.
    """
    kind = _device_type("custom_fwd", device_type)
    if fwd is None:
        return functools.partial(custom_fwd, device_type=kind, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        enabled = is_autocast_enabled(kind)
        if enabled and cast_inputs is not None:
            args, kwargs = map_instances(Tensor, lambda each: _cast(each, kind, cast_inputs), (args, kwargs))
        ctx._autocast = autocast(kind, enabled=enabled and cast_inputs is None)
        with ctx._autocast:
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """Decorate the `backward` of a `Function`, so that it runs under the autocast that its `custom_fwd` had."""
    kind = _device_type("custom_bwd", device_type)
    if bwd is None:
        return functools.partial(custom_bwd, device_type=kind)

    @functools.wraps(bwd)
    def backward(ctx: Any, *gradients: Any) -> Any:
        if getattr(getattr(ctx, "_autocast", None), "device", None) != kind:
            raise RuntimeError(f"custom_bwd: the forward of {bwd.__qualname__} needs custom_fwd(device_type={kind!r})")
        with ctx._autocast:
            return bwd(ctx, *gradients)

    return backward
