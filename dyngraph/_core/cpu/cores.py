"""How many cores this process may really use."""

import math
import os
from collections.abc import Iterator


def _words(path: str) -> list[str]:
    try:
        with open(path) as file:
            return file.read().split()
    except OSError:
        return []


def cgroup_quotas(root: str = "/sys/fs/cgroup", membership: str = "/proc/self/cgroup") -> Iterator[int]:
    """The CPU limits of this process's control group and of those above it, in whole cores."""
    own = next((line[4:] for line in _words(membership) if line.startswith("0::/")), "")
    levels = own.split("/") if own else []
    limits = [_words(os.path.join(root, *levels[:depth], "cpu.max")) for depth in range(len(levels), -1, -1)]
    limits.append(_words(f"{root}/cpu/cpu.cfs_quota_us") + _words(f"{root}/cpu/cpu.cfs_period_us"))
    for limit in limits:
        if len(limit) == 2 and limit[0].isdecimal():
            yield math.ceil(int(limit[0]) / int(limit[1]))


def usable_cores() -> int:
    """`OMP_NUM_THREADS` if it is set, else what the affinity mask and the CPU quota allow."""
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *cgroup_quotas()])
