"""The seam: the only file of the core that imports CuPy. Work goes to the thread's current stream."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import cupy
from cupy.cuda import driver, runtime

from ..tables.dtypes import ELEMENTS
from .current import current

NO_DRIVER, NO_DEVICE, NOT_READY = 35, 100, 600
SMALL_BLOCK = 1 << 20
FULL_PRECISION_SUMS = 16  # CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION
CUBLAS_TYPES = {each.name: each.cublas for each in ELEMENTS if each.cublas is not None}
COMPUTE_FLOAT32, COMPUTE_FLOAT64, COMPUTE_TF32 = 68, 70, 77
DEFAULT_ALGORITHM = -1

# These are on the hot path, so they are CuPy's own callables.
launch_kernel = driver.launchKernel
get_device = runtime.getDevice
set_device = runtime.setDevice

Event = cupy.cuda.Event
elapsed_milliseconds = cupy.cuda.get_elapsed_time

# With this variable set, CuPy takes its null stream for each thread's own, so the shared one has to go by its name.
DEFAULT_STREAM = (
    cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, runtime.streamLegacy)))
    if int(os.environ.get("CUPY_CUDA_PER_THREAD_DEFAULT_STREAM", "0"))
    else cupy.cuda.Stream.null
)
# A cuBLAS handle belongs to one device and should serve one thread. Its results repeat only if it keeps to one stream.
_handles: dict[tuple[int, int, int], int] = {}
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
    """Make a device, and this thread's stream on it, current for the calls below, which act on the current ones.

    To make a device current starts a context on it, and so does going back to the previous one. A thread that works
    for one device should therefore begin with `set_device`.
    """
    previous = get_device()
    # Even if it is current already: this is what gives a new thread its context.
    set_device(index)
    # CuPy's current stream gets the cuBLAS calls, and reuses the pool's blocks with no regard for other streams.
    # `with Stream.null` would forget a stream that was chosen by `use`.
    theirs, ours = cupy.cuda.get_current_stream(), current.streams.get(index, DEFAULT_STREAM)
    if theirs is not ours:
        ours.use()
    try:
        yield
    finally:
        if theirs is not ours:
            theirs.use()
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
    """CuPy's own pool, which also holds the limit."""
    return cupy.get_default_memory_pool()


@functools.cache
def _small_pool() -> Any:
    """A pool splits a large free block for a small request, and cannot return the block while that part lives."""
    return cupy.cuda.MemoryPool()


def reserved_bytes() -> int:
    return int(pool().total_bytes() + _small_pool().total_bytes())


def free_cache() -> None:
    pool().free_all_blocks()
    _small_pool().free_all_blocks()


def allocate(size: int) -> Any:
    """A block for the current stream, with its address in `ptr`, that goes back when it is dropped; or None."""
    before = reserved_bytes() if (limit := pool().get_limit()) else 0
    try:
        block = (_small_pool() if size < SMALL_BLOCK else pool()).malloc(size)
    except cupy.cuda.memory.OutOfMemoryError:
        return None
    # Neither pool counts the other's bytes.
    return None if limit and reserved_bytes() > max(limit, before) else block


def with_room(call: Callable[[], int]) -> int:
    """Make a call that takes device memory from outside the pools, whose caches may hold all there is."""
    try:
        return int(call())
    except RuntimeError:
        free_cache()
    return int(call())


def allocate_for_good(size: int) -> int:
    """Cleared memory from outside the pool, where it would keep a larger block from ever going back."""
    address = with_room(lambda: runtime.malloc(size))
    clear(address, size)
    return address


def allocate_pinned(size: int) -> Any:
    return cupy.cuda.alloc_pinned_memory(size)


def new_stream(priority: int) -> Any:
    """It does not keep in order with the default stream."""
    return cupy.cuda.Stream(non_blocking=True, priority=priority)


def stream_address() -> int:
    return int(cupy.cuda.get_current_stream().ptr)


def copy(to: int, source: int, size: int) -> None:
    """Queue a copy within the device, or between it and the host. Host memory has to stay as it is until then."""
    runtime.memcpyAsync(to, source, size, runtime.memcpyDefault, stream_address())


