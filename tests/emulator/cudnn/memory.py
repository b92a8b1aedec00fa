"""Handles, and dense arrays in device memory."""

import math

import numpy
from cupy import machine

handles = {}  # the device and the stream of each


def require(condition, detail):
    if not condition:
        raise RuntimeError(f"CUDNN_STATUS_BAD_PARAM: {detail}")


def device_and_stream(handle):
    require(handles[handle][0] is machine.current(), "the handle was made on another device")
    return handles[handle]


def fetch(device, address, shape, dtype):
    device.read(address, data := bytearray(math.prod(shape) * dtype.itemsize))
    return numpy.ndarray(shape, dtype, data).astype("float64")


def put(device, address, values, dtype):
    device.write(address, values.astype(dtype).tobytes())
