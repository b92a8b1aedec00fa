"""The C functions of cuBLASLt that a product with a bias needs, after cublasLt.h. CuPy has no binding of them."""

import ctypes
import itertools
import types

from .. import machine, toolchain
from . import cublas
from .cublas import Matrices, require

NOT_SUPPORTED = 15
WORKSPACE = 256
# The name, size and default of each attribute.
OPERATION = {3: ("transa", 4, 0), 4: ("transb", 4, 0), 7: ("epilogue", 4, 1), 8: ("bias", 8, 0)}
PREFERENCE = {
    1: ("workspace", 8, 0),
    3: ("reductions", 4, 7),
    **{5 + i: (name, 4, 256) for i, name in enumerate("abcd")},
}

objects = {}
_numbers = itertools.count(1 << 40)


def create(out, attributes, **fields):
    ctypes.c_size_t.from_address(out).value = number = next(_numbers)
    defaults = {name: default for name, _, default in attributes.values()}
    objects[number] = types.SimpleNamespace(**defaults, **fields)


def set_attribute(number, attribute, value, size):
    name, expected, _ = attribute
    require(size == expected, f"{name} has {expected} bytes")
    setattr(objects[number], name, int.from_bytes(ctypes.string_at(value, size), "little"))


def cublasLtMatmulDescCreate(out, compute: int, scale: int):
    require(scale == (compute == cublas.CUBLAS_COMPUTE_64F), "the scale's type does not go with the compute type")
    create(out, OPERATION, compute=compute)


def cublasLtMatrixLayoutCreate(out, element: int, rows, columns, leading):
    create(out, {}, element=element, rows=rows, columns=columns, leading=leading)


def cublasLtMatmulPreferenceCreate(out):
    create(out, PREFERENCE)


def cublasLtMatmulDescSetAttribute(operation, attribute: int, value, size):
    set_attribute(operation, OPERATION[attribute], value, size)


def cublasLtMatmulPreferenceSetAttribute(preference, attribute: int, value, size):
    set_attribute(preference, PREFERENCE[attribute], value, size)


def cublasLtMatmulDescDestroy(operation):
    del objects[operation]


def cublasLtMatrixLayoutDestroy(layout):
    del objects[layout]


def cublasLtMatmulPreferenceDestroy(preference):
    del objects[preference]


def cublasLtMatmulAlgoGetHeuristic(handle, operation, a, b, c, d, preference, wanted: int, results, found):
    """It has nothing for one row, so that tests see a refusal. The algorithm notes the alignment that it relies on."""
    preference = objects[preference]
    require(preference.reductions & ~2 == 0, "partial sums may be rounded, or added in any order")
    ctypes.c_int.from_address(found).value = supported = objects[d].rows > 1
    words = (ctypes.c_uint64 * 12).from_address(results)
    bias = objects[operation].bias
    words[:5] = preference.a, preference.b, preference.c, preference.d, min(bias & -bias or 256, 16)
    words[8], words[9] = min(preference.workspace, WORKSPACE), 0
    return 0 if supported else NOT_SUPPORTED


def cublasLtMatmul(handle, operation, alpha, A, a, B, b, beta, C, c, D, d, algorithm, workspace, size, stream):
    device, operation = cublas.device_for(handle, stream), objects[operation]
    words = (ctypes.c_uint64 * 8).from_address(algorithm)
    require(not any(at % unit for at, unit in zip((A, B, C, D, operation.bias), words, strict=False)), "misaligned")
    require(size >= WORKSPACE and device.holds(workspace, size), "the workspace is too small")
    require((C, c, operation.epilogue) == (D, d, 4), "only a product in place, with a bias, is emulated")
    dtype, compute_types = cublas.TYPES[objects[d].element]
    require(operation.compute in compute_types and dtype.kind != "c", "the types do not go together")

    def matrix(name, address, layout, transposed):
        layout = objects[layout]
        require(layout.element == objects[d].element, "the types differ")
        shape = (layout.columns, layout.rows) if transposed else (layout.rows, layout.columns)
        return Matrices(name, device, address, dtype, (1, *shape), transposed, layout.leading, 1)

    left, right, out = matrix("A", A, a, operation.transa), matrix("B", B, b, operation.transb), matrix("D", D, d, 0)
    (_, m, k), (_, depth, n) = left.shape, right.shape
    require((k, out.shape) == (depth, (1, m, n)), "the shapes do not go together")
    bias = Matrices("bias", device, operation.bias, dtype, (1, m, 1), 0, m, 1)
    machine.counts["products with a bias"] += 1
    cublas.queue_product(alpha, left, right, beta, out, operation.compute, bias, stream)


toolchain.preload("libcublasLt.so.13", [value for name, value in list(globals().items()) if name[:8] == "cublasLt"])
