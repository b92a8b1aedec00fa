"""What a training process takes from the machine: memory, time to start, and cores. Needs Linux.

Every measurement has a fresh process.
"""

import functools
import importlib
import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import tables
from compare import best_time
from files import ENGINES, resident
from workloads import WORKLOADS, classifier_step, fixed_weights, normal, training_step

SPAWN = multiprocessing.get_context("spawn")
FIRST_STEP = """
import {} as dg
model = dg.nn.Sequential(dg.nn.Linear(8, 64), dg.nn.Tanh(), dg.nn.Linear(64, 1))
optimizer = dg.optim.Adam(model.parameters())
model(dg.randn(32, 8)).square().mean().backward()
optimizer.step()
print("done", flush=True)
"""


def in_processes(count, function, *arguments):
    with ProcessPoolExecutor(count, SPAWN) as pool:
        return [job.result() for job in [pool.submit(function, *arguments) for _ in range(count)]]


def named(name, dg):
    return WORKLOADS[name]["build"](dg, "cpu")


# Peak memory, and how it and time grow with the work.


def time_and_memory(engine, build):
    dg = importlib.import_module(engine)
    # PyTorch imports much more at an optimizer's first step, and that is no workload's memory.
    dg.optim.SGD([dg.zeros(1, requires_grad=True)], lr=1).step()
    if engine == "dyngraph":
        importlib.import_module("dyngraph.compiler")
    Path("/proc/self/clear_refs").write_text("5")  # Forget this process's peak so far.
    before, step = resident("VmRSS"), build(dg)
    for _ in range(3):
        step()
    return best_time(step, lambda: None, 0.5), resident("VmHWM") - before


def measure(engine, build, *arguments):
    return in_processes(1, time_and_memory, engine, functools.partial(build, *arguments))[0]


def memory():
    rows = []
    for name in (name for name, spec in WORKLOADS.items() if spec["group"] in ("model", "mapped")):
        ours, theirs = (measure(engine, named, name)[1] for engine in ENGINES)
        rows.append([f"`{name}`", tables.size(ours), tables.size(theirs), f"{ours / theirs:.2f}"])
    table = tables.table(["Workload", "dyngraph", "PyTorch", "Ours over PyTorch's"], rows)
    return f"Peak resident memory while training, above what the imports take.\n\n{table}"


def mlp(dg, batch, hidden):
    model = dg.nn.Sequential(dg.nn.Linear(784, hidden), dg.nn.ReLU(), dg.nn.Linear(hidden, 10))
    return classifier_step(dg, "cpu", model, lambda p: dg.optim.Adam(p, lr=1e-4), batch, 784)


def mlp_batch(batch, dg):
    return mlp(dg, batch, 256)


def mlp_width(hidden, dg):
    return mlp(dg, 32, hidden)


def cnn_batch(batch, dg):
    nn = dg.nn
    stages = [nn.Sequential(nn.Conv2d(c, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2)) for c in (3, 32)]
    model = nn.Sequential(*stages, nn.Flatten(), nn.Linear(32 * 6 * 6, 10))
    return classifier_step(dg, "cpu", model, lambda p: dg.optim.SGD(p, lr=1e-3), batch, 3, 32, 32)


def tape(length, dg):
    w = normal(dg, "cpu", 8, grad=True)

    def loss():
        h = w
        for _ in range(length // 2):
            h = (h + w).sin()
        return h.sum()

    return training_step(dg.optim.SGD([w], lr=0), loss)


def many_layers(count, dg):
    layers = fixed_weights(dg, "cpu", dg.nn.ModuleList(dg.nn.Linear(16, 16) for _ in range(count)))
    x = normal(dg, "cpu", 4, 16)
    return training_step(dg.optim.Adam(layers.parameters()), lambda: sum(layer(x) for layer in layers).mean())


GROWTH = {
    "Batch of an MLP": (mlp_batch, 1024),
    "Batch of a CNN": (cnn_batch, 32),
    "Operations on the tape": (tape, 10_000),
    "Width of an MLP": (mlp_width, 1024),
    "Number of small layers": (many_layers, 300),
}


def growth():
    rows = []
    for label, (build, size) in GROWTH.items():
        rows.append([label, f"{size:,} to {10 * size:,}"])
        for engine in ENGINES:
            small, large = measure(engine, build, size), measure(engine, build, 10 * size)
            rows[-1] += [tables.times(after / before) for before, after in zip(small, large, strict=True)]
    table = tables.table(["What grows", "Size", "Time", "Memory", "PyTorch's time", "PyTorch's memory"], rows)
    return f"How a training step's time and peak memory grow at ten times the size.\n\n{table}"


# Start-up.


def first_step_seconds(engine):
    # An installed package has its bytecode; the first run writes it.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command, start = [sys.executable, "-c", FIRST_STEP.format(engine)], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        if not process.stdout.readline():
            raise RuntimeError(f"{engine} ended before its first step")
        return time.perf_counter() - start


def startup():
    _, *pairs = ([first_step_seconds(engine) for engine in ENGINES] for _ in range(6))
    row = [tables.duration(median(column)) for column in zip(*pairs, strict=True)]
    row.append(tables.times(median(theirs / ours for ours, theirs in pairs)))
    table = tables.table(["dyngraph", "PyTorch", "Speed-up"], [row], text_columns=0)
    return f"From the start of the process to the end of a small MLP's first Adam step.\n\n{table}"


# Sharing two cores.


def train_then_idle(name, barrier):
    """A step's mean time over two seconds on two cores, and the CPU time of one idle second after them."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    dg = importlib.import_module("dyngraph")
    dg.set_num_threads(2)
    step = named(name, dg)
    step()
    barrier.wait(timeout=60)
    start, steps = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < 2:
        step()
        steps += 1
    busy = time.process_time()
    time.sleep(1)
    return elapsed / steps, time.process_time() - busy


def sharing():
    rows = []
    with SPAWN.Manager() as manager:
        for name in ("small_mlp", "mlp", "cnn", "lstm", "gpt"):
            [(alone, idle)], pair = (in_processes(n, train_then_idle, name, manager.Barrier(n)) for n in (1, 2))
            shared = max(seconds for seconds, _ in pair)
            cells = [*map(tables.duration, (alone, shared)), tables.times(shared / alone), tables.duration(idle)]
            rows.append([f"`{name}`", *cells])
    table = tables.table(["Workload", "Alone", "Slower of two", "Slow-down", "CPU time in an idle second"], rows)
    return f"A step's time with one and with two dyngraph processes, of two threads each, on two cores.\n\n{table}"
