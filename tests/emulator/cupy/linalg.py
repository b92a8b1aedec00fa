"""NumPy computes these when their turn in the queue comes.

As in CuPy, a failure raises nothing unless `cupyx.errstate` says so, and then every call waits to read the status. What
a failed matrix gets is no sign of failure: cuSOLVER leaves whatever was there.
"""

import threading

import numpy

from . import machine
from .arrays import dense_strides, ndarray

errors = threading.local()


def listed(found):
    return [*found] if isinstance(found, tuple) else [found]


def run(function, operands, options, results, failures=None):
    values = []
    for operand in operands:
        data = bytearray(operand.size * operand.dtype.itemsize)
        operand._device.read(operand.data.ptr, data)
        values.append(numpy.ndarray(operand.shape, operand.dtype, data))
    try:
        with numpy.errstate(all="ignore"):
            found = listed(function(*values, **options))
    except numpy.linalg.LinAlgError as error:
        failures.append(error)
        found = [numpy.ones(result.shape) for result in results]
    for result, value in zip(results, found, strict=True):
        result._device.write(result.data.ptr, bytearray(numpy.asarray(value, result.dtype).T.tobytes()))


def forwarded(function):
    def queue(*operands, **options):
        first = operands[0]
        for operand in operands:
            if operand.strides != dense_strides(operand.shape, operand.dtype.itemsize):
                raise ValueError("only contiguous operands are emulated")
            if operand.shape[:-1] != first.shape[:-1] or operand._device is not machine.current():
                raise ValueError("CuPy does not broadcast operands, and takes them on the current device")
        # Unlike NumPy's, CuPy's general eigenvalues are complex whatever their values.
        dtype = numpy.result_type(first.dtype, "F") if function.__name__ in ("eig", "eigvals") else first.dtype
        samples = [numpy.broadcast_to(numpy.eye(*each.shape[-2:], dtype=dtype), each.shape) for each in operands]
        # In Fortran's order, as many of cuSOLVER's results are.
        results = [ndarray(each.shape[::-1], each.dtype).T for each in listed(function(*samples, **options))]
        machine.current().enqueue(run, function, operands, options, results, failures := [])
        if getattr(errors, "mode", "ignore") == "raise":
            machine.current().wait_for(None)
            if failures:
                raise failures[0]
        return tuple(results) if len(results) > 1 else results[0]

    return queue


cholesky, det, eig, eigh, eigvals, eigvalsh, inv, qr, slogdet, solve, svd = (
    forwarded(getattr(numpy.linalg, name))
    for name in ("cholesky", "det", "eig", "eigh", "eigvals", "eigvalsh", "inv", "qr", "slogdet", "solve", "svd")
)
