"""What the seam asks of CuPy is there in the real one, and the emulator takes the same arguments. No GPU is needed."""

import ast
import functools
import importlib
import importlib.util
import inspect
import os
import re
import sys
from pathlib import Path
from unittest import mock

import pytest

import dyngraph as dg

PACKAGE = Path(dg.__file__).parent
SEAM = ast.parse((PACKAGE / "_core" / "cuda" / "driver.py").read_text())
ROOTS = {"cupy": "cupy", **{name: f"cupy.cuda.{name}" for name in ("cublas", "driver", "nvrtc", "runtime")}}
TYPE_NAMES = {
    "float16": "R_16F",
    "bfloat16": "R_16BF",
    "float32": "R_32F",
    "float64": "R_64F",
    "complex64": "C_32F",
    "complex128": "C_64F",
}

# Calls that reach CuPy through an alias or an object, each with its positional arguments and keywords.
INDIRECT = {
    "cupy.cuda.driver.launchKernel": (11, ()),
    "cupy.cuda.runtime.getDevice": (0, ()),
    "cupy.cuda.runtime.setDevice": (1, ()),
    "cupy.cuda.get_elapsed_time": (2, ()),
    "cupy.cuda.Event": (0, ("block", "disable_timing")),
    "cupy.cuda.Event.record": (2, ()),
    "cupy.cuda.Event.synchronize": (1, ()),
    "cupy.cuda.memory.MemoryPool.malloc": (2, ()),
    "cupy.cuda.memory.MemoryPool.free_all_blocks": (1, ()),
    "cupy.cuda.memory.MemoryPool.total_bytes": (1, ()),
    "cupy.cuda.memory.MemoryPool.get_limit": (1, ()),
    "cupy.cuda.memory.MemoryPool.set_limit": (1, ("size",)),
}


def dotted(node):
    if isinstance(node, ast.Attribute):
        return (base := dotted(node.value)) and f"{base}.{node.attr}"
    return ROOTS.get(node.id) if isinstance(node, ast.Name) else None


NAMES = sorted({dotted(node) for node in ast.walk(SEAM)} - {None})
CALLS = [
    (dotted(node.func), len(node.args), tuple(keyword.arg for keyword in node.keywords))
    for node in ast.walk(SEAM)
    if isinstance(node, ast.Call) and dotted(node.func)
] + [(name, *arguments) for name, arguments in INDIRECT.items()]


@functools.cache
def load_emulator():
    """Under another name, so that it can stand beside the real CuPy."""
    spec = importlib.util.spec_from_file_location("emulated", Path(__file__).parents[1] / "emulator/cupy/__init__.py")
    sys.modules["emulated"] = importlib.util.module_from_spec(spec)
    with mock.patch.dict(os.environ):
        spec.loader.exec_module(sys.modules["emulated"])


def resolve(name, package="cupy"):
    load_emulator()
    exec(f"from {package}.cuda import cublas, nvrtc", {})
    return functools.reduce(getattr, name.split(".")[1:], importlib.import_module(package))


def signature(function):
    """CuPy's compiled functions have theirs in the first line of the docstring, with C types."""
    try:
        return inspect.signature(function)
    except ValueError:
        listed = re.match(r"[\w.]+\((.*)\)", function.__doc__)[1]
    parameters = []
    for text in filter(None, listed.split(", ")):
        declaration, optional, _ = text.partition("=")
        default = None if optional else inspect.Parameter.empty
        parameters.append(
            inspect.Parameter(declaration.split()[-1], inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default)
        )
    return inspect.Signature(parameters)


def outline(function):
    return [(name, each.default is each.empty) for name, each in signature(function).parameters.items()]


def test_only_the_seam_imports_cupy():
    files = [path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".pyx")]
    importers = [path.name for path in files if re.search(r"^\s*(import|from) cupy", path.read_text(), re.MULTILINE)]
    assert sorted(importers) == ["driver.py", "nccl.py"]


def test_the_scan_finds_the_calls():
    assert ("cupy.cuda.cublas.gemmStridedBatchedEx", 23, ()) in CALLS
    assert {"cupy.cuda.Stream.null", "cupy.cuda.runtime.memcpyDefault"} <= set(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_each_name_exists_in_both(real_cupy, name):
    real, emulated = resolve(name), resolve(name, "emulated")
    assert real == emulated if isinstance(real, int) else callable(real) == callable(emulated)


@pytest.mark.parametrize(("name", "positional", "keywords"), CALLS)
def test_each_call_fits_both(real_cupy, name, positional, keywords):
    signature(resolve(name)).bind(*range(positional), **dict.fromkeys(keywords))
    assert outline(resolve(name, "emulated")) == outline(resolve(name))


def test_the_objects_have_what_is_read_from_them(real_cupy):
    cuda = real_cupy.cuda
    assert isinstance(real_cupy.get_default_memory_pool(), cuda.memory.MemoryPool)
    assert hasattr(cuda.MemoryPointer, "ptr") and hasattr(cuda.PinnedMemoryPointer, "ptr")
    assert isinstance(cuda.Event.done, property) and "ptr" in cuda.Event.__doc__
    assert cuda.Stream.null.ptr == 0 and hasattr(cuda.Stream.null, "use")
    assert issubclass(cuda.memory.OutOfMemoryError, MemoryError)


def test_the_constants_are_those_of_cuda(real_cupy):
    from cupy.cuda import cublas, runtime

    from dyngraph._core.cuda import driver

    types = {name: getattr(runtime, f"CUDA_{code}") for name, code in TYPE_NAMES.items()}
    assert types == driver.CUBLAS_TYPES
    assert driver.COMPUTE_FLOAT32 == cublas.CUBLAS_COMPUTE_32F
    assert driver.COMPUTE_FLOAT64 == cublas.CUBLAS_COMPUTE_64F
    assert driver.COMPUTE_TF32 == cublas.CUBLAS_COMPUTE_32F_FAST_TF32
    assert driver.DEFAULT_ALGORITHM == cublas.CUBLAS_GEMM_DEFAULT
    assert (int(False), int(True)) == (cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_T)
    assert "cudaErrorInsufficientDriver" in str(runtime.CUDARuntimeError(driver.NO_DRIVER))
    assert "cudaErrorNoDevice" in str(runtime.CUDARuntimeError(driver.NO_DEVICE))
    for name, status in resolve("cupy.machine.STATUS", "emulated").items():
        assert str(runtime.CUDARuntimeError(status)).startswith(f"cudaError{name}:")
