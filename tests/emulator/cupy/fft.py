"""NumPy computes these when their turn in the queue comes."""

import numpy

from . import machine
from .arrays import dense_strides, ndarray
from .linalg import run


def strict_irfft(a, n, axis, norm):
    """cuFFT's result is undefined unless the bins that are their own mirror images are real."""
    own_images = numpy.take(a, [0] if n % 2 else [0, n // 2], axis)
    return numpy.fft.irfft(a, n, axis, norm) * (numpy.nan if own_images.imag.any() else 1)


def forwarded(function):
    def queue(a, n, axis, norm):
        if a.strides != dense_strides(a.shape, a.dtype.itemsize) or a._device is not machine.current() or not a.size:
            raise ValueError("only contiguous operands with elements, on the current device, are emulated")
        sample = function(numpy.zeros(a.shape, a.dtype), n, axis, norm)
        # CuPy swaps the axis to the end and back, so its results need not be contiguous.
        result = ndarray(sample.shape[::-1], sample.dtype).T
        machine.current().enqueue(run, function, [a], {"n": n, "axis": axis, "norm": norm}, [result])
        return result

    return queue


fft, ifft, rfft, irfft = map(forwarded, (numpy.fft.fft, numpy.fft.ifft, numpy.fft.rfft, strict_irfft))
