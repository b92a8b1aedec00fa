import os
from unittest import mock

import pytest

from dyngraph.distributed import cores
from dyngraph.distributed.launcher import is_one_of_several, placement

SRUN = {
    "SLURM_PROCID": "6",
    "SLURM_STEP_NUM_TASKS": "7",
    "SLURM_LOCALID": "0",
    "SLURM_NODEID": "3",
    "SLURM_STEP_TASKS_PER_NODE": "2(x3),1",
}
OPEN_MPI = {
    f"OMPI_COMM_WORLD_{name}": value
    for name, value in {"RANK": "3", "SIZE": "4", "LOCAL_RANK": "1", "LOCAL_SIZE": "2"}.items()
}


@pytest.mark.parametrize(
    ("environment", "expected", "several"),
    [
        ({}, None, False),
        (OPEN_MPI, (3, 4, 1, 2), True),
        ({"PMI_RANK": "0", "PMI_SIZE": "1", "MPI_LOCALRANKID": "0", "MPI_LOCALNRANKS": "1"}, (0, 1, 0, 1), False),
        (SRUN, (6, 7, 0, 1), True),
        (SRUN | {"SLURM_NODEID": "2", "PMI_RANK": "6", "PMI_SIZE": "7"}, (6, 7, 0, 2), True),
        (SRUN | OPEN_MPI, (3, 4, 1, 2), True),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "8", "SLURM_LOCALID": "0"}, None, False),  # a batch script
        ({"PMIX_RANK": "2"}, None, True),
    ],
)
def test_each_launchers_variables_are_read(environment, expected, several):
    assert (placement(environment), is_one_of_several(environment)) == (expected, several)


@pytest.mark.parametrize(
    ("masks", "quota", "share"),
    [
        ([range(16)] * 3, None, 5),
        ([range(8), range(8, 16)], None, 8),
        ([range(6)] * 3 + [range(6, 12)], None, 2),
        ([range(2)] * 3, None, 1),
        ([range(64)] * 2, 6, 3),
    ],
)
def test_ranks_divide_the_cores_that_they_have_in_common(masks, quota, share):
    assert cores.fair_share(set(masks[0]), [*map(set, masks)], quota) == share


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system does not bind processes")
@pytest.mark.parametrize(
    ("asked", "host_cores", "lifted"),
    [({}, 16, True), ({}, 2, False), ({"OMPI_MCA_hwloc_base_binding_policy": "core"}, 16, False)],
)
def test_only_a_binding_that_nobody_asked_for_and_that_wastes_cores_is_lifted(asked, host_cores, lifted):
    with (
        mock.patch.multiple(os, cpu_count=lambda: host_cores, sched_getaffinity=lambda pid: {0}),
        mock.patch.object(os, "sched_setaffinity") as bind,
    ):
        cores.lift_default_binding(2, {"OMPI_MCA_orte_bound_at_launch": "1"} | asked)
    assert bind.called == lifted
