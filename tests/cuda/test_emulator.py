"""The emulator can fail. Each fault here is a small change to a kernel or a call that passes."""

import ctypes
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import dyngraph as dg

SOURCE = """
struct alignas(16) Four { float lanes[4]; };

extern "C" __global__ void hand_over(float* out, long long writer, long long reader, long long barrier) {
    __shared__ float slot;
    if (threadIdx.x == writer) slot = 7;
    if (barrier) __syncthreads();
    if (threadIdx.x == reader) *out = slot;
}

extern "C" __global__ void reuse(float* out, long long second_barrier) {
    __shared__ float slots[64];
    for (int round = 0; round < 2; round++) {
        slots[threadIdx.x] = round;
        __syncthreads();
        out[round * 64 + threadIdx.x] = slots[63 - threadIdx.x];
        if (second_barrier) __syncthreads();
    }
}

extern "C" __global__ void shuffle_as_barrier(float* out) {
    __shared__ float slots[64];
    slots[threadIdx.x] = 1;
    __shfl_xor_sync(~0u, 0, 1);
    out[threadIdx.x] = slots[threadIdx.x ^ 32];
}

extern "C" __global__ void warp_sums(float* out) {
    float sum = threadIdx.x;
    for (int distance = 16; distance; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
    out[threadIdx.x] = sum;
}

extern "C" __global__ void diverge(long long how) {
    if (how == 0 && threadIdx.x < 5) __syncthreads();
    if (how == 1 && threadIdx.x < 5) __syncthreads();
    if (how == 1 && threadIdx.x >= 5) __syncthreads();
    if (how == 2 && threadIdx.x < 5) __shfl_xor_sync(~0u, 0, 1);
}

extern "C" __global__ void move(float* to, long long at, const float* from, long long source) { to[at] = from[source]; }

extern "C" __global__ void move_four(Four* to, const float* from, long long source) { *to = *(Four*)(from + source); }

extern "C" __global__ void index_shared(float* out, long long at) {
    __shared__ float slots[4];
    slots[at] = 1;
    *out = slots[0];
}

extern "C" __global__ void positions(long long* out) {
    out[((blockIdx.y * gridDim.x + blockIdx.x) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x] =
        1000 * blockIdx.y + 100 * blockIdx.x + 10 * threadIdx.y + threadIdx.x;
}
"""
KERNELS = {}


@pytest.fixture
def launch(cupy, machine):
    def run(name, threads, *arguments, grid=(1,)):
        kernel = KERNELS.setdefault(name, cupy.RawKernel(SOURCE, name))
        kernel(grid, threads if isinstance(threads, tuple) else (threads,), arguments)
        cupy.cuda.runtime.deviceSynchronize()

    return run


@pytest.fixture
def zeros(cupy):
    return lambda size: cupy.asarray(np.zeros(size, np.float32))


@pytest.mark.parametrize(("writer", "reader"), [(0, 1), (2, 0), (63, 1), (62, 63), (32, 0), (1, 33)])
def test_a_missing_barrier_reads_poison(launch, zeros, writer, reader):
    out = zeros(1)
    launch("hand_over", 64, out, writer, reader, 1)
    assert out.tolist() == [7]
    results = []
    for pair in ((writer, reader), (reader, writer)):
        launch("hand_over", 64, out, *pair, 0)
        results += out.tolist()
    assert np.isnan(results).sum() == 1


def test_a_missing_barrier_before_a_second_write_shows(launch, zeros):
    out, expected = zeros(128), [0] * 64 + [1] * 64
    launch("reuse", 64, out, 1)
    assert out.tolist() == expected
    launch("reuse", 64, out, 0)
    assert out.tolist() != expected


def test_a_shuffle_is_no_barrier_between_warps(launch, zeros):
    out = zeros(64)
    launch("shuffle_as_barrier", 64, out)
    assert np.isnan(out.get()).any()


def test_a_barrier_taken_from_a_real_kernel_is_missed(machine, python, tmp_path):
    script = """
        import sys
        import dyngraph as dg
        from dyngraph._core.cuda import sources

        headers = sources.headers()
        assert "__syncthreads();" in headers["block.h"]
        headers["block.h"] = headers["block.h"].replace("__syncthreads();", "", int(sys.argv[1]))
        print(dg.ones(1024, device="cuda").softmax(0).sum().item())
    """
    assert python(script, 0) == "1.0"
    assert python(script, 1, DYNGRAPH_CACHE_DIR=tmp_path) != "1.0"


def test_an_overrun_put_into_a_real_kernel_is_caught(machine, python, tmp_path):
    script = """
        import dyngraph as dg
        from dyngraph._core.cuda import sources

        headers = sources.headers()
        headers["prelude.h"] = headers["prelude.h"].replace("i < (count)", "i <= (count)", 1)
        try:
            dg.arange(5, device="cuda").tolist()
        except RuntimeError as error:
            print(error)
    """
    assert "overrun" in python(script, DYNGRAPH_CACHE_DIR=tmp_path, DYNGRAPH_CUDA_NO_CACHING=1)


