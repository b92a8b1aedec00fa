#!/usr/bin/env python3
"""Time `import dyngraph` beside `import numpy`, each in fresh processes. Exit 1 if it takes over twice as long.

Only the import is timed, not the start of the interpreter. dyngraph's time includes NumPy's, which it imports.
"""

import argparse
import os
import subprocess
import sys
from collections import Counter
from statistics import median

TIMER = "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)


def import_seconds(module):
    return float(python("-c", TIMER.format(module)).stdout)


def own_microseconds():
    """What each module that dyngraph loads beyond NumPy costs, without the modules that it imports in turn."""
    report = python("-X", "importtime", "-c", "import numpy, dyngraph").stderr
    rows = [line.removeprefix("import time:").split("|") for line in report.splitlines()[1:]]
    after_numpy = [name.strip() for *_, name in rows].index("numpy") + 1
    return Counter({name.strip(): int(own) for own, _, name in rows[after_numpy:]})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--at-most", type=float, default=2.0, help="allowed ratio")
    parser.add_argument("--slowest", type=int, default=0, metavar="N", help="also list the N slowest modules")
    args = parser.parse_args()
    # An installed package has its bytecode, as NumPy has; the first import writes it.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    import_seconds("dyngraph")
    # Taking turns, both see the same moods of a shared machine.
    pairs = [(import_seconds("dyngraph"), import_seconds("numpy")) for _ in range(args.rounds)]
    ours, theirs = map(median, zip(*pairs, strict=True))
    ratio = median(ours / theirs for ours, theirs in pairs)
    for name, microseconds in own_microseconds().most_common(args.slowest):
        print(f"{microseconds / 1e3:6.1f} ms  {name}")
    print(f"import dyngraph {ours * 1e3:.0f} ms, import numpy {theirs * 1e3:.0f} ms: {ratio:.2f}x")
    return int(ratio > args.at_most)


if __name__ == "__main__":
    sys.exit(main())
