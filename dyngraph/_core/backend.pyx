"""Devices, and the back end behind each."""

from .dtypes cimport DTYPES, itemsize
from .layout cimport as_tuple
from .upcalls cimport upward

import re
from types import SimpleNamespace

import numpy

# Programs compare with PyTorch's other kinds of device, so those can be named. No tensor can be there.
DEVICE_NAME = re.compile(r"(cpu|cuda|meta|hip|hpu|ipu|lazy|maia|mps|mtia|privateuseone|vulkan|xla|xpu)(?::([0-9]+))?")
cdef list outer_defaults = []


class OutOfMemoryError(RuntimeError, MemoryError):
    """A device cannot give the memory that was asked for."""


class LinAlgError(RuntimeError):
    """A matrix is singular, not positive definite or not finite, or an iteration did not converge."""

    __module__ = "dyngraph.linalg"


cdef class Device:
    """Where a tensor lives: `device("cpu")`, `device("cuda:1")`, `device("cuda", 1)` or `device("meta")`."""

    cdef readonly str type
    cdef readonly object index

    def __init__(self, type, index=None):
        name = f"cuda:{type}" if isinstance(type, int) else str(type)
        if index is not None:
            name = f"{name}:{index}"
        match = DEVICE_NAME.fullmatch(name)
        if match is None:
            raise RuntimeError(f"device: expected 'cpu', 'cuda', 'cuda:N' or 'meta', got {name!r}")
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


cdef Device CPU_DEVICE = Device("cpu"), META_DEVICE = Device("meta")
cpu.device, meta.device = <PyObject*>CPU_DEVICE, <PyObject*>META_DEVICE
backends.push_back(&cpu)
backends.push_back(&meta)


cdef Backend* parse_device(str op, object device, Backend* default) except NULL:
    if device is None:
        return default
    if device is CPU_DEVICE or device == "cpu":
        return &cpu
    cdef Device named = device if isinstance(device, Device) else Device(device)
    if named.type == "cuda":
        return <Backend*>upward.open_cuda(op, named.index)
    if named.type != "cpu" and named.type != "meta":
        raise RuntimeError(f"{op}: dyngraph has no device {str(named)!r}; it has 'cpu', 'cuda' and 'meta'")
    return &cpu if named.type == "cpu" else &meta


cdef list described(const View** views, int count, str interface, bint read_only, object owner):
    """For each view, an object that holds `owner` and has NumPy's array interface, or CUDA's, under that name."""
    cdef list found = []
    for index in range(count):
        layout, dtype = &views[index].layout, views[index].dtype
        fields = {
            "version": 3,
            "data": (<size_t>views[index].data, read_only),
            "typestr": numpy.dtype(DTYPES[dtype].name).str,
            "shape": as_tuple(&layout.shape),
            "strides": None if layout.contiguous else tuple(
                [layout.strides[d] * itemsize(dtype) for d in range(layout.shape.ndim)]
            ),
        }
        found.append(SimpleNamespace(owner=owner, **{interface: fields}))
    return found


def cuda_device_ids():
    """The indices of the CUDA devices that can be used."""
    return upward.cuda_device_ids()


def current_cuda_device():
    """The index that `device("cuda")` stands for."""
    return (<object>(<Backend*>upward.open_cuda("current_device", None)).device).index
