"""What `mpiexec` or `srun` tells a process about its place in the job."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

# The variables for a rank, the job's size, the rank on this host and the ranks on this host. Slurm is last, since
# `mpiexec` may run inside its job. SLURM_NTASKS would not do: a batch script has it too, and is one process.
_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"),
)


class Placement(NamedTuple):
    """A process's place in its job and on its host."""

    rank: int = 0
    world_size: int = 1
    local_rank: int = 0
    local_world_size: int = 1

    def export(self) -> None:
        """Set RANK, WORLD_SIZE, LOCAL_RANK and LOCAL_WORLD_SIZE, which scripts written for `torchrun` read."""
        os.environ.update({name.upper(): str(value) for name, value in self._asdict().items()})


def _count_here(counts: str, host: int) -> int:
    """A plain number, or this host's in Slurm's list: "2(x3),1" is three hosts with two tasks and one with one."""
    found = [int(count) for count, times in re.findall(r"(\d+)(?:\(x(\d+)\))?", counts) for _ in range(int(times or 1))]
    return found[min(host, len(found) - 1)]


def placement(environment: Mapping[str, str] = os.environ) -> Placement | None:
    """None if no launcher that we know started this process."""
    for names in _VARIABLES:
        if all(name in environment for name in names):
            rank, size, local_rank, counts = (environment[name] for name in names)
            host = int(environment.get("SLURM_NODEID", 0))
            return Placement(int(rank), int(size), int(local_rank), _count_here(counts, host))
    return None


def is_one_of_several(environment: Mapping[str, str] = os.environ) -> bool:
    """Whether MPI has to be asked. A launcher that we do not know may still speak PMI or PMIx."""
    place = placement(environment)
    return place.world_size > 1 if place else "PMIX_RANK" in environment or "PMI_RANK" in environment
