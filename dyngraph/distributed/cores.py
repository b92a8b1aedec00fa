"""Dividing a host's cores among its ranks."""

import contextlib
import os
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from fractions import Fraction

from .._core import cgroup_quotas, get_num_threads, set_num_threads, usable_cores

# Open MPI 4 passes these on when the user has said where ranks are to run.
_CHOICES = ("OMPI_MCA_hwloc_base_", "OMPI_MCA_rmaps_base_mapping", "OMPI_MCA_rmaps_rank_file", "OMPI_MCA_orte_rankfile")


def own_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def threads_are_default() -> bool:
    return not os.environ.get("OMP_NUM_THREADS") and get_num_threads() == usable_cores()


def lift_default_binding(local_size: int, environment: Mapping[str, str] = os.environ) -> None:
    """Unasked, Open MPI binds each of one or two ranks to a single core, which would leave the other cores idle."""
    if "OMPI_MCA_orte_bound_at_launch" not in environment or any(name.startswith(_CHOICES) for name in environment):
        return
    cores = os.cpu_count() or 1
    if hasattr(os, "sched_setaffinity") and cores >= 2 * local_size * len(own_cores()):
        for thread in os.listdir("/proc/self/task"):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), range(cores))


def fair_share(own: Set[int], neighbours: Sequence[Set[int]], quota: int | None) -> int:
    """Each core counts for a part, by how many of the host's ranks (this one included) may run on it."""
    users = Counter(core for cores in neighbours for core in cores)
    share = int(sum(Fraction(1, users[core]) for core in own))
    return max(1, share if quota is None else min(share, quota // len(neighbours)))


def take_share(neighbours: Sequence[Set[int]]) -> None:
    set_num_threads(min(fair_share(own_cores(), neighbours, min(cgroup_quotas(), default=None)), 256))
