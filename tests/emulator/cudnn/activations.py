"""The C functions for activations, after cudnn_ops.h."""

import ctypes
import itertools

import ml_dtypes
import numpy
from cupy import machine, toolchain

from .memory import device_and_stream, fetch, put, require

TYPES = {0: "float32", 1: "float64", 2: "float16", 9: ml_dtypes.bfloat16}
# By mode: the value, and the gradient from the result's, the result and the input.
RULES = {
    0: (lambda x, top: 1 / (1 + numpy.exp(-x)), lambda g, y, x, top: g * y * (1 - y)),
    1: (lambda x, top: numpy.maximum(x, 0), lambda g, y, x, top: numpy.where(x > 0, g, 0)),
    2: (lambda x, top: numpy.tanh(x), lambda g, y, x, top: g * (1 - y * y)),
    3: (lambda x, top: numpy.clip(x, 0, top), lambda g, y, x, top: numpy.where((x > 0) & (x < top), g, 0)),
}

descriptors = {}
_numbers = itertools.count(1 << 42)


def cudnnCreateTensorDescriptor(out):
    ctypes.c_size_t.from_address(out).value = number = next(_numbers)
    descriptors[number] = None


def cudnnCreateActivationDescriptor(out):
    cudnnCreateTensorDescriptor(out)


def cudnnDestroyTensorDescriptor(form):
    del descriptors[form]


def cudnnDestroyActivationDescriptor(rule):
    del descriptors[rule]


def cudnnSetTensor4dDescriptor(form, layout: int, element: int, n: int, c: int, h: int, w: int):
    require(layout == 0 and min(n, c, h, w) > 0, "only NCHW with elements is emulated")
    descriptors[form] = (n, c, h, w), numpy.dtype(TYPES[element])


def cudnnSetActivationDescriptor(rule, mode: int, propagates_nan: int, ceiling: float):
    require(propagates_nan, "a NaN would be lost")
    descriptors[rule] = mode, ceiling


def queue(handle, rule, alpha, beta, form, out, *inputs):
    (device, stream), (mode, ceiling), (shape, dtype) = device_and_stream(handle), descriptors[rule], descriptors[form]
    scalar = ctypes.c_double if dtype == "float64" else ctypes.c_float
    require([scalar.from_address(each).value for each in (alpha, beta)] == [1, 0], "blending is not emulated")
    for address in (out, *inputs):
        device.check_range(address, numpy.prod(shape) * dtype.itemsize)

    def run():
        with numpy.errstate(all="ignore"):
            values = RULES[mode][len(inputs) > 1](*(fetch(device, each, shape, dtype) for each in inputs), ceiling)
            put(device, out, values, dtype)

    machine.counts["cudnn activations"] += 1
    device.enqueue(run, stream=stream)


def cudnnActivationForward(handle, rule, alpha, x_form, x, beta, y_form, y):
    require(descriptors[x_form] == descriptors[y_form], "the tensors differ")
    queue(handle, rule, alpha, beta, y_form, y, x)


def cudnnActivationBackward(handle, rule, alpha, y_form, y, dy_form, dy, x_form, x, beta, dx_form, dx):
    require(len({descriptors[each] for each in (y_form, dy_form, x_form, dx_form)}) == 1, "the tensors differ")
    queue(handle, rule, alpha, beta, dx_form, dx, dy, y, x)


toolchain.preload("libcudnn.so.9", [value for name, value in list(globals().items()) if name[:5] == "cudnn"])
