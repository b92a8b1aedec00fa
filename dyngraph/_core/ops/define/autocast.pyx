"""Mixed precision: each thread's setting, and the cast that an operation applies to its inputs."""

from ...dtypes cimport FLOAT32, FLOAT64, is_float, parse_dtype
from ..create.copy cimport cast

from threading import local

from .cast_policy import FULL_PRECISION, LOW_PRECISION


class Setting(local):
    targets = {}  # the low-precision dtype for each type of device that has autocast on


cdef object setting = Setting()


cdef dict swap_targets(dict targets):
    global threads_casting
    cdef dict before = setting.targets
    setting.targets = targets
    threads_casting += bool(targets) - bool(before)
    return before


cdef Tensor cast_for(str op, Tensor tensor):
    if not is_float(tensor.view.dtype) or tensor.view.dtype == FLOAT64:
        return tensor
    device_type = tensor.device.type
    target = setting.targets.get(device_type)
    if target is None:
        return tensor
    if op in LOW_PRECISION[device_type]:
        return cast(tensor, parse_dtype("autocast", target, FLOAT32))
    return cast(tensor, FLOAT32) if op in FULL_PRECISION[device_type] else tensor


def autocast(str op, value):
    """An input of `op` in the dtype that autocast runs it in. Anything but a tensor comes back as it is."""
    return cast_for(op, value) if threads_casting and isinstance(value, Tensor) else value


def autocast_dtype(str device_type):
    """This thread's low-precision dtype for "cpu" or "cuda", or None if autocast is off there."""
    return setting.targets.get(device_type) if threads_casting else None


def set_autocast(str device_type, dtype):
    """Set what `autocast_dtype` returns, and return what it was."""
    targets = {**setting.targets, device_type: dtype}
    return swap_targets({key: value for key, value in targets.items() if value is not None}).get(device_type)
