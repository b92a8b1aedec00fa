"""Mixed precision: each thread's setting, and the cast that an operation applies to its inputs."""

from ...dtypes cimport DTYPES, FLOAT32, FLOAT64, is_float
from ...tensor cimport Tensor
from ...upcalls cimport AUTOCAST, upward

from threading import local

# For each rule that an operation can declare, the types of device on which it holds. The choices are PyTorch's.
RULES = {
    "low": ("cpu", "cuda"),
    "low on cuda": ("cuda",),
    "float32": ("cpu", "cuda"),
    "float32 on cpu": ("cpu",),
    "float32 on cuda": ("cuda",),
}

cdef int threads_casting = 0


class Setting(local):
    targets = {}  # the low-precision dtype for each type of device that has autocast on


cdef object setting = Setting()


cdef dict swap_targets(dict targets):
    global threads_casting
    cdef dict before = setting.targets
    setting.targets = targets
    threads_casting += bool(targets) - bool(before)
    upward.interceptions = upward.interceptions & ~AUTOCAST | (AUTOCAST if threads_casting else 0)
    return before


cdef object cast_by(str rule, dict targets, object value):
    if type(value) is list or type(value) is tuple:
        return type(value)([cast_by(rule, targets, each) for each in value])
    if not isinstance(value, Tensor) or not is_float((<Tensor>value).view.dtype):
        return value
    device_type = value.device.type
    if (<Tensor>value).view.dtype == FLOAT64 or device_type not in targets or device_type not in RULES[rule]:
        return value
    return value.to(targets[device_type] if rule.startswith("low") else DTYPES[FLOAT32])


cdef object call_casting(str rule, object function, tuple args, dict kwargs):
    """Cast the arguments by the rule, and leave the steps inside alone."""
    cdef dict targets = setting.targets
    if not targets:
        return function(*args, **kwargs)
    args = cast_by(rule, targets, args)
    kwargs = {name: cast_by(rule, targets, value) for name, value in kwargs.items()}
    swap_targets({})
    try:
        return function(*args, **kwargs)
    finally:
        swap_targets(targets)


def cast_by_rule(str rule, value):
    """A tensor in the dtype that autocast gives it under one of the RULES. Anything else comes back as it is."""
    return cast_by(rule, setting.targets, value) if threads_casting else value


def autocast_dtype(str device_type):
    """This thread's low-precision dtype for "cpu" or "cuda", or None if autocast is off there."""
    return setting.targets.get(device_type) if threads_casting else None


def set_autocast(str device_type, dtype):
    """Set what `autocast_dtype` returns, and return what it was."""
    targets = {**setting.targets, device_type: dtype}
    return swap_targets({key: value for key, value in targets.items() if value is not None}).get(device_type)
