"""A matrix product that adds its bias in the same kernel. That takes cuBLASLt, of which CuPy has no binding."""

import ctypes
import functools
import threading
import weakref
from ctypes import byref, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

from . import driver

# From cublasLt.h.
TRANSPOSE_A, TRANSPOSE_B, EPILOGUE, BIAS_POINTER = 3, 4, 7, 8
BIAS_EPILOGUE = 4
MAX_WORKSPACE, REDUCTION_SCHEMES, MIN_ALIGNMENTS = 1, 3, (5, 6, 7, 8)
IN_COMPUTE_TYPE = 2

ALIGNMENT = 16  # of every address
WORKSPACE_BYTES = 32 << 20

# Each returns a status.
PARAMETERS: dict[str, list[Any]] = {
    "MatmulDescCreate": [c_void_p, c_int, c_int],
    "MatmulDescSetAttribute": [c_void_p, c_int, c_void_p, c_size_t],
    "MatmulDescDestroy": [c_void_p],
    "MatrixLayoutCreate": [c_void_p, c_int, c_uint64, c_uint64, c_int64],
    "MatrixLayoutDestroy": [c_void_p],
    "MatmulPreferenceCreate": [c_void_p],
    "MatmulPreferenceSetAttribute": [c_void_p, c_int, c_void_p, c_size_t],
    "MatmulPreferenceDestroy": [c_void_p],
    "MatmulAlgoGetHeuristic": [*[c_void_p] * 7, c_int, c_void_p, c_void_p],
    "Matmul": [*[c_void_p] * 14, c_size_t, c_void_p],
}


class Heuristic(ctypes.Structure):
    _fields_ = (("algorithm", c_uint64 * 8), ("workspace", c_size_t), ("state", c_int), ("rest", c_int * 5))


@functools.cache
def functions(release: int) -> dict[str, Any]:
    """Empty if the library goes by another name here. cuBLAS has brought it into the process."""
    try:
        library = ctypes.CDLL(f"libcublasLt.so.{release}")
    except OSError:
        return {}
    return {name: ctypes.CFUNCTYPE(c_int, *types)((f"cublasLt{name}", library)) for name, types in PARAMETERS.items()}


class Product:
    """Descriptors for c = a b + bias, in column-major order. A factor is (whether transposed, leading dimension)."""

    def __init__(
        self, release: int, dtype: str, tf32: bool, sizes: tuple[int, ...], a: tuple[bool, int], b: tuple[bool, int]
    ) -> None:
        self._functions, self.choice = functions(release), Heuristic()
        m, n, k = sizes
        scale = driver.CUBLAS_TYPES["float64" if dtype == "float64" else "float32"]
        self._operation = self._create("MatmulDesc", driver.compute_type(dtype, tf32), scale)
        for attribute, value in ((TRANSPOSE_A, a[0]), (TRANSPOSE_B, b[0]), (EPILOGUE, BIAS_EPILOGUE)):
            self._set("MatmulDesc", self._operation, attribute, c_uint32(value))
        # The choice of an algorithm goes by this address's alignment.
        self._set("MatmulDesc", self._operation, BIAS_POINTER, c_void_p(ALIGNMENT))
        stored = ((k, m) if a[0] else (m, k), a[1]), ((n, k) if b[0] else (k, n), b[1]), ((m, n), m)
        element = driver.CUBLAS_TYPES[dtype]
        self._layouts = [self._create("MatrixLayout", element, *shape, leading) for shape, leading in stored]
        self._preference = self._create("MatmulPreference")
        self._set("MatmulPreference", self._preference, MAX_WORKSPACE, c_uint64(WORKSPACE_BYTES))
        for attribute, value in ((REDUCTION_SCHEMES, IN_COMPUTE_TYPE), *((each, ALIGNMENT) for each in MIN_ALIGNMENTS)):
            self._set("MatmulPreference", self._preference, attribute, c_uint32(value))

    def _call(self, name: str, *arguments: Any) -> None:
        if status := self._functions[name](*arguments):
            raise RuntimeError(f"linear: cublasLt{name} failed with the status {status}")

    def _create(self, kind: str, *arguments: int) -> c_void_p:
        self._call(f"{kind}Create", byref(made := c_void_p()), *arguments)
        weakref.finalize(self, self._functions[f"{kind}Destroy"], made).atexit = False
        return made

    def _set(self, kind: str, descriptor: c_void_p, attribute: int, value: Any) -> None:
        self._call(f"{kind}SetAttribute", descriptor, attribute, byref(value), ctypes.sizeof(value))

    def choose_algorithm(self, handle: int) -> bool:
        """Whether there is one. A cuBLAS handle serves cuBLASLt too."""
        a, b, c = self._layouts
        status = self._functions["MatmulAlgoGetHeuristic"](
            handle, self._operation, a, b, c, c, self._preference, 1, byref(self.choice), byref(found := c_int())
        )
        return status == 0 and found.value > 0 and self.choice.state == 0

    def run(self, one: int, a: int, b: int, zero: int, c: int, bias: int, workspace: int) -> None:
        """All arguments are addresses, `one` and `zero` on the host."""
        self._set("MatmulDesc", self._operation, BIAS_POINTER, c_void_p(bias))
        left, right, result = self._layouts
        self._call(
            "Matmul", driver.cublas_handle(), self._operation, one, a, left, b, right, zero, c, result, c, result,
            byref(self.choice), workspace, self.choice.workspace, driver.stream_address(),
        )  # fmt: skip


@functools.lru_cache(1024)
def _planned(thread: int, device: int, *description: Any) -> Product | None:
    handle, release = driver.cublas_handle(), driver.cuda_release()
    product = Product(release, *description) if functions(release) else None
    return product if product and product.choose_algorithm(handle) else None


def plan(dtype: str, tf32: bool, sizes: tuple[int, ...], a: driver.Matrix, b: driver.Matrix) -> Product | None:
    """For the current device and this thread, since a run writes to a descriptor. None if cuBLASLt has no way."""
    return _planned(threading.get_ident(), driver.get_device(), dtype, tf32, sizes, a[1:3], b[1:3])
