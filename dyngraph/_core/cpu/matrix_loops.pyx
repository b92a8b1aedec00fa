"""Loads the loops of simd/matrix/ for the chosen instruction set."""

from cpython.pycapsule cimport PyCapsule_GetPointer

import importlib

from .loops import CHOSEN_ISA

cdef object capsule = importlib.import_module(f"dyngraph._core.cpu.simd.{CHOSEN_ISA}_matrix").install
(<InstallMatrixLoops>PyCapsule_GetPointer(capsule, "install"))(MATRIX_LOOPS)
