"""The host's cost of one pointwise operation on a CUDA tensor, the driver's launch aside.

It needs no GPU: CuPy is replaced by a stand-in whose calls do nothing, so what is timed is dyngraph's own work of
checking, allocating, recording and packing the launch.
"""

import itertools
import os
import sys
import tempfile
import timeit
from unittest.mock import MagicMock

STATEMENTS = ("a + b", "w * 0.5", "w.tanh()", "a + row", "a.add_(b)")
REPEATS = 100_000


def silent_cupy() -> MagicMock:
    cupy = MagicMock()
    addresses = itertools.count(1 << 32, 1 << 20)
    runtime, driver, nvrtc = cupy.cuda.runtime, cupy.cuda.driver, cupy.cuda.nvrtc
    runtime.getDeviceCount.return_value = 1
    runtime.getDeviceProperties.return_value = {
        "name": b"none", "major": 9, "minor": 0, "totalGlobalMem": 0, "multiProcessorCount": 0,
    }  # fmt: skip
    cupy.cuda.MemoryPool().malloc = lambda size: MagicMock(ptr=next(addresses))
    cupy.get_default_memory_pool().get_limit.return_value = 0
    nvrtc.getCUBIN.return_value = b""
    nvrtc.getSupportedArchs.return_value = [90]
    # The two calls that every operation makes are built-ins, which cost about what a call into CuPy does.
    runtime.getDevice = int
    driver.launchKernel = "".format
    return cupy


def main() -> None:
    cupy = silent_cupy()
    sys.modules.update({"cupy": cupy, "cupy.cuda": cupy.cuda})
    with tempfile.TemporaryDirectory() as os.environ["DYNGRAPH_CACHE_DIR"]:
        import dyngraph as dg

        tensors = {name: dg.ones(4, 4, device="cuda", requires_grad=name == "w") for name in "abw"}
        tensors["row"] = dg.ones(4, device="cuda")
        for statement in STATEMENTS:
            seconds = min(timeit.repeat(statement, globals=tensors, number=REPEATS, repeat=7)) / REPEATS
            print(f"{statement:12}{seconds * 1e9:6.0f} ns")


if __name__ == "__main__":
    main()
