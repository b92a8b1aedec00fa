"""The seam: the only file of the core that imports CuPy. All work goes to each device's default stream."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import cupy
from cupy.cuda import driver, runtime

from ..tables.dtypes import ELEMENTS

STREAM = 0
NO_DRIVER, NO_DEVICE = 35, 100
FULL_PRECISION_SUMS = 16  # CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION
CUBLAS_TYPES = {each.name: each.cublas for each in ELEMENTS if each.cublas is not None}
COMPUTE_FLOAT32, COMPUTE_FLOAT64, COMPUTE_TF32 = 68, 70, 77
DEFAULT_ALGORITHM = -1

# These are on the hot path, so they are CuPy's own callables.
launch_kernel = driver.launchKernel
get_device = runtime.getDevice
set_device = runtime.setDevice

PoolExhausted = cupy.cuda.memory.OutOfMemoryError
Event = cupy.cuda.Event
elapsed_milliseconds = cupy.cuda.get_elapsed_time

# With this variable set, CuPy takes its null stream for each thread's own, so the shared one has to go by its name.
_stream = (
    cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, runtime.streamLegacy)))
    if int(os.environ.get("CUPY_CUDA_PER_THREAD_DEFAULT_STREAM", "0"))
    else cupy.cuda.Stream.null
)
# A cuBLAS handle belongs to one device, and should serve one thread.
_handles: dict[tuple[int, int], int] = {}
_loading = threading.Lock()


def count_devices() -> tuple[int, str]:
    """How many devices there are and, if none, why."""
    try:
        count = int(runtime.getDeviceCount())
    except runtime.CUDARuntimeError as error:
        if error.status == NO_DRIVER:
            return 0, "the NVIDIA driver is missing or too old for this CuPy; install or update the driver"
        if error.status != NO_DEVICE:
            return 0, f"the NVIDIA driver does not start ({error}); check it with nvidia-smi"
        count = 0
    return count, "" if count else "the driver sees no CUDA device; check nvidia-smi and CUDA_VISIBLE_DEVICES"


@contextlib.contextmanager
def on_device(index: int) -> Iterator[None]:
    """Make a device and its default stream current for the calls below, all of which act on the current ones.

    To make a device current starts a context on it, and so does going back to the previous one. A thread that works
    for one device should therefore begin with `set_device`.
    """
    previous = get_device()
    # Even if it is current already: this is what gives a new thread its context.
    set_device(index)
    # CuPy's current stream gets the cuBLAS calls, and reuses the pool's blocks with no regard for other streams.
    # `with Stream.null` would forget a stream that was chosen by `use`.
    stream = cupy.cuda.get_current_stream()
    if stream is not _stream:
        _stream.use()
    try:
        yield
    finally:
        if stream is not _stream:
            stream.use()
        if previous != index:
            set_device(previous)


def properties(index: int) -> dict[str, Any]:
    found = runtime.getDeviceProperties(index)
    return {
        "name": found["name"].decode(),
        "major": found["major"],
        "minor": found["minor"],
        "total_memory": found["totalGlobalMem"],
        "multi_processor_count": found["multiProcessorCount"],
    }


def free_and_total_memory() -> tuple[int, int]:
    free, total = runtime.memGetInfo()
    return free, total


def pool() -> Any:
    """CuPy's pool. A block from `malloc` has its address in `ptr`, and goes back when it is dropped."""
    return cupy.get_default_memory_pool()


def _with_room(call: Callable[[], int]) -> int:
    """Make a call that takes device memory from outside the pool, whose cache may hold all there is."""
    try:
        return int(call())
    except RuntimeError:
        pool().free_all_blocks()
    return int(call())


def allocate_for_good(size: int) -> int:
    """Cleared memory from outside the pool, where it would keep a larger block from ever going back."""
    address = _with_room(lambda: runtime.malloc(size))
    clear(address, size)
    return address


def allocate_pinned(size: int) -> Any:
    return cupy.cuda.alloc_pinned_memory(size)


