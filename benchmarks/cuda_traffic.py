"""Count the launches of a training step on CUDA, and the bytes that dyngraph's kernels move. It needs no GPU.

    python benchmarks/cuda_traffic.py               every step; exit 1 if one misses its bar
    python benchmarks/cuda_traffic.py gpt2 -v       one step, kernel by kernel

The step runs on the emulator, which executes a few blocks of each launch and counts their loads and stores. A block's
repeated access counts once, since a cache serves it. A wide access has 8 bytes or more. A call of cuBLAS counts as a
launch, but its bytes do not.
"""

import argparse
import os
import sys
from pathlib import Path
from typing import NamedTuple

from gpu_workloads import gpt2, resnet18
from workloads import lstm

EMULATOR = Path(__file__).resolve().parents[1] / "tests" / "emulator"


class Bar(NamedTuple):
    launches: float = float("inf")
    gigabytes: float = float("inf")
    wide_share: float = 0
    float32_products: float = float("inf")


STEPS = {
    "gpt2": (gpt2, Bar(gigabytes=100, wide_share=0.95, float32_products=0)),
    "resnet18": (resnet18, Bar(gigabytes=70, float32_products=0)),
    "lstm": (lstm, Bar(launches=600)),
}


def count(build):
    """Each kernel's launches, bytes and wide bytes in the second step, and the emulator's other counts."""
    from cupy import machine

    import dyngraph as dg

    step = build(dg, "cuda")
    step()
    machine.current().traffic()
    machine.counts.clear()
    step()
    return machine.current().traffic(), machine.counts


def print_kernels(kernels):
    from dyngraph._core.tables.formulas import ROWS

    names = {
        f"map_{row.kernel + index}": row.name + " gradient" * bool(index)
        for row in ROWS.values()
        for index in range(1 + len(row.gradients))
    }
    for name, (launches, moved, wide) in sorted(kernels.items(), key=lambda item: -item[1][1]):
        print(f"  {names.get(name, name):26}{launches:9,.0f}{moved / 1e9:9.2f}{wide / (moved or 1):7.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("steps", nargs="*", default=STEPS, help=", ".join(STEPS))
    parser.add_argument("-v", "--verbose", action="store_true")
    args = parser.parse_args()
    if unknown := set(args.steps) - set(STEPS):
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    os.environ["EMULATOR_COUNT"] = "1"
    sys.path.insert(0, str(EMULATOR))
    print(f"{'step':28}{'launches':>9}{'GB':>9}{'wide':>7}  products in float32")
    missed = False
    for name in args.steps:
        build, bar = STEPS[name]
        kernels, counts = count(build)
        launches, moved, wide = map(sum, zip(*kernels.values(), strict=True))
        found = Bar(launches + counts["products"], moved / 1e9, wide / moved, counts["products in float32"])
        misses = [
            field
            for field, value, limit in zip(Bar._fields, found, bar, strict=True)
            if (value < limit if field == "wide_share" else value > limit)
        ]
        print(
            f"{name:28}{found.launches:9,.0f}{found.gigabytes:9.2f}{found.wide_share:7.1%}  "
            f"{found.float32_products} of {counts['products']}" + "".join(f"; misses {field}" for field in misses)
        )
        if args.verbose:
            print_kernels(kernels)
        missed |= bool(misses)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
