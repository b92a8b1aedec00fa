"""Each workload's distance from the machine's limit: an empty call, a copy, or the multiply-add peak."""

import functools
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tables
from work import count_work
from workloads import WORKLOADS

TRIES = 7
BYTES_PER_TRY = 200_000_000

# `count_work` knows no factorizations, transforms, or complex or sparse products.
UNCOUNTED = {"science", "complex_tiny", "complex", "fft", "sparse"}
LEGEND = """\
A limit is the longest of three times: an empty Cython call ({call}) for each call that the step makes; its products,
convolutions and attention at the multiply-add peak ({peaks});
and `memcpy` moving, within a working set of the same size, the bytes that the step must read and leave written.
Temporaries and pointwise arithmetic count as free, so most limits cannot be reached. The distance is dyngraph's time
over the limit, which is given for {threads}. It can be below 1 where a step only reads or works in place, which is
quicker than copying, or needs fewer multiplications than the definition."""


def compile_probes():
    flags = {"CFLAGS": "-O3 -march=native -ffp-contract=fast"}
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(Path(__file__).with_name("probes.pyx"), folder)
        command = [sys.executable, "-m", "Cython.Build.Cythonize", "-3", "--inplace", "probes.pyx"]
        subprocess.run(command, cwd=folder, env=os.environ | flags, stdout=subprocess.DEVNULL, check=True)
        sys.path.insert(0, folder)
        try:
            return importlib.import_module("probes")
        finally:
            sys.path.remove(folder)


def best_rate(jobs):
    """The most work a second that `jobs`, each of which returns its amount, do side by side."""
    rates = []
    with ThreadPoolExecutor(len(jobs)) as pool:
        for _ in range(TRIES):
            start = time.perf_counter()
            amount = sum(pool.map(lambda job: job(), jobs))
            rates.append(amount / (time.perf_counter() - start))
    return max(rates)


class Machine:
    def __init__(self, thread_counts):
        self.probes = compile_probes()
        calls = timeit.repeat("f(1, 2);" * 10, "f = empty", repeat=TRIES, number=20_000, globals=vars(self.probes))
        self.call = min(calls) / 200_000
        self.peak = {n: best_rate([lambda: self.probes.multiply_add(10_000_000)] * n) for n in thread_counts}

    def bandwidth(self, working_set, threads):
        # Below a few pages the call would be timed and not the copy.
        size = max(working_set // threads // 2, 4096)
        repeats = 1 + BYTES_PER_TRY // size
        buffers = [np.ones((2, size), "uint8") for _ in range(threads)]
        return best_rate([functools.partial(self.probes.copy, *pair, repeats) for pair in buffers])

    def limit(self, work, threads):
        """The least time that `work` can take, and what sets it."""
        return max(
            (work.calls * self.call, "calls"),
            (work.flops / self.peak[threads], "multiply-add"),
            (work.traffic / self.bandwidth(work.working_set, threads), "copy"),
        )


def distances(runs):
    """The section for `runs`, which holds the timings by thread count and workload."""
    machine, first, rows = Machine(runs), next(iter(runs)), []
    for name in (name for name in runs[first] if WORKLOADS[name]["group"] not in UNCOUNTED):
        work = count_work(WORKLOADS[name])
        limits = {n: machine.limit(work, n) for n in runs}
        seconds, bound = limits[first]
        flops = tables.quantity(work.flops, {1e9: "G", 1e6: "M", 1e3: "k", 1: ""}).strip()
        amounts = [f"{work.calls:.0f}", flops, tables.size(work.traffic), tables.duration(seconds)]
        ratios = ["-" if run[name].fault else tables.times(run[name].ours / limits[n][0]) for n, run in runs.items()]
        rows.append([f"`{name}`", bound, *amounts, *ratios])
    peaks = ", ".join(f"{peak / 1e9:.0f} GFLOP/s on {tables.threads(n)}" for n, peak in machine.peak.items())
    legend = LEGEND.format(call=tables.duration(machine.call), peaks=peaks, threads=tables.threads(first))
    header = ["Workload", "Bound by", "Calls", "FLOPs", "Bytes", "Limit"]
    header += [f"Distance, {tables.threads(n)}" for n in runs]
    return f"{legend}\n\n{tables.table(header, rows, text_columns=2)}"