def copy_from(device: int, to: int, source: int, size: int) -> None:
    """Queue a copy from another device, in order with the current streams of both."""
    own, stream = get_device(), stream_address()
    with on_device(device):
        ready = mark()
    wait_for(stream, ready)
    runtime.memcpyPeerAsync(to, own, source, device, size, stream)
    done = mark()
    with on_device(device):
        wait_for(stream_address(), done)


def clear(address: int, size: int) -> None:
    runtime.memsetAsync(address, 0, size, stream_address())


def synchronize() -> None:
    runtime.streamSynchronize(stream_address())


def synchronize_device() -> None:
    runtime.deviceSynchronize()


def mark(stream: Any = None) -> Any:
    """An event after what is queued now, by default on the current stream."""
    event = Event(disable_timing=True)
    event.record(stream)
    return event


def wait_for(stream: int, event: Any) -> None:
    """Make a stream, which may be another library's, wait for an event."""
    runtime.streamWaitEvent(stream, event.ptr)


def _is_done(status: int) -> bool:
    """CuPy's own `done` takes a fault for "not yet", so a loop over it would never end."""
    if status not in (0, NOT_READY):
        raise runtime.CUDARuntimeError(status)
    return status == 0


def has_happened(event: Any) -> bool:
    return _is_done(runtime.eventQuery(event.ptr))


def is_idle(stream: int) -> bool:
    return _is_done(runtime.streamQuery(stream))


def reading_status() -> Any:
    """Inside this block `cupy.linalg` waits for cuSOLVER's status, and raises NumPy's LinAlgError for a failure."""
    import cupyx

    return cupyx.errstate(linalg="raise")


def cuda_release() -> int:
    """Such as 13."""
    return int(runtime.runtimeGetVersion()) // 1000


def load_runtime() -> None:
    """Bring libcudart into the process. CuPy's own is linked in, and pip puts the shared one off the loader's path."""
    cupy.cuda.get_local_runtime_version()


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
    return with_room(lambda: driver.moduleLoadData(cubin))


def find_kernel(module: int, name: str) -> int:
    return with_room(lambda: driver.moduleGetFunction(module, name))


# Address, whether it is transposed, leading dimension, and step within the batch.
Matrix = tuple[int, bool, int, int]


def cublas_handle() -> int:
    from cupy.cuda import cublas

    key = (threading.get_ident(), get_device(), stream_address())
    if key not in _handles:
        _handles[key] = with_room(cublas.create)
        cublas.setMathMode(_handles[key], FULL_PRECISION_SUMS)
    return _handles[key]


def compute_type(dtype: str, tf32: bool) -> int:
    if dtype in ("float64", "complex128"):
        return COMPUTE_FLOAT64
    return COMPUTE_TF32 if tf32 and dtype in ("float32", "complex64") else COMPUTE_FLOAT32


def gemm(
    dtypes: tuple[str, str], tf32: bool, sizes: tuple[int, ...], alpha: int, a: Matrix, b: Matrix, beta: int, c: Matrix
) -> None:
    """c = alpha a b + beta c in column-major order, for sizes (m, n, k, batch). alpha and beta are host addresses.

    The dtypes are those of the factors and of `c`, which may be float32 for 16-bit factors.
    """
    from cupy.cuda import cublas

    m, n, k, batch = sizes
    handle, compute = cublas_handle(), compute_type(dtypes[0], tf32)
    element, result = CUBLAS_TYPES[dtypes[0]], CUBLAS_TYPES[dtypes[1]]
    if batch == 1:
        cublas.gemmEx(
            handle, int(a[1]), int(b[1]), m, n, k,
            alpha, a[0], element, a[2], b[0], element, b[2], beta, c[0], result, c[2], compute, DEFAULT_ALGORITHM,
        )  # fmt: skip
        return
    cublas.gemmStridedBatchedEx(
        handle, int(a[1]), int(b[1]), m, n, k,
        alpha, a[0], element, a[2], a[3], b[0], element, b[2], b[3],
        beta, c[0], result, c[2], c[3], batch, compute, DEFAULT_ALGORITHM,
    )  # fmt: skip
