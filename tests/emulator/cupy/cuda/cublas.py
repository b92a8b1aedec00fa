"""Matrix products in column-major order. NumPy computes them when their turn in the device's queue comes.

The rules are those of cuBLAS 13.2's manual.
What is legal but breaks dyngraph's promises, such as rounded partial sums or a handle on two streams, is refused too.
"""

import ctypes
import itertools
import threading
import types

import ml_dtypes
import numpy

from .. import machine, toolchain
from . import runtime, stream

CUBLAS_OP_N, CUBLAS_OP_T = 0, 1
CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_64F, CUBLAS_COMPUTE_32F_FAST_TF32 = 68, 70, 77
CUBLAS_GEMM_DEFAULT = -1
NO_REDUCED_PRECISION_SUMS = 16

# For each cudaDataType, its elements and the compute types that go with it.
TYPES = {
    0: (numpy.dtype("float32"), (CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_TF32)),
    1: (numpy.dtype("float64"), (CUBLAS_COMPUTE_64F,)),
    2: (numpy.dtype("float16"), (CUBLAS_COMPUTE_32F,)),
    4: (numpy.dtype("complex64"), (CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_TF32)),
    5: (numpy.dtype("complex128"), (CUBLAS_COMPUTE_64F,)),
    14: (numpy.dtype(ml_dtypes.bfloat16), (CUBLAS_COMPUTE_32F,)),
}

_numbers = itertools.count(1)
_handles = {}


class CUBLASError(RuntimeError):
    pass


def require(condition, detail):
    if not condition:
        raise CUBLASError(f"CUBLAS_STATUS_INVALID_VALUE: {detail}")


def create():
    from . import cublaslt  # noqa: F401 (cuBLAS links to it)

    handle, owner = next(_numbers), threading.get_ident()
    _handles[handle] = types.SimpleNamespace(device=machine.current(), thread=owner, mode=0, stream=None)
    return handle


def device_for(handle, on):
    state = _handles[handle]
    require(state.device is machine.current(), "the handle was made on another device")
    require(state.thread == threading.get_ident(), "the handle is another thread's")
    require(on != stream.PER_THREAD, "CuPy's current stream is not a shared one")
    on = 0 if on in runtime.DEFAULT_STREAMS else on
    require(state.stream in (None, on), "the handle has served another than the current stream")
    state.stream = on
    return state.device


def setMathMode(handle, mode):
    require(mode & ~NO_REDUCED_PRECISION_SUMS == 0, f"the math mode {mode} is not emulated")
    _handles[handle].mode = mode


class Matrices:
    """A batch in device memory. `shape` is (batch, rows, columns) after the transposition, if there is one."""

    def __init__(self, name, device, address, dtype, shape, operation, leading, stride):
        require(operation in (CUBLAS_OP_N, CUBLAS_OP_T), f"{name} has the operation {operation}")
        stored_rows = shape[2 if operation else 1]
        require(
            max(1, stored_rows) <= leading < 2**31, f"{name} has {stored_rows} rows and leading dimension {leading}"
        )
        require(stride >= 0, f"{name} has the stride {stride}")
        require(address % dtype.itemsize == 0, f"{name} is misaligned")
        steps = (stride, leading, 1) if operation else (stride, 1, leading)
        self.device, self.address, self.dtype, self.shape = device, address, dtype, shape
        self.strides = [step * dtype.itemsize for step in steps]
        last = sum((size - 1) * step for size, step in zip(shape, self.strides, strict=True))
        self.size = last + dtype.itemsize if all(shape) else 0
        require(not self.size or device.holds(address, self.size), f"{name} is not in a block of device {device.index}")

    def overlaps(self, other):
        return max(self.address, other.address) < min(self.address + self.size, other.address + other.size)

    def fetch(self):
        data = bytearray(self.size)
        self.device.read(self.address, data)
        return data, numpy.ndarray(self.shape, self.dtype, data, 0, self.strides)