def is_pinned(address: int) -> bool:
    """Whether host memory is page-locked, by whichever library."""
    return bool(runtime.pointerGetAttributes(address).type == runtime.memoryTypeHost)


def copy(to: int, source: int, size: int) -> None:
    """Queue a copy within the device, or between it and the host."""
    runtime.memcpyAsync(to, source, size, runtime.memcpyDefault, STREAM)


def copy_between(to: int, to_device: int, source: int, source_device: int, size: int) -> None:
    """Queue a copy, in order with the work of both devices."""
    runtime.memcpyPeer(to, to_device, source, source_device, size)


def clear(address: int, size: int) -> None:
    runtime.memsetAsync(address, 0, size, STREAM)


def synchronize() -> None:
    runtime.streamSynchronize(STREAM)


def order_before(stream: int) -> None:
    """Make another library's stream wait for the work queued so far."""
    event = Event(disable_timing=True)
    record(event)
    runtime.streamWaitEvent(stream, event.ptr)


def record(event: Any) -> None:
    event.record(cupy.cuda.Stream.null)


def compiler_version() -> tuple[int, ...]:
    """The first call loads NVRTC, and then its builtins. A thread that compiled between the two would fail."""
    from cupy.cuda import nvrtc

    with _loading:
        return tuple(nvrtc.getVersion())


def compiler_architectures() -> list[int]:
    """The compute capabilities that NVRTC knows, such as 80 for 8.0."""
    from cupy.cuda import nvrtc

    return list(nvrtc.getSupportedArchs())


def compile_source(source: str, name: str, headers: Mapping[str, str], options: Sequence[str]) -> bytes:
    """A cubin. `cupy.RawModule` would force flush-to-zero, which changes results."""
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram(
        source, name, [text.encode() for text in headers.values()], [*map(str.encode, headers)]
    )
    try:
        nvrtc.compileProgram(program, list(options))
        return bytes(nvrtc.getCUBIN(program))
    except nvrtc.NVRTCError as error:
        raise RuntimeError(f"NVRTC cannot compile {name}: {error}\n{nvrtc.getProgramLog(program)}") from None
    finally:
        nvrtc.destroyProgram(program)


def load_module(cubin: bytes) -> int:
    return _with_room(lambda: driver.moduleLoadData(cubin))


def find_kernel(module: int, name: str) -> int:
    return _with_room(lambda: driver.moduleGetFunction(module, name))


# Address, whether it is transposed, leading dimension, and step within the batch.
Matrix = tuple[int, bool, int, int]


def gemm(
    dtype: str, tf32: bool, sizes: tuple[int, ...], alpha: int, a: Matrix, b: Matrix, beta: int, c: Matrix
) -> None:
    """c = alpha a b + beta c in column-major order, for sizes (m, n, k, batch). alpha and beta are host addresses."""
    from cupy.cuda import cublas

    key = (threading.get_ident(), get_device())
    if key not in _handles:
        _handles[key] = _with_room(cublas.create)
        cublas.setMathMode(_handles[key], FULL_PRECISION_SUMS)
    m, n, k, batch = sizes
    element = CUBLAS_TYPES[dtype]
    compute = COMPUTE_TF32 if tf32 and dtype in ("float32", "complex64") else COMPUTE_FLOAT32
    compute = COMPUTE_FLOAT64 if dtype in ("float64", "complex128") else compute
    if batch == 1:
        cublas.gemmEx(
            _handles[key], int(a[1]), int(b[1]), m, n, k,
            alpha, a[0], element, a[2], b[0], element, b[2], beta, c[0], element, c[2], compute, DEFAULT_ALGORITHM,
        )  # fmt: skip
        return
    cublas.gemmStridedBatchedEx(
        _handles[key], int(a[1]), int(b[1]), m, n, k,
        alpha, a[0], element, a[2], a[3], b[0], element, b[2], b[3],
        beta, c[0], element, c[2], c[3], batch, compute, DEFAULT_ALGORITHM,
    )  # fmt: skip
