#!/usr/bin/env python3
"""Measure what docs/benchmarks.md gives, and print it as Markdown. Progress goes to standard error.

    python report.py                                 every part
    python report.py memory startup                  some parts
    python report.py speed limits --select dense     some groups or workloads
    python report.py speed --results runs --reuse    the tables of the run that `--results runs` kept

`speed` and `limits` share one run of compare.py for each thread count. `limits` needs Cython and a C compiler.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

import compare
import resources
import tables
from workloads import WORKLOADS

GROUPS = {
    "overhead": "Operations on tiny tensors",
    "dynamic": "Training small and dynamic models",
    "kernel": "Large pointwise and row operations",
    "dense": "Products, convolution, attention",
    "model": "Training MLP, CNN, LSTM, GPT",
    "science": "Small float64 models and factorizations",
    "mapped": "Per-sample gradients, an ensemble and a PINN under `vmap`",
    "complex_tiny": "Tiny complex tensors, and a quantum circuit",
    "complex": "Large complex arithmetic and products",
    "fft": "Batches of Fourier transforms",
    "sparse": "Sparse-dense products",
    "products": "Odd, skinny and batched products",
    "convolutions": "Other convolutions",
    "memory": "Reductions, indexing, sorting",
    "pretrained": "distilgpt2 and ResNet-18",
}


class Timing(NamedTuple):
    fault: str | None
    ours: float = 0
    theirs: float = 0
    ratio: float = 0


def summarize(name, pairs):
    if fault := compare.fault(name, pairs):
        return Timing(fault)
    seconds = [(ours["seconds"], theirs["seconds"]) for ours, theirs in pairs]
    return Timing(None, *map(median, zip(*seconds, strict=True)), median(theirs / ours for ours, theirs in seconds))


def timings(threads, folder, args):
    """Each workload's timing, from a run of compare.py."""
    path = folder / f"threads-{threads}.json"
    if not args.reuse:
        path.unlink(missing_ok=True)
        options = [f"--threads={threads}", f"--rounds={args.rounds}", f"--turns={args.turns}", f"--save={path}"]
        # Its status is ignored, since a workload without a ratio still has its row.
        subprocess.run([sys.executable, compare.__file__, *args.select, *options], stdout=sys.stderr, check=False)
    if not path.exists():
        sys.exit(f"report.py: compare.py left no results in {path}")
    return {name: summarize(name, pairs) for name, pairs in json.loads(path.read_text()).items()}


def ratios_by_group(run):
    groups = {group: [] for group in GROUPS}
    for name, timing in run.items():
        if not timing.fault:
            groups[WORKLOADS[name]["group"]].append(timing.ratio)
    return {group: ratios for group, ratios in groups.items() if ratios}


def speed(runs):
    columns, first = [tables.threads(n) for n in runs], next(iter(runs.values()))
    grouped = [ratios_by_group(run) for run in runs.values()]
    means, rows, losses = [], [], []
    for group in grouped[0]:
        cells = [tables.times(f(run[group])) if group in run else "-" for f in (geometric_mean, min) for run in grouped]
        means.append([f"`{group}`", GROUPS[group], *cells])
    for name, timing in first.items():
        durations = ["-" if timing.fault else tables.duration(seconds) for seconds in (timing.ours, timing.theirs)]
        ratios = [run[name].fault or tables.times(run[name].ratio) for run in runs.values()]
        rows.append([WORKLOADS[name]["group"], f"`{name}`", *durations, *ratios])
        if any(0 < round(run[name].ratio, 2) < 1 for run in runs.values()):
            losses.append([f"`{name}`", *ratios])
    paragraphs = [
        "Speed-ups, as each group's geometric mean and its lowest.",
        tables.table(["Group", "What it times", *columns, *(f"Lowest, {c}" for c in columns)], means, text_columns=2),
        f"The times are for {columns[0]}. Those of `overhead` are for one operation.",
        tables.table(["Group", "Workload", "dyngraph", "PyTorch", *columns], rows, text_columns=2),
        "### Where dyngraph is slower",
        tables.table(["Workload", *columns], losses) if losses else "No workload of this run is slower than PyTorch's.",
    ]
    return "\n\n".join(paragraphs)


def limits(runs):
    # It imports PyTorch, which the processes that measure memory must not find loaded.
    from limits import distances

    return distances(runs)


FROM_TIMINGS = {"speed": ("Beside PyTorch", speed), "limits": ("Distance from the limits", limits)}
ON_THEIR_OWN = {
    "memory": ("Memory", resources.memory),
    "startup": ("Time to the first step", resources.startup),
    "growth": ("Growth", resources.growth),
    "sharing": ("Sharing cores", resources.sharing),
}
PARTS = FROM_TIMINGS | ON_THEIR_OWN


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--select", nargs="+", default=[], help="compare.py's groups or workloads (default: all)")
    parser.add_argument("--threads", nargs="+", type=int, default=[len(os.sched_getaffinity(0)), 1])
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--results", type=Path, metavar="FOLDER", help="keep compare.py's results here")
    parser.add_argument("--reuse", action="store_true", help="read --results and do not run compare.py")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"unknown: {', '.join(sorted(unknown))}; choose from {', '.join(PARTS)}")
    if args.reuse and not args.results:
        parser.error("--reuse needs --results")
    if min(*args.threads, args.rounds, args.turns) < 1:
        parser.error("--threads, --rounds and --turns must be at least 1")
    return args


def main():
    args, runs = parse_arguments(), {}
    if FROM_TIMINGS.keys() & args.parts:
        with tempfile.TemporaryDirectory() as temporary:
            folder = args.results or Path(temporary)
            folder.mkdir(parents=True, exist_ok=True)
            runs = {n: timings(n, folder, args) for n in dict.fromkeys(args.threads)}
    for part in args.parts:
        title, section = PARTS[part]
        print(f"## {title}\n\n{section(runs) if part in FROM_TIMINGS else section()}\n", flush=True)
    return int(any(timing.fault for run in runs.values() for timing in run.values()))


if __name__ == "__main__":
    sys.exit(main())
