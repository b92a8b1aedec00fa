"""Chooses the instruction set. This module is built without any set's flags."""

from cpython.pycapsule cimport PyCapsule_GetPointer

from ..dtypes cimport DTYPE_COUNT, compute_dtype
from ..layout cimport ceil_div

import importlib
import os

from ..tables.fingerprint import fingerprint

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define DG_HAS_AVX2 \\
        (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi"))
    #define DG_HAS_AVX512 (DG_HAS_AVX2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") \\
        && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
    #else
    #define DG_HAS_AVX2 0
    #define DG_HAS_AVX512 0
    #endif
    """
    const bint DG_HAS_AVX2
    const bint DG_HAS_AVX512

cdef enum:
    MAX_TILE_VECTORS = 4

cdef Loops tables[DTYPE_COUNT]
cdef Loops narrowed[DTYPE_COUNT][MAX_TILE_VECTORS]  # with panels of one vector, of two, and so on

AVAILABLE_ISAS = ("portable",) + (("avx2",) if DG_HAS_AVX2 else ())
AVAILABLE_ISAS += (("avx512",) if DG_HAS_AVX512 else ())
CHOSEN_ISA = os.environ.get("DYNGRAPH_ISA") or AVAILABLE_ISAS[-1]
if CHOSEN_ISA not in AVAILABLE_ISAS:
    raise ImportError(f"DYNGRAPH_ISA is {CHOSEN_ISA!r}, but this CPU offers {', '.join(AVAILABLE_ISAS)}")


cdef object install(str name):
    module = importlib.import_module(f"dyngraph._core.cpu.simd.{name}")
    capsule = module.install
    (<InstallLoops>PyCapsule_GetPointer(capsule, "install"))(tables)
    return module


cdef Loops* fitted_loops(int dtype, int64_t columns, int64_t most_bytes) noexcept:
    """The loops with panels that share so many columns evenly. Each call of their tile must keep to one panel."""
    cdef const Loops* loops = LOOPS[dtype]
    cdef int64_t panels = ceil_div(max(columns, 1), min(loops.tile_columns, most_bytes // loops.itemsize))
    return &narrowed[dtype][ceil_div(max(columns, 1), panels * loops.vector_lanes) - 1]


install(CHOSEN_ISA)
if install(f"{CHOSEN_ISA}_maps").fingerprint != fingerprint():
    raise ImportError("dyngraph's tables have changed since its kernels were compiled; build it again")
for dtype in range(<int>DTYPE_COUNT):
    LOOPS[dtype] = &tables[compute_dtype(dtype)]
    OWN_LOOPS[dtype] = &tables[dtype]
    for index in range(MAX_TILE_VECTORS):
        narrowed[dtype][index] = LOOPS[dtype][0]
        narrowed[dtype][index].tile_columns = (index + 1) * LOOPS[dtype].vector_lanes
