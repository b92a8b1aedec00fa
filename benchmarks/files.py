#!/usr/bin/env python3
"""Save and load a checkpoint with dyngraph and with PyTorch, and print times and peak extra memory.

    python files.py                  1 GB, in the system's temporary folder
    python files.py --folder /data   on another disk
    python files.py --check          exit 1 unless every target is met

Each measurement has a fresh process, and the engines take turns. PyTorch's save is followed by a sync, since ours
includes one. Loads read from the page cache. Memory is the peak resident size above that at the start of the call,
which needs Linux.
"""

import argparse
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

ENGINES = ("dyngraph", "torch")
ACTIONS = ("save", "load")
TARGET = 1.2


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1])


def arrays(size, count):
    generator = np.random.default_rng(0)
    for index in range(count):
        yield f"layers.{index}.weight", generator.random(size // count // 4, dtype="float32")


def measure(engine_name, action, path, size, count):
    engine = importlib.import_module(engine_name)
    if action == "save":
        state = {name: engine.from_numpy(array) for name, array in arrays(size, count)}
    Path("/proc/self/clear_refs").write_text("5")  # Forget this process's peak so far.
    before, start = resident("VmRSS"), time.perf_counter()
    if action == "load":
        state = engine.load(path)
    else:
        engine.save(state, path)
        if engine_name == "torch":
            with open(path, "rb") as file:
                os.fsync(file.fileno())
    result = {"seconds": time.perf_counter() - start, "memory": resident("VmHWM") - before}
    if action == "load" and not all(np.array_equal(state[name].numpy(), array) for name, array in arrays(size, count)):
        sys.exit(f"{engine_name} loaded other values than it saved")
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--tensors", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder")
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    size = options.megabytes * 10**6
    if options.child:
        print(json.dumps(measure(*options.child, size, options.tensors)))
        return

    runs = {(engine, action): [] for engine in ENGINES for action in ACTIONS}
    for repeat in range(options.repeats):
        for engine in ENGINES[:: -1 if repeat % 2 else 1]:
            with tempfile.TemporaryDirectory(dir=options.folder) as folder:
                for action in ACTIONS:
                    command = [sys.executable, __file__, *sys.argv[1:], "--child", engine, action, f"{folder}/state"]
                    runs[engine, action].append(json.loads(subprocess.check_output(command)))

    print(f"{options.megabytes} MB in {options.tensors} tensors; median time and highest memory of {options.repeats}")
    print(f"{'':6}{'dyngraph':>10}{'PyTorch':>10}{'ratio':>8}   extra memory / data: dyngraph, PyTorch")
    met = True
    for action in ACTIONS:
        ours, theirs = (median(run["seconds"] for run in runs[engine, action]) for engine in ENGINES)
        memory = [max(run["memory"] for run in runs[engine, action]) / size for engine in ENGINES]
        print(f"{action:6}{ours:8.2f} s{theirs:8.2f} s{ours / theirs:8.2f}   {memory[0]:.3f}, {memory[1]:.3f}")
        # A save starts with the data in memory.
        met &= ours / theirs <= TARGET and memory[0] + (action == "save") <= TARGET
    print(f"targets (at most {TARGET}x the time, and {TARGET}x the data in memory): {'met' if met else 'MISSED'}")
    if options.check and not met:
        sys.exit(1)


if __name__ == "__main__":
    main()
