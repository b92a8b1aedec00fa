"""One transform along one dimension: by our kernel, NumPy's FFT or cuFFT."""

import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

# The public functions transform float32 in float64 when there is no scale, at a third of the speed of their own ufuncs.
from numpy.fft import _pocketfft_umath as pocketfft  # type: ignore[attr-defined]

from .._core import Tensor, call_kernel, foreign, get_num_threads

BLOCK = 1 << 16  # elements: enough work to pay for a call, and for waking a thread
LANES = 8  # NumPy transforms this many signals at once, or a divisor of it


@lru_cache(maxsize=1)
def _pool(workers: int) -> ThreadPoolExecutor:
    """The engine's own threads cannot run Python."""
    return ThreadPoolExecutor(workers, "dyngraph-fft")


os.register_at_fork(after_in_child=_pool.cache_clear)


def _share_out(work: Callable[[Iterable[Any]], None], blocks: list[Any]) -> None:
    """Each thread takes the next block, so that one which wakes late holds nobody up."""
    workers, remaining, helpers = get_num_threads() - 1, iter(blocks), []
    with suppress(RuntimeError):  # There are no more threads, or the interpreter is ending.
        for _ in range(min(workers, len(blocks) - 1)):
            helpers.append(_pool(workers).submit(work, remaining))
    work(remaining)
    for helper in helpers:
        if not helper.cancel():
            helper.result()


def _blocks(outer: int, length: int, inner: int) -> list[tuple[slice, ...]]:
    """The shape alone decides the cuts, so the bits do not depend on the threads."""
    signals = math.ceil(BLOCK / length / LANES) * LANES
    down, across = max(signals // inner, 1), min(signals, inner)
    return [np.s_[i : i + down, :, j : j + across] for i in range(0, outer, down) for j in range(0, inner, across)]


def _on_cpu(routine: str, dim: int, n: int, power: float, xp: Any, source: Any, target: Any) -> None:
    ufunc = getattr(pocketfft, f"rfft_n_{'odd' if n % 2 else 'even'}" if routine == "rfft" else routine)
    scale = target.real.dtype.type(n**-power)
    outer, inner = math.prod(target.shape[:dim]), math.prod(target.shape[dim + 1 :])
    source, target = source.reshape(outer, -1, inner), target.reshape(outer, -1, inner)
    # NumPy makes a plan for each run of its innermost loop, which should therefore not be a short one.
    order = "F" if inner < LANES else "C"

    def work(blocks: Iterable[Any]) -> None:
        with np.errstate(all="ignore"):
            for block in blocks:
                ufunc(source[block], scale, axes=[1, (), 1], out=target[block], order=order)

    if target.size <= BLOCK:
        work([...])
    else:
        _share_out(work, _blocks(outer, n, inner))


def _on_cuda(routine: str, dim: int, n: int, power: float, xp: Any, source: Any) -> Any:
    norm = {0: "backward", 0.5: "ortho", 1: "forward"}[1 - power if routine.startswith("i") else power]
    return getattr(xp.fft, routine)(source, n, dim, norm)


def _suits_the_kernel(routine: str, n: int, signals: int) -> bool:
    """It has butterflies for primes up to 7, and gives each signal one lane, which wastes time on a few long ones."""
    points, rest = divmod(n, 2 if routine.endswith("rfft") else 1)
    return not rest and points <= (1024 if signals < 8 else 16384) and pow(2 * 3 * 5 * 7, 14, points) == 0


def call(op: str, routine: str, x: Tensor, dim: int, n: int, power: float) -> Tensor:
    """`fft`, `ifft`, `rfft` or `irfft` of `n` points along a dimension that fits them, over n ** power. Unrecorded."""
    shape = list(x.shape)
    shape[dim] = n // 2 + 1 if routine == "rfft" else n
    result = x.new_empty(shape, dtype=x.dtype.to_real() if routine == "irfft" else x.dtype.to_complex())
    if not result.numel():
        return result
    if x.is_cpu and _suits_the_kernel(routine, n, x.numel() // x.size(dim)):
        lines = math.prod(shape[:dim]), -1, math.prod(shape[dim + 1 :])
        source = x.detach().contiguous().view(lines)
        call_kernel("fourier", result.view(lines), source, routine.startswith("i"), n**-power)
        return result
    if not x.is_cuda:
        foreign(op, partial(_on_cpu, routine, dim, n, power), [x], [result], in_place=True)
        return result
    if routine == "irfft":
        # A real signal has no imaginary parts in these bins. NumPy ignores them, and cuFFT requires zeros.
        x = x.detach().clone()
        for index in (0,) if n % 2 else (0, n // 2):
            x.imag.select(dim, index).zero_()
    foreign(op, partial(_on_cuda, routine, dim, n, power), [x], [result])
    return result
