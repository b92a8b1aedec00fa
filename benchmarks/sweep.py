#!/usr/bin/env python3
"""Time every operation beside PyTorch: tiny and large, with its gradient, in three dtypes, with its peak memory.

    python sweep.py --save sweep.json              everything, the worst first; chart.py draws the file
    python sweep.py 'large float64' 'sum|mean'     the cases whose names match all of these regular expressions
    python sweep.py cum --busy --reuse sweep.json  by CPU time on one thread, with PyTorch's figures from that file

A case is named by its tiny operands. A large one has about 262,144 elements in its largest operand or result. What
PyTorch refuses is left out, and what only dyngraph refuses is listed without a ratio.
Memory is the most that an engine's allocator holds during a call, the operands included.
"""

import argparse
import importlib
import json
import math
import os
import platform
import re
import sys
import time
import tracemalloc
import warnings
from pathlib import Path
from statistics import geometric_mean

import sweep_cases
import tables
from compare import Runner

BATCH, TURN, LONG = 3e-4, 2.5e-3, 0.03  # seconds
DOUBTFUL = 1.15  # a case below this ratio is timed twice more, since one interruption can put it there


def with_gradient(engine, call, operands):
    if not (leaves := [each for each in operands if each.requires_grad]):
        return call
    results = sweep_cases.tensors_in(first := call())
    places = [place for place, result in enumerate(results) if result.requires_grad]
    if not places:
        return call
    seeds, grad = [engine.ones_like(results[place]) for place in places], engine.autograd.grad
    if hasattr(first, "numel"):
        return lambda: grad([call()], leaves, seeds, allow_unused=True)

    def step():
        results = call()
        return grad([results[place] for place in places], leaves, seeds, allow_unused=True)

    return step


def best_time(step, clock):
    """The best mean of at least two batches, unless one step is long."""
    means, count, deadline = [], 1, clock() + TURN
    while not means or (len(means) < 2 and means[0] < LONG) or clock() < deadline:
        start = clock()
        for _ in range(count):
            step()
        if (seconds := clock() - start) < BATCH:
            count *= 3
        else:
            means.append(seconds / count)
    return min(means)


def peak_bytes(engine, step):
    """The most memory that a step takes."""
    if engine.__name__ == "torch":
        with engine.autograd.profiler.profile(profile_memory=True) as profile:
            step()
        events = [each for each in profile.kineto_results.events() if each.name() == "[memory]"]
        held = peak = 0
        for event in sorted(events, key=lambda each: each.start_ns()):
            held += event.nbytes()
            peak = max(peak, held)
        return peak
    restart = importlib.import_module("dyngraph._core.cpu.memory").restart_cpu_peak
    restart()
    before = restart()
    tracemalloc.start()  # for what NumPy allocates
    step()
    foreign = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return restart() - before + foreign


def measure(engine, case, growth, args):
    row, dtype, size = case

    def ready(function=None):
        call, operands = sweep_cases.prepared(engine, row, dtype, growth, gradient=not args.forward, function=function)
        step = with_gradient(engine, call, operands)
        step()
        return step, operands

    try:
        step, operands = ready()
    except RuntimeError:
        if not row.oracle or engine.__name__ != "torch":
            raise
        step, operands = ready(row.oracle)
    found = {"seconds": best_time(step, time.thread_time if args.busy else time.perf_counter)}
    if size == "large":
        found["bytes"] = peak_bytes(engine, step) + sum(each.numel() * each.element_size() for each in operands)
    return found


def serve(args):
    """In the child: answer each case on standard input with its figures."""
    warnings.simplefilter("ignore")
    engine, cases = importlib.import_module(args.serve), sweep_cases.cases()
    if args.threads:
        engine.set_num_threads(args.threads)
    for name, growth in map(json.loads, sys.stdin):
        try:
            answer = measure(engine, cases[name], growth, args)
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"[:100]}
        print(json.dumps(answer), flush=True)


class Engine:
    """An engine's process, started when it is first needed and again after a crash."""

    def __init__(self, name):
        self.name, self.runner = name, None

    def measure(self, name, growth, earlier=None):
        if self.runner is None or self.runner.poll() is not None:
            self.runner = Runner(self.name)
        found = self.runner.turn(json.dumps([name, growth]))
        return min(found, earlier or found, key=lambda each: each.get("seconds", math.inf))

    def close(self):
        if self.runner:
            self.runner.__exit__(None, None, None)


