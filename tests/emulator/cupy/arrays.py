"""Just enough of CuPy's arrays to exchange memory with them and to launch a kernel on them."""

import ctypes
import math

import numpy

from . import dlpack, machine
from .cuda import Event, driver, memory, nvrtc, runtime


def dense_strides(shape, itemsize):
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Borrowed:
    """Memory that lives as long as its owner."""

    def __init__(self, ptr, owner):
        self.ptr = ptr
        self.owner = owner


class ndarray:
    def __init__(self, shape, dtype=float, memptr=None, strides=None):
        self.shape = tuple(numpy.atleast_1d(shape).tolist())
        self.dtype = numpy.dtype(dtype)
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.strides = tuple(strides or dense_strides(self.shape, self.dtype.itemsize))
        self.data = memptr or memory.default_pool.malloc(self.size * self.dtype.itemsize)
        self._device = machine.owner(self.data.ptr) or machine.current()

    def get(self):
        if self.size == 0:
            return numpy.empty(self.shape, self.dtype)
        reaches = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        low = sum(reach for reach in reaches if reach < 0)
        raw = numpy.empty(sum(map(abs, reaches)) + self.dtype.itemsize, numpy.uint8)
        runtime.download(self._device, raw.ctypes.data, self.data.ptr + low, raw.size)
        return numpy.ndarray(self.shape, self.dtype, raw, -low, self.strides).copy()

    def set(self, arr):
        if self.strides != dense_strides(self.shape, self.dtype.itemsize):
            raise RuntimeError("only a contiguous array can be set")
        if (arr.shape, arr.dtype) != (self.shape, self.dtype):
            raise ValueError(f"cannot set {self.dtype}{self.shape} to {arr.dtype}{arr.shape}")
        if self.size:
            machine.counts["uploads"] += 1
            self._device.enqueue(self._device.write, self.data.ptr, arr.tobytes())

    def tolist(self):
        return self.get().tolist()

    @property
    def T(self):
        return ndarray(self.shape[::-1], self.dtype, self.data, self.strides[::-1])

    @property
    def __cuda_array_interface__(self):
        layout = {"shape": self.shape, "strides": self.strides, "typestr": self.dtype.str}
        return {"version": 3, "data": (self.data.ptr, False), "stream": 1, **layout}

    def __dlpack_device__(self):
        return dlpack.CUDA, self._device.index

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if stream == 0 or copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("stream 0 is ambiguous, and copies are not emulated")
        if stream not in (None, -1):
            event = Event(disable_timing=True)
            event.record()
            runtime.streamWaitEvent(stream, event.ptr)
        return dlpack.export(self)


def empty(shape, dtype=float):
    return ndarray(shape, dtype)


def empty_like(prototype):
    return ndarray(prototype.shape, prototype.dtype)


def asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    if order or copy is not None:
        raise ValueError("orders and copies are not emulated")
    if hasattr(a, "__cuda_array_interface__"):
        found = a.__cuda_array_interface__
        if found.get("stream") == 0 or (dtype is not None and numpy.dtype(dtype) != found["typestr"]):
            raise ValueError("stream 0 is ambiguous, and casts are not emulated")
        if found.get("stream") is not None:
            runtime.streamSynchronize(found["stream"])
        return ndarray(found["shape"], found["typestr"], Borrowed(found["data"][0], a), found.get("strides"))
    values = numpy.asarray(a, dtype)
    result = ndarray(values.shape, values.dtype)
    result.set(values)
    return result


def asnumpy(a):
    return a.get()


def from_dlpack(array):
    if array.__dlpack_device__()[0] != dlpack.CUDA:
        raise TypeError("the array is not on a CUDA device")
    loan = dlpack.Loan(array.__dlpack__(stream=machine.thread.stream_of(machine.current()) or 1, max_version=(1, 0)))
    return ndarray(loan.shape, loan.dtype, Borrowed(loan.address, loan), loan.strides)


def as_parameter(argument):
    if isinstance(argument, ndarray):
        return numpy.array(argument.data.ptr, numpy.uint64)
    if isinstance(argument, int | float | numpy.generic):
        return numpy.array(argument)
    raise TypeError(f"Unsupported type {type(argument)}")


class RawKernel:
    def __init__(self, code, name, options=()):
        self.code, self.name, self.options = code, name, options
        self._image = None
        self._functions = {}

    def _function(self):
        if self._image is None:
            program = nvrtc.createProgram(self.code, self.name, [], [])
            try:
                nvrtc.compileProgram(program, self.options)
                self._image = nvrtc.getCUBIN(program)
            except nvrtc.NVRTCError as error:
                raise RuntimeError(nvrtc.getProgramLog(program)) from error
            finally:
                nvrtc.destroyProgram(program)
        index = runtime.getDevice()
        runtime.setDevice(index)
        if index not in self._functions:
            self._functions[index] = driver.moduleGetFunction(driver.moduleLoadData(self._image), self.name)
        return self._functions[index]

    def __call__(self, grid, block, args, *, shared_mem=0):
        function = self._function()
        values = [as_parameter(argument) for argument in args]
        given, expected = [value.nbytes for value in values], driver.parameter_sizes(function)
        machine.require(given == expected, "InvalidValue", f"{self.name} takes {expected} bytes, got {given}")
        places = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        sizes = (*(*grid, 1, 1)[:3], *(*block, 1, 1)[:3])
        stream = machine.thread.stream_of(machine.current())
        driver.launchKernel(function, *sizes, shared_mem, stream, ctypes.addressof(places), 0)
