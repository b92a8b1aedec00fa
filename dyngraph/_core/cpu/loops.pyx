"""Chooses the instruction set. This module is built without any set's flags."""

from cpython.pycapsule cimport PyCapsule_GetPointer

from ..dtypes cimport FLOAT32, FLOAT64, INT64, compute_dtype

import importlib
import os

from ..fingerprint import fingerprint

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define DG_HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    #define DG_HAS_AVX512 (DG_HAS_AVX2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") \\
        && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
    #else
    #define DG_HAS_AVX2 0
    #define DG_HAS_AVX512 0
    #endif
    """
    const bint DG_HAS_AVX2
    const bint DG_HAS_AVX512

cdef Loops tables[10]

AVAILABLE = ("portable",) + (("avx2",) if DG_HAS_AVX2 else ()) + (("avx512",) if DG_HAS_AVX512 else ())
CHOSEN = os.environ.get("DYNGRAPH_ISA") or AVAILABLE[-1]
if CHOSEN not in AVAILABLE:
    raise ImportError(f"DYNGRAPH_ISA is {CHOSEN!r}, but this CPU offers {', '.join(AVAILABLE)}")


cdef int install(str name) except -1:
    module = importlib.import_module(f"dyngraph._core.cpu.simd.{name}")
    if module.fingerprint != fingerprint():
        raise ImportError("dyngraph's tables have changed since its kernels were compiled; build it again")
    capsule = module.install
    (<InstallLoops>PyCapsule_GetPointer(capsule, "install"))(
        &tables[<int>FLOAT32], &tables[<int>FLOAT64], &tables[<int>INT64]
    )
    return 0


# Only the portable module has every loop.
install("portable")
install(CHOSEN)
for dtype in range(FLOAT64 + 1):
    LOOPS[dtype] = &tables[compute_dtype(dtype)]
