"""Loads the loops of simd/matrix/ for the chosen instruction set."""

from cpython.pycapsule cimport PyCapsule_GetPointer

import importlib

from .loops import CHOSEN_ISA

cdef str name = f"{CHOSEN_ISA}_matrix"
cdef object capsule = importlib.import_module(f"dyngraph._core.cpu.simd.{name}").install
(<InstallMatrixLoops>PyCapsule_GetPointer(capsule, "install"))(MATRIX_LOOPS)
