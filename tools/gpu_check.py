"""Check the CUDA back end on a GPU within nine minutes, with no network.

    python tools/gpu_check.py                   every stage
    python tools/gpu_check.py smoke suite       chosen ones
    python tools/gpu_check.py --rehearse        a little of each stage, on the emulator

Each stage gets its share of the time that is left, and writes its own log as it goes. One that fails or hangs does not
stop the next, unless that would have nothing to run.
"""

import argparse
import contextlib
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PROBE = (sys.executable, "tools/gpu_probes.py")
PYTEST = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "gpu_suite", "--tb=short")
SMOKE_CHECKS = ("fill", "copy", "reduce", "products", "inverse", "dlpack", "pinned", "streams", "cnn", "gpt", "cudnn")
# The quick ones go first, in case time runs out.
WORKLOADS = ("small_mlp", "unrolled_gru", "tree_lstm", "pinn_second_order", "mlp", "cnn", "lstm", "gpt")
LARGE_WORKLOADS = ("gpt2", "resnet18")

Command = Sequence[str]


class Stage(NamedTuple):
    seconds: float
    commands: Sequence[Command]
    at_once: bool = False  # its commands run side by side
    is_needed: bool = False  # by those that follow, so it may take their time too
    lacks: str = ""  # what is not installed, so that it is skipped


def stages(rehearses: bool) -> dict[str, Stage]:
    cores = len(os.sched_getaffinity(0))
    suite = [*PYTEST, f"--require-cuda={'emulated' if rehearses else 'real'}", "-m", "not slow", "-k", "cuda"]
    workers = [f"--numprocesses={1 if rehearses else min(cores, 16)}", "--dist=worksteal", "--max-worker-restart=200"]
    sanitizer = shutil.which("compute-sanitizer")
    tools = [(sanitizer or "", f"--tool={tool}", "--error-exitcode=1") for tool in ("memcheck", "racecheck")]
    compare = [sys.executable, "benchmarks/compare.py", "--device=cuda", "--rounds=1", "--turns=2", "--progress"]
    benchmarks = [[*compare, *WORKLOADS, *LARGE_WORKLOADS]]
    if rehearses:
        benchmarks = [[*compare, "--peer=dyngraph", "--seconds=0", "--cudnn", "add_tiny"]]
    elif importlib.util.find_spec("cudnn"):
        benchmarks.append([*compare, "--cudnn", *LARGE_WORKLOADS])
    return {
        "build": Stage(125, [(sys.executable, "setup.py", "-q", "build_ext", "--inplace")], is_needed=True),
        "versions": Stage(10, [(*PROBE, "versions")], is_needed=True),
        "compile": Stage(65, [(*PROBE, "compile_a_few" if rehearses else "compile_all")]),
        "smoke": Stage(30, [(*PROBE, name) for name in SMOKE_CHECKS], at_once=True),
        "suite": Stage(150, [[*suite, *workers, "tests/cuda/test_default_device.py" if rehearses else "tests"]]),
        "sanitize": Stage(
            40,
            [(*PROBE, "kernels")] if rehearses else [(*tool, *PROBE, "kernels") for tool in tools],
            at_once=True,
            lacks="" if sanitizer or rehearses else "compute-sanitizer",
        ),
        "repeat": Stage(10, [(*PROBE, "repeat")]),
        "bench": Stage(100, benchmarks, lacks="" if rehearses or importlib.util.find_spec("torch") else "PyTorch"),
    }


def run_stage(stage: Stage, log: Path, deadline: float, environment: dict[str, str]) -> str:
    """Return "passed", or what went wrong."""
    faults = []
    with log.open("w") as file, contextlib.ExitStack() as cleanup:

        def start(command: Command) -> subprocess.Popen[bytes]:
            print("$", *command, file=file, flush=True)
            process = subprocess.Popen(
                command, cwd=ROOT, env=environment, stdout=file, stderr=file, start_new_session=True
            )
            cleanup.callback(end, process)
            return process

        processes = map(start, stage.commands)
        for command, process in zip(stage.commands, list(processes) if stage.at_once else processes, strict=True):
            try:
                fault = f"status {status}" if (status := process.wait(max(deadline - time.monotonic(), 0))) else ""
            except subprocess.TimeoutExpired:
                fault = "out of time"
                end(process)
            if fault:
                faults.append(f"{command[-1]}: {fault}")
                print("FAILED", faults[-1], file=file, flush=True)
    return "; ".join(faults) or "passed"


def end(process: subprocess.Popen[bytes]) -> None:
    """With its children. One that is stuck in the driver may never end, so it is not waited for."""
    if process.poll() is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def run(chosen: dict[str, Stage], logs: Path, environment: dict[str, str], stretch: float) -> bool:
    """Return whether nothing failed."""
    logs.mkdir(parents=True, exist_ok=True)
    planned, has_failed = sum(stage.seconds for stage in chosen.values()), False
    finish = time.monotonic() + planned * stretch
    with (logs / "summary.log").open("w") as summary:
        for name, stage in chosen.items():
            start = time.monotonic()
            deadline = finish if stage.is_needed else start + (finish - start) * stage.seconds / planned
            planned -= stage.seconds
            skipped = stage.lacks and f"skipped, since {stage.lacks} is not installed"
            verdict = skipped or run_stage(stage, logs / f"{name}.log", deadline, environment)
            for file in (sys.stdout, summary):
                print(f"{name:10}{time.monotonic() - start:5.0f} s  {verdict}", file=file, flush=True)
            if not skipped and verdict != "passed":
                has_failed = True
                if stage.is_needed:
                    break
    return not has_failed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stages", nargs="*", help=", ".join(stages(True)))
    parser.add_argument("--rehearse", action="store_true", help="on the emulator, with the core already built")
    parser.add_argument("--logs", type=Path, default=ROOT / "build" / "gpu-check", help="default: %(default)s")
    parser.add_argument("--stretch", type=float, default=1, help="a factor on every time limit")
    args = parser.parse_args()
    known = stages(args.rehearse)
    if unknown := set(args.stages) - set(known):
        parser.error(f"unknown: {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    names = args.stages or [name for name in known if not (args.rehearse and name == "build")]
    path = [ROOT / "tests" / "emulator"] * args.rehearse + [ROOT, ROOT / "tools", os.environ.get("PYTHONPATH")]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, filter(None, path))),
        "PYTHONUNBUFFERED": "1",
        "PYTHONFAULTHANDLER": "1",
        "HF_HUB_OFFLINE": "1",
    }
    chosen = {name: stage for name, stage in known.items() if name in names}
    passed = run(chosen, args.logs, environment, args.stretch * (10 if args.rehearse else 1))
    print(f"The logs are in {args.logs}")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
