"""What `compile` costs: the time to the first steps beside its peers, and time and memory where it cannot help.

    python compiling.py start     needs jax and optax, and a C++ compiler for torch.compile
    python compiling.py overhead

Every measurement has a fresh process, and needs Linux. `compiled.py` times the steps with more care.
"""

import argparse
import functools
import importlib
import os
import tempfile
import time
from statistics import median

import compiled
import tables
from compare import best_time
from resources import in_processes, measure
from workloads import WORKLOADS

ENGINES = {"dyngraph": "dyngraph", "jax": "`jax.jit`", "torch": "`torch.compile`"}


def first_steps(engine, name):
    """The time of the first three steps, with no cache from an earlier run, and that of a later one."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        library = importlib.import_module(engine)
        try:
            start = time.perf_counter()
            step = WORKLOADS[name]["build"](library, "cpu")
            step = library.compile(step) if engine == "torch" else step
            for _ in range(3):
                step()
            return time.perf_counter() - start, best_time(step, lambda: None, 0.5)
        except RuntimeError:  # torch.compile has no second derivatives
            return None


def start(names, engines):
    rows = []
    for name in names or [name for name, spec in WORKLOADS.items() if spec["group"] != "fresh"]:
        found = [in_processes(1, first_steps, engine, name)[0] for engine in engines]
        rows.append([f"`{name}`", *(tables.duration(each[i]) if each else "fails" for i in (0, 1) for each in found)])
    header = ["Workload", *(f"{what}, {ENGINES[engine]}" for what in ("Start", "Step") for engine in engines)]
    return f"The start is building the workload and taking three steps.\n\n{tables.table(header, rows)}"


def built(name, compiles, dg):
    if name in WORKLOADS:  # It comes compiled.
        step = WORKLOADS[name]["build"](dg, "cpu")
        return step if compiles else step.__wrapped__
    step = compiled.EAGER[name](dg, "cpu")
    return dg.compile(step) if compiles else step


def slowdown(name):
    """The two take short turns in one process."""
    dg = importlib.import_module("dyngraph")
    steps = [built(name, compiles, dg) for compiles in (True, False)]
    for step in steps * 6:
        step()
    turns = [[best_time(step, lambda: None, 0.05) for step in steps] for _ in range(11)]
    return median(ours / plain for ours, plain in turns)


def overhead(names):
    rows = []
    for name in names or ["fresh_expressions", "mlp", "cnn", "resnet", "lstm", "gpt"]:
        memory = [measure("dyngraph", functools.partial(built, name), compiles)[1] for compiles in (False, True)]
        rows.append([f"`{name}`", tables.times(in_processes(1, slowdown, name)[0]), *map(tables.size, memory)])
    table = tables.table(["Workload", "Time, compiled over eager", "Memory, eager", "Memory, compiled"], rows)
    return f"Memory is the peak above what the imports take. That of the compiler takes 2 MB.\n\n{table}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=("start", "overhead"))
    parser.add_argument("workloads", nargs="*", help="default: all of the table's")
    parser.add_argument("--engines", nargs="+", default=list(ENGINES), choices=ENGINES)
    args = parser.parse_args()
    print(start(args.workloads, args.engines) if args.table == "start" else overhead(args.workloads))