def run(cases, saved):
    results, ours, theirs = {}, Engine("dyngraph"), Engine("torch")

    def compare(name, case, peer):
        case |= {"theirs": peer}
        if "error" not in peer:
            case["ours"] = mine = ours.measure(name, case["growth"], case.get("ours"))
            if "error" not in mine:
                case["ratio"] = peer["seconds"] / mine["seconds"]
                case["memory"] = mine.get("bytes", 0) / max(peer.get("bytes", 0), 1)

    try:
        for name, (row, dtype, size) in cases.items():
            if growth := sweep_cases.TINY if size == "tiny" else sweep_cases.large(row):
                case = results[name] = {"size": size, "dtype": dtype, "growth": json.loads(json.dumps(growth))}
                case["reused"] = name in saved and saved[name]["growth"] == case["growth"]
                compare(name, case, saved[name]["theirs"] if case["reused"] else theirs.measure(name, growth))
        for name, case in [*results.items()] * 2:
            if case.get("ratio", math.inf) < DOUBTFUL and case["ours"]["seconds"] < LONG:
                peer = case["theirs"]
                compare(name, case, peer if case["reused"] else theirs.measure(name, case["growth"], peer))
    finally:
        ours.close()
        theirs.close()
    return results


def report(results, below):
    timed = sorted(((name, case) for name, case in results.items() if "ratio" in case), key=lambda it: it[1]["ratio"])
    print(f"{'speed-up':>8}{'dyngraph':>10}{'PyTorch':>10}{'memory':>8}  case")
    for name, case in timed:
        if case["ratio"] < below or case["memory"] >= 3:
            ours, theirs = (tables.duration(case[side]["seconds"]) for side in ("ours", "theirs"))
            memory = f"{case['memory']:.1f}x" if case["memory"] else ""
            print(f"{tables.times(case['ratio']):>8}{ours:>10}{theirs:>10}{memory:>8}  {name}")
    failed = {name: case["ours"]["error"] for name, case in results.items() if "error" in case.get("ours", ())}
    for name, error in failed.items():
        print(f"{name}: {error}")
    groups = {}
    for _, case in timed:
        groups.setdefault(f"{case['size']} {case['dtype']}", []).append(case)
    for group, cases in [*sorted(groups.items()), ("all", [case for _, case in timed])] if timed else ():
        ratios, heavy = [case["ratio"] for case in cases], sum(case["memory"] >= 3 for case in cases)
        slower, halved = sum(ratio < 1 for ratio in ratios), sum(ratio < 0.5 for ratio in ratios)
        print(
            f"{group}: {len(cases)} cases, geometric mean {geometric_mean(ratios):.2f}x, {slower / len(cases):.1%} "
            f"slower, {halved} below 0.5x, {heavy} with three times the memory"
        )


def processor():
    info = Path("/proc/cpuinfo")
    model = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    return model[1] if model else platform.machine()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", help="regular expressions that a case's name must all match")
    parser.add_argument("--threads", type=int, default=0, help="default: each engine's own")
    parser.add_argument("--busy", action="store_true", help="for a busy machine: one thread, timed by its CPU time")
    parser.add_argument("--forward", action="store_true", help="without gradients")
    parser.add_argument("--below", type=float, default=math.inf, help="list only the cases below this ratio")
    parser.add_argument("--save", type=Path, metavar="FILE", help="write the results as JSON")
    parser.add_argument("--reuse", type=Path, metavar="FILE", help="take PyTorch's figures from these results")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    args = parser.parse_args()
    args.threads = 1 if args.busy else args.threads
    if args.serve:
        return serve(args)
    os.environ["KINETO_LOG_LEVEL"] = "6"  # or PyTorch's profiler writes two lines for each case
    warnings.simplefilter("ignore")
    cases = {name: it for name, it in sweep_cases.cases().items() if all(re.search(p, name) for p in args.patterns)}
    if not cases:
        parser.error("no case matches")
    mode = {"threads": args.threads, "busy": args.busy, "forward": args.forward}
    saved = json.loads(args.reuse.read_text()) if args.reuse else {"mode": mode, "cases": {}}
    if saved["mode"] != mode:
        parser.error(f"{args.reuse} was measured with {saved['mode']}, not {mode}")
    results = run(cases, saved["cases"])
    if args.save:
        machine = f"{processor()}, {tables.threads(args.threads or sweep_cases.dyngraph.get_num_threads())}"
        args.save.write_text(json.dumps({"machine": machine, "mode": mode, "cases": results}))
    return report(results, args.below)


if __name__ == "__main__":
    sys.exit(main())