def test_shuffles_stay_within_their_warp(launch, zeros):
    out = zeros(96)
    launch("warp_sums", 96, out)
    assert out.tolist() == np.arange(96).reshape(3, 32).sum(1).repeat(32).tolist()


def test_portable_fibers_give_the_same(machine, python):
    script = """
        import dyngraph as dg
        print(dg.arange(1000.0, device="cuda").sum().item(), dg.ones(256, device="cuda").softmax(0).sum().item())
    """
    assert python(script, EMULATOR_FLAGS="-DEMULATOR_UCONTEXT") == "499500.0 1.0"


def test_grids_and_blocks_have_several_axes(launch, cupy):
    out = cupy.empty((2, 3, 4, 5), np.int64)
    launch("positions", (5, 4), out, grid=(3, 2))
    assert out.tolist() == np.tensordot([1000, 100, 10, 1], np.indices(out.shape), 1).tolist()


@pytest.mark.parametrize("how", range(3))
def test_a_divergent_barrier_is_caught(launch, how):
    with pytest.raises(RuntimeError, match="kernel diverge: divergent barrier"):
        launch("diverge", 32, how)
    launch("diverge", 32, 3)


def test_a_shuffle_in_part_of_a_warp_is_caught(launch, zeros):
    with pytest.raises(RuntimeError, match="whole warp"):
        launch("warp_sums", 40, zeros(40))


@pytest.mark.parametrize(("size", "at", "source"), [(5, 5, 0), (8, 8, 0), (5, -1, 0), (5, 900, 0), (8, 0, 8)])
def test_an_overrun_is_caught(launch, zeros, size, at, source):
    to, values = zeros(size), zeros(size)
    with pytest.raises(RuntimeError, match="kernel move: overrun"):
        launch("move", 1, to, at, values, source)
    launch("move", 1, to, size - 1, values, size - 1)


def test_an_overrun_of_shared_memory_is_caught(launch, zeros):
    launch("index_shared", 1, zeros(1), 3)
    with pytest.raises(RuntimeError, match="beyond a fixed array"):
        launch("index_shared", 1, zeros(1), 4)


def test_a_misaligned_vector_load_is_caught(launch, zeros):
    launch("move_four", 1, zeros(4), zeros(8), 4)
    with pytest.raises(RuntimeError, match="misaligned"):
        launch("move_four", 1, zeros(4), zeros(8), 1)


@pytest.mark.parametrize(
    ("grid", "block"),
    [((0,), (1,)), ((1,), (0,)), ((2**31,), (1,)), ((1, 65536), (1,)), ((1,), (1025,)), ((1,), (64, 32))],
)
def test_an_illegal_launch_is_refused(launch, grid, block):
    with pytest.raises(RuntimeError, match="illegal launch"):
        launch("diverge", block, 3, grid=grid)


def test_a_kernel_cannot_reach_the_host_another_device_or_freed_memory(launch, zeros, cupy):
    host = np.zeros(4, np.float32)
    with cupy.cuda.Device(1):
        other = zeros(4)
    for address in (host.ctypes.data, other.data.ptr, zeros(4).data.ptr):
        with pytest.raises(RuntimeError, match="illegal address"):
            launch("move", 1, zeros(4), 0, address, 0)


def test_the_host_cannot_reach_device_memory(machine, python):
    script = """
        import ctypes, resource, cupy
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        array = cupy.asarray([1.0])
        print(array.tolist(), flush=True)
        ctypes.string_at(array.data.ptr, 8)
    """
    assert python(script, status=-signal.SIGSEGV) == "[1.0]"


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_new_memory_is_poisoned(cupy, machine, dtype):
    assert np.isnan(cupy.empty(5, dtype).get()).all()


def test_a_copy_past_a_block_is_refused(cupy, machine, zeros):
    array, host = zeros(4), np.zeros(5, np.float32)
    with pytest.raises(RuntimeError, match="not within one block"):
        cupy.cuda.runtime.memcpyAsync(array.data.ptr, host.ctypes.data, 20, cupy.cuda.runtime.memcpyDefault, 0)


def test_a_copy_to_pinned_memory_arrives_only_at_a_wait(cupy, machine, zeros):
    runtime, array, pinned = cupy.cuda.runtime, zeros(1), cupy.cuda.alloc_pinned_memory(4)
    runtime.deviceSynchronize()
    runtime.memcpyAsync(pinned.ptr, array.data.ptr, 4, runtime.memcpyDefault, 0)
    assert ctypes.string_at(pinned.ptr, 4) != bytes(4)
    runtime.deviceSynchronize()
    assert ctypes.string_at(pinned.ptr, 4) == bytes(4)


def test_a_thread_needs_a_context_to_load_a_module(cupy, machine):
    with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="has not set its device"):
        pool.submit(cupy.cuda.driver.moduleLoadData, b"").result()