def to_tf32(values):
    """To the nearest, and ties to even."""
    if values.dtype.kind == "c":
        return to_tf32(numpy.ascontiguousarray(values).view(numpy.float32)).view(values.dtype)
    bits = numpy.ascontiguousarray(values).view(numpy.uint32)
    rounded = (bits + 0xFFF + (bits >> 13 & 1)) & 0xFFFFE000
    return numpy.where(numpy.isfinite(values), rounded.view(numpy.float32), values)


def multiply(alpha, a, b, beta, c, compute, bias=None):
    factors = [matrices.fetch()[1] for matrices in (a, b)]
    if compute == CUBLAS_COMPUTE_32F_FAST_TF32:
        factors = map(to_tf32, factors)
    data, out = c.fetch()
    narrow, wide = ("complex64", "complex128") if out.dtype.kind == "c" else ("float32", "float64")
    with numpy.errstate(all="ignore"):
        # Summing in float64 keeps the result from depending on the order that NumPy's BLAS prefers.
        total = numpy.matmul(*(factor.astype(wide) for factor in factors))
        if alpha != 1:
            total *= alpha
        if beta:
            total += beta * out.astype(wide)
        if bias:
            total += bias.fetch()[1].astype(wide)
        out[...] = total if compute == CUBLAS_COMPUTE_64F else total.astype(narrow)
    c.device.write(c.address, data)


def queue_product(alpha, a, b, beta, c, compute, bias=None, on=None):
    require(not c.overlaps(a) and not c.overlaps(b), "C overlaps a factor")
    require(all(at and machine.owner(at) is None for at in (alpha, beta)), "alpha and beta must be on the host")
    machine.counts.update(["products", f"products in {a.dtype.name}"])
    if c.size and not toolchain.COUNTING:
        scalar = ctypes.c_double if compute == CUBLAS_COMPUTE_64F else ctypes.c_float
        alpha, beta = (
            complex(*(scalar * 2).from_address(at)) if a.dtype.kind == "c" else scalar.from_address(at).value
            for at in (alpha, beta)
        )
        c.device.enqueue(multiply, alpha, a, b, beta, c, compute, bias, stream=on)


def gemmEx(
    handle, transa, transb, m, n, k, alpha, A, Atype, lda, B, Btype, ldb, beta, C, Ctype, ldc, computeType, algo
):
    gemmStridedBatchedEx(
        handle, transa, transb, m, n, k, alpha, A, Atype, lda, 1, B, Btype, ldb, 1,
        beta, C, Ctype, ldc, 1, 1, computeType, algo,
    )  # fmt: skip


def gemmStridedBatchedEx(
    handle, transa, transb, m, n, k, alpha, A, Atype, lda, strideA, B, Btype, ldb, strideB,
    beta, C, Ctype, ldc, strideC, batchCount, computeType, algo,
):  # fmt: skip
    device = device_for(handle, stream.for_libraries())
    require(0 not in (strideA, strideB, strideC), "a batch has a stride of 0")
    require(all(0 <= size < 2**31 for size in (m, n, k, batchCount)), f"the sizes are {m, n, k, batchCount}")
    widens = Atype in (2, 14) and Ctype == 0
    require(Atype == Btype and Atype in TYPES and (Ctype == Atype or widens), f"the types are {Atype, Btype, Ctype}")
    dtype, compute_types = TYPES[Atype]
    require(computeType in compute_types, f"the compute type {computeType} does not go with {dtype}")
    require(dtype.itemsize > 2 or _handles[handle].mode & NO_REDUCED_PRECISION_SUMS, "partial sums may be rounded")
    require(algo == CUBLAS_GEMM_DEFAULT, f"the algorithm is {algo}")
    a = Matrices("A", device, A, dtype, (batchCount, m, k), transa, lda, strideA)
    b = Matrices("B", device, B, dtype, (batchCount, k, n), transb, ldb, strideB)
    c = Matrices("C", device, C, TYPES[Ctype][0], (batchCount, m, n), CUBLAS_OP_N, ldc, strideC)
    require(batchCount < 2 or strideC >= (n - 1) * ldc + m, "the matrices of C overlap one another")
    queue_product(alpha, a, b, beta, c, computeType)
