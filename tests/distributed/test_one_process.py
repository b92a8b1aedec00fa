"""A job of one process, which needs no launcher and no MPI."""

import copy
import os
import subprocess
import sys
from datetime import timedelta
from unittest import mock

import pytest
from mpi_jobs import PROGRAMS

import dyngraph as dg
from dyngraph import distributed as dist
from dyngraph import nn
from dyngraph.distributed import buckets, mpi


@pytest.fixture(autouse=True)
def environment():
    with mock.patch.dict(os.environ):
        yield
    if dist.is_initialized():
        dist.destroy_process_group()


@pytest.mark.slow
def test_every_collective_works_without_mpi4py(tmp_path):
    (tmp_path / "mpi4py.py").write_text("raise ImportError('not here')")
    command = [sys.executable, PROGRAMS / "harness.py", "collectives.py"]
    os.environ["PYTHONPATH"] += f"{os.pathsep}{tmp_path}"
    subprocess.run(command, cwd=tmp_path, check=True, timeout=200)
    assert "check_objects" in (tmp_path / "passed-0").read_text()


def test_a_launcher_without_mpi4py_is_told_what_to_install():
    os.environ |= {"PMI_RANK": "1", "PMI_SIZE": "2"}
    with mock.patch.dict(sys.modules, mpi4py=None), pytest.raises(RuntimeError, match=r"dyngraph\[mpi\]"):
        dist.init_process_group()


def test_a_launcher_of_another_mpi_does_not_make_many_jobs_of_one(monkeypatch):
    os.environ |= {"PMI_RANK": "1", "PMI_SIZE": "2", "MPI_LOCALRANKID": "1", "MPI_LOCALNRANKS": "2"}
    monkeypatch.setattr(mpi, "connect", lambda: mock.Mock(rank=0, size=1))
    with pytest.raises(RuntimeError, match="rank 1 of 2, but MPI sees rank 0 of 1"):
        dist.init_process_group()


def test_nothing_works_before_joining():
    for call in (dist.get_rank, dist.barrier, lambda: nn.parallel.DistributedDataParallel(nn.Linear(1, 1))):
        with pytest.raises(ValueError, match="call init_process_group first"):
            call()


@pytest.mark.parametrize("backend", [None, "gloo", "NCCL", dist.Backend.MPI, "cpu:gloo,cuda:nccl"])
def test_pytorchs_backend_names_are_taken(backend):
    dist.init_process_group(backend, rank=0, world_size=1)
    assert (dist.get_rank(), dist.get_world_size(dist.group.WORLD), os.environ["LOCAL_RANK"]) == (0, 1, "0")


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"backend": "ucc"}, ValueError, "'ucc'"),
        ({"world_size": 2, "rank": 0}, ValueError, "world_size=2, but this is rank 0 of 1; .*mpiexec"),
        ({"timeout": timedelta(0)}, ValueError, "positive"),
        ({"timeout": "1"}, TypeError, "timedelta"),
        ({"store": object()}, NotImplementedError, "store"),
    ],
)
def test_a_job_that_cannot_be_is_refused(options, kind, message):
    with pytest.raises(kind, match=message):
        dist.init_process_group(**options)
    assert not dist.is_initialized()


def test_torchruns_processes_do_not_each_train_alone():
    os.environ |= {"RANK": "1", "WORLD_SIZE": "4"}
    with pytest.raises(ValueError, match=r"world_size=4.*mpiexec"):
        dist.init_process_group()


def test_the_wrappers_change_no_bit():
    def outcome(model, wrapper):
        wrapper(x).sin().sum().backward()
        return model[0].weight.grad.tolist(), model[1].running_var.tolist()

    dist.init_process_group()
    device = "cuda" if dg.cuda.is_available() else "cpu"
    plain, x = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)).to(device), dg.randn(5, 3, device=device)
    twins = [nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(plain)) for _ in range(2)]
    expected = outcome(plain, plain)
    for twin, kind in zip(twins, (nn.parallel.DistributedDataParallel, nn.DataParallel), strict=True):
        assert outcome(twin, kind(twin)) == expected
        assert list(kind(twin).state_dict()) == [f"module.{name}" for name in plain.state_dict()]


def test_converting_keeps_the_tensors_and_the_mode():
    norm = nn.BatchNorm2d(3, momentum=None).eval()
    converted = nn.SyncBatchNorm.convert_sync_batchnorm(nn.Sequential(nn.Sequential(norm), nn.InstanceNorm2d(3)))
    new = converted[0][0]
    assert (type(new), type(converted[1])) == (nn.SyncBatchNorm, nn.InstanceNorm2d)
    assert new.weight is norm.weight and new.running_mean is norm.running_mean
    assert not new.training and new.momentum is None


@pytest.mark.parametrize(
    ("model", "options", "kind"),
    [
        (nn.ReLU(), {}, RuntimeError),
        (nn.LazyLinear(1), {}, RuntimeError),
        (nn.Linear(1, 1), {"device_ids": [0]}, ValueError),
        (nn.Linear(1, 1), {"bucket_cap_mb": -1}, ValueError),
    ],
)
def test_a_wrapper_that_cannot_work_is_refused(model, options, kind):
    dist.init_process_group()
    with pytest.raises(kind, match="DistributedDataParallel"):
        nn.parallel.DistributedDataParallel(model, **options)


def test_buckets_grow_from_the_first_layers_and_hold_one_dtype():
    def of_mebibytes(size, dtype=dg.uint8):
        return dg.empty(1, dtype=dtype).expand(int(size * 2**20))

    tensors = [of_mebibytes(0.6), of_mebibytes(0.1, dg.int8), *map(of_mebibytes, [0.6, 1, 9, 1, 1, 1, 1])]
    assert buckets.plan(tensors, 3 << 20) == [[7, 8], [4], [3, 5, 6], [1], [0, 2]]
    assert buckets.plan([*map(of_mebibytes, [0.6, 0.6, 9, 0.1])], 3 << 20) == [[2], [0, 1, 3]]


def test_a_plain_checkpoint_opens_and_says_what_it_lacks(tmp_path):
    dist.init_process_group()
    dg.save({"step": 3}, tmp_path / "plain")
    with pytest.warns(UserWarning, match="holds no rank's own state.*'noise'"):
        assert dist.load_checkpoint(tmp_path / "plain", {"noise": dg.Generator()}) == {"step": 3}
    with pytest.raises(TypeError, match=r"per_rank\['step'\]"):
        dist.save_checkpoint({}, tmp_path / "plain", {"step": 3})