@pytest.fixture
def gemm(cupy, machine):
    """C (2 by 3) = A (2 by 4) B (4 by 3), twice, with any argument replaced."""
    from cupy.cuda import cublas

    a, b, c = (cupy.asarray(np.arange(size, dtype=np.float32)) for size in (16, 24, 12))
    scalars = np.float32([1, 0])
    arguments = {
        "handle": cublas.create(), "transa": 0, "transb": 0, "m": 2, "n": 3, "k": 4, "alpha": scalars.ctypes.data,
        "A": a.data.ptr, "Atype": 0, "lda": 2, "strideA": 8, "B": b.data.ptr, "Btype": 0, "ldb": 4, "strideB": 12,
        "beta": scalars[1:].ctypes.data, "C": c.data.ptr, "Ctype": 0, "ldc": 2, "strideC": 6, "batchCount": 2,
        "computeType": 68, "algo": -1,
    }  # fmt: skip

    def run(change=lambda arguments: {}):
        cublas.gemmStridedBatchedEx(**{**arguments, **change(arguments)})
        return a.get(), b.get(), c.get(), scalars

    return run


def test_gemm_is_column_major(gemm):
    a, b, c, _ = gemm()
    np.testing.assert_array_equal(c.reshape(2, 3, 2).mT, a.reshape(2, 4, 2).mT @ b.reshape(2, 3, 4).mT)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda given: {"lda": 1}, "leading dimension"),
        (lambda given: {"transa": 1}, "leading dimension"),
        (lambda given: {"ldb": 3}, "leading dimension"),
        (lambda given: {"ldc": 1}, "leading dimension"),
        (lambda given: {"k": 0, "ldb": 0}, "leading dimension"),
        (lambda given: {"m": -1}, "sizes"),
        (lambda given: {"n": 2**31}, "sizes"),
        (lambda given: {"batchCount": 3}, "not in a block"),
        (lambda given: {"strideC": 1}, "overlap one another"),
        (lambda given: {"strideA": 0}, "stride of 0"),
        (lambda given: {"C": given["B"]}, "overlaps a factor"),
        (lambda given: {"A": given["alpha"]}, "not in a block"),
        (lambda given: {"A": given["A"] + 2}, "misaligned"),
        (lambda given: {"alpha": given["A"]}, "on the host"),
        (lambda given: {"Btype": 2}, "types"),
        (lambda given: {"computeType": 70}, "compute type"),
        (lambda given: {"Atype": 2, "Btype": 2, "Ctype": 2}, "partial sums"),
    ],
)
def test_gemm_refuses_illegal_arguments(gemm, change, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        gemm(change)


def test_gemm_refuses_another_stream_or_thread(gemm, cupy):
    gemm()
    cupy.cuda.Stream().use()
    try:
        with pytest.raises(RuntimeError, match="current stream"):
            gemm()
    finally:
        cupy.cuda.Stream.null.use()
    with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="another thread"):
        pool.submit(gemm).result()


def test_tf32_rounds_ties_to_even(machine):
    from cupy.cuda import cublas

    steps = np.float32([0.5, 0.75, 1.5, 2.5])
    assert ((cublas.to_tf32(1 + steps / 1024) - 1) * 1024).tolist() == [0, 1, 2, 2]


def test_gemm_refuses_another_device(gemm, cupy):
    with cupy.cuda.Device(1):
        other = cupy.empty(16, np.float32)
        with pytest.raises(RuntimeError, match="another device"):
            gemm()
    with pytest.raises(RuntimeError, match="not in a block of device 0"):
        gemm(lambda given: {"A": other.data.ptr})


def test_a_fault_ends_a_loop_over_an_event(cupy, machine, zeros):
    event = dg.cuda.Event()
    cupy.RawKernel(SOURCE, "move")((1,), (1,), (zeros(4), 0, 64, 0))
    event.record()
    with pytest.raises(RuntimeError, match="LaunchFailure"):
        any(event.query() for _ in range(10))
    with pytest.raises(RuntimeError, match="illegal address"):
        dg.cuda.synchronize()


def test_a_failed_factorization_looks_like_a_result_unless_its_status_is_read(cupy, machine):
    import cupyx

    singular = cupy.asarray(np.zeros((2, 3, 3)))
    assert np.isfinite(cupy.linalg.inv(singular).get()).all()
    with pytest.raises(np.linalg.LinAlgError), cupyx.errstate(linalg="raise"):
        cupy.linalg.inv(singular)


@pytest.mark.slow
def test_traffic_is_counted_as_it_can_be_worked_out(machine, python):
    script = """
        import dyngraph as dg
        from cupy import machine

        x = dg.empty(1 << 28, dtype=dg.bfloat16, device="cuda")
        for view in (x, x[::2]):
            view.float()
            print(*(int(each) for each in machine.current().traffic()["copy"]))
    """
    assert python(script, EMULATOR_COUNT=1).splitlines() == [f"1 {6 << 28} {6 << 28}", f"1 {6 << 27} 0"]


@pytest.mark.slow
def test_the_counts_of_a_step_meet_their_bars(machine):
    script = Path(__file__).parents[2] / "benchmarks" / "cuda_traffic.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 4), done.stdout + done.stderr
