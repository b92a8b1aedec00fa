"""What the seam asks of CuPy is there in the real one, and the emulator takes the same arguments. No GPU is needed."""

import ast
import ctypes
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
    "cupy.cuda.Stream.use": (1, ()),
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


def test_only_the_seams_import_cupy_and_cudnn():
    files = [path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".pyx")]
    importers = [
        path.name for path in files if re.search(r"^\s*(import|from) (cupy|cudnn)", path.read_text(), re.MULTILINE)
    ]
    assert sorted(importers) == ["cudnn.py", "driver.py", "nccl.py"]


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
    assert "ptr" in cuda.Event.__doc__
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
    assert "cudaErrorNotReady" in str(runtime.CUDARuntimeError(driver.NOT_READY))
    for name, status in resolve("cupy.machine.STATUS", "emulated").items():
        assert str(runtime.CUDARuntimeError(status)).startswith(f"cudaError{name}:")


def test_cupy_reads_cusolvers_status_when_asked(real_cupy):
    import cupyx

    from dyngraph._core.cuda import driver

    with driver.reading_status():
        assert cupyx.geterr()["linalg"] == "raise"
    assert cupyx.geterr()["linalg"] == "ignore"


def test_cublaslt_is_called_as_its_header_declares(real_cupy):
    from cupy.cuda import cublas  # noqa: F401 (it loads the library)

    from dyngraph._core.cuda import cublaslt, driver

    (header,) = [
        path.read_text()
        for root in importlib.import_module("nvidia").__path__
        for path in Path(root).rglob("cublasLt.h")
    ]
    header = re.sub(r"(?s)/\*.*?\*/|//[^\n]*", "", header)
    constants = {
        "MATMUL_DESC_TRANSA": cublaslt.TRANSPOSE_A,
        "MATMUL_DESC_TRANSB": cublaslt.TRANSPOSE_B,
        "MATMUL_DESC_EPILOGUE": cublaslt.EPILOGUE,
        "MATMUL_DESC_BIAS_POINTER": cublaslt.BIAS_POINTER,
        "EPILOGUE_BIAS": cublaslt.BIAS_EPILOGUE,
        "MATMUL_PREF_MAX_WORKSPACE_BYTES": cublaslt.MAX_WORKSPACE,
        "MATMUL_PREF_REDUCTION_SCHEME_MASK": cublaslt.REDUCTION_SCHEMES,
        "REDUCTION_SCHEME_COMPUTE_TYPE": cublaslt.IN_COMPUTE_TYPE,
        **{f"MATMUL_PREF_MIN_ALIGNMENT_{m}_BYTES": n for m, n in zip("ABCD", cublaslt.MIN_ALIGNMENTS, strict=True)},
    }
    assert [name for name, value in constants.items() if f"CUBLASLT_{name} = {value}," not in header] == []
    for name, types in cublaslt.PARAMETERS.items():
        declared = re.search(rf"CUBLASWINAPI\s+cublasLt{name}\(([^)]*)\)", header)[1].split(",")
        is_narrow = r"\s*(int|cudaDataType\w*|cublasComputeType_t|\w+Attributes_t) "
        assert [4 if re.match(is_narrow, each) else 8 for each in declared] == list(map(ctypes.sizeof, types)), name
    # The real library makes and checks descriptors with no GPU.
    for dtype in ("float16", "bfloat16", "float32", "float64"):
        cublaslt.Product(driver.cuda_release(), dtype, True, (3, 4, 5), (True, 5), (False, 5))


@pytest.mark.slow
def test_cudnns_front_end_takes_our_graphs(real_cupy, python):
    """With no GPU it validates a graph, though it cannot plan one. Of the library it needs only the version."""
    if importlib.util.find_spec("cudnn") is None:
        pytest.skip("cuDNN's front end is not installed")
    script = """
        import functools, inspect, re, runpy, sys
        from unittest import mock

        def cudnnGetVersion():
            return 91200

        toolchain = runpy.run_path(sys.argv[1])
        toolchain["preload"]("libcudnn.so.9", [cudnnGetVersion])
        sys.modules["torch"] = None
        import cudnn as frontend
        from dyngraph._core.cuda import cudnn

        def described(graph, tensors, unwanted=cudnn.UNWANTED):
            assert set(unwanted) <= set(frontend.numerical_note.__members__)
            graph.nodes.validate()
            print(len(tensors), end=" ")
            assert all(type(each) is frontend.tensor and each.get_dim() for each in tensors)
            return cudnn.Plan(0, None)

        assert all(hasattr(frontend.pygraph, name) for name in re.findall(r"nodes[.](\\w+)", inspect.getsource(cudnn)))
        frontend.pygraph = functools.partial(frontend.pygraph, sm_version=90)
        with mock.patch.multiple(cudnn, frontend=lambda: frontend, handle=lambda: 1):
            cudnn.Graph.plan = described
            window = (1, 1, 1), (0, 1, 1), (1, 1, 1), False
            y, x, w = (2, 8, 1, 5, 5), (2, 4, 1, 5, 5), (1, 8, 4, 1, 3, 3)
            cudnn.convolution("float32", (y, x, w), *window)
            cudnn.weight_gradient("float16", (w, x, y), *window)
            cudnn.attention("bfloat16", [(2, 64, 32)] * 4, True, 0.5)
            cudnn.attention_gradient("float16", [(2, 64, 32)] * 7, False, 0.5)
    """
    assert python(script, Path(__file__).parents[1] / "emulator/cupy/toolchain.py") == "3 3 4 5 9"
