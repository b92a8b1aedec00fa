"""Real jobs of several processes. The checks that run on their ranks are in `programs/`."""

import os
import re
from pathlib import Path

import pytest
from mpi_jobs import PROGRAMS, mpiexec, run_checks

import dyngraph as dg

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("program", ["collectives.py", "ranks.py", "training.py"])
def test_every_check_holds_on_every_rank(program, ranks):
    run_checks(program, ranks)


@pytest.mark.parametrize("backend", ["nccl", "gloo"])
@pytest.mark.parametrize("program", ["collectives.py", "training.py"])
def test_every_check_holds_for_cuda_tensors(cuda, program, backend):
    if backend == "nccl" and (dg.cuda.device_count() < 2 or not dg.distributed.is_nccl_available()):
        pytest.skip("needs NCCL and a second CUDA device")
    run_checks(program, 2, "cuda", backend)


def test_buffers_may_be_over_two_gigabytes():
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 12 << 30:
        pytest.skip("needs 12 GiB of memory")
    run_checks("huge.py", 2)


def test_a_program_may_start_and_end_mpi_itself_or_tell_mpi4py_not_to():
    job = mpiexec(2, PROGRAMS / "own_mpi.py", timeout=90)
    assert job.returncode == 0, job.stdout + job.stderr


def final_bytes(path):
    return [each.read_bytes() for each in sorted(path.parent.glob(f"{path.name}.final*"))]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    path = tmp_path_factory.mktemp("unbroken") / "run"
    job = mpiexec(3, PROGRAMS / "job.py", path)
    assert job.returncode == 0, job.stderr
    return path


@pytest.mark.parametrize(
    ("fault", "report"),
    [
        ("raise", r"(?s)Traceback.*rank 1 of 3 ends the job: ZeroDivisionError"),
        ("kill", r"(?i)rank 1 .*(signal 9|killed)"),
        ("exit", r"rank 1 exited, while rank [02] was waiting"),
        ("stall", r"timed out after 1 s: rank [02] was waiting for rank 1"),
        ("kill while saving", r"(?i)rank 0 .*(signal 9|killed)"),
    ],
)
def test_a_fault_ends_the_job_and_names_the_rank_and_resuming_ends_on_the_same_bytes(unbroken, tmp_path, fault, report):
    path = tmp_path / "run"
    job = mpiexec(3, PROGRAMS / "job.py", path, fault, timeout=90)
    assert job.returncode != 0 and re.search(report, job.stdout + job.stderr), job.stdout + job.stderr
    assert dg.load(path)["steps"] == 7 and not final_bytes(path)
    job = mpiexec(3, PROGRAMS / "job.py", path)
    assert job.returncode == 0, job.stderr
    assert final_bytes(path) == final_bytes(unbroken) == final_bytes(unbroken)[:1] * 3


def test_a_checkpoint_opens_at_another_size_and_says_what_differs(unbroken, tmp_path):
    path = tmp_path / "run"
    path.write_bytes(unbroken.read_bytes())
    job = mpiexec(2, PROGRAMS / "job.py", path)
    assert job.returncode == 0, job.stderr
    assert len(re.findall(r"saved by 3 ranks, and this job has 2\..*generators, 'loader'", job.stderr)) == 1
    assert dg.load(path)["steps"] == 12 + 6


FAILING_SCRIPT = """
import dyngraph.distributed as dist

dist.init_process_group()
if dist.get_rank() == 1:
    log = open("log", "w")
    log.write("step 1")
    raise ValueError
dist.barrier()
"""


def test_a_rank_that_raises_keeps_what_it_wrote(tmp_path):
    (tmp_path / "script.py").write_text(FAILING_SCRIPT)
    assert mpiexec(2, "script.py", cwd=tmp_path).returncode != 0
    assert (tmp_path / "log").read_text() == "step 1"


TORCHRUN_SCRIPT = """
import os
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data.distributed import DistributedSampler

rank, local_rank, size = (int(os.environ[name]) for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE"))
dist.init_process_group(backend="gloo", init_method="env://", rank=rank, world_size=size)
model = DDP(torch.nn.Linear(1, 1))
x = torch.tensor([list(DistributedSampler(range(4), shuffle=False))]).float()
model(x.T).sum().backward()
with open(f"rank{rank}", "w") as file:
    print(local_rank, size, model.module.weight.grad.item(), torch.get_num_threads(), file=file)
dist.destroy_process_group()
"""


@pytest.mark.parametrize("options", [(), ("--bind-to", "none")])
def test_a_script_for_torchrun_runs_unedited_and_its_ranks_share_the_cores(tmp_path, options):
    (tmp_path / "script.py").write_text(TORCHRUN_SCRIPT)
    job = mpiexec(2, "-m", "dyngraph", "run", "script.py", options=options, cwd=tmp_path, OMP_NUM_THREADS=None)
    assert job.returncode == 0, job.stderr
    found = [Path(tmp_path, f"rank{rank}").read_text().split() for rank in range(2)]
    assert [each[:3] for each in found] == [["0", "2", "3.0"], ["1", "2", "3.0"]]
    assert sum(int(each[3]) for each in found) <= max(os.cpu_count(), 2)
