"""Devices, and the back end behind each."""

from .upcalls cimport upward

import re

cdef object DEVICE_NAME = re.compile(r"(cpu|cuda)(?::([0-9]+))?")
cdef list outer_defaults = []


class OutOfMemoryError(RuntimeError, MemoryError):
    """A device cannot give the memory that was asked for."""


cdef class Device:
    """Where a tensor lives: `device("cpu")`, `device("cuda:1")` or `device("cuda", 1)`."""

    cdef readonly str type
    cdef readonly object index

    def __init__(self, type, index=None):
        name = f"cuda:{type}" if isinstance(type, int) else str(type)
        if index is not None:
            name = f"{name}:{index}"
        match = DEVICE_NAME.fullmatch(name)
        if match is None:
            raise RuntimeError(f"device: expected 'cpu', 'cuda' or 'cuda:N', got {name!r}")
        self.type = match[1]
        self.index = None if match[2] is None else int(match[2])

    def __str__(self):
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self):
        return f"device(type={self.type!r}" + (")" if self.index is None else f", index={self.index})")

    def __eq__(self, other):
        return isinstance(other, Device) and str(self) == str(other)

    def __hash__(self):
        return hash(str(self))

    def __enter__(self):
        """Within the block, this is the default device."""
        outer_defaults.append(upward.get_default_device())
        upward.set_default_device(self)
        return self

    def __exit__(self, *error):
        upward.set_default_device(outer_defaults.pop())

    def __reduce__(self):
        return Device, (str(self),)


cdef Device CPU_DEVICE = Device("cpu")
cpu.device = <PyObject*>CPU_DEVICE


cdef Backend* parse_device(str op, object device, Backend* default) except NULL:
    if device is None:
        return default
    if device is CPU_DEVICE or device == "cpu" or Device(device).type == "cpu":
        return &cpu
    return <Backend*>upward.open_cuda(op, Device(device).index)


def cuda_device_ids():
    """The indices of the CUDA devices that can be used."""
    return upward.cuda_device_ids()


def current_cuda_device():
    """The index that `device("cuda")` stands for."""
    return (<object>(<Backend*>upward.open_cuda("current_device", None)).device).index
