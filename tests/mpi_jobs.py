"""Real `mpiexec` jobs on this machine. Starting one is slow, so a program holds many checks and is run once."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "distributed" / "programs"
MPIEXEC = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]))

# Open MPI 4 and 5: allow root and more ranks than cores, and keep the data in shared memory.
SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_btl": "self,vader",
    "OMP_NUM_THREADS": "1",
}


def mpiexec(ranks, *arguments, options=("--bind-to", "none"), cwd=None, timeout=240, **variables):
    """Run Python with these arguments on each rank. Keywords are environment variables; None removes one."""
    if MPIEXEC is None or find_spec("mpi4py") is None:
        pytest.skip("MPI is not installed: these tests need mpiexec and mpi4py")
    command = [MPIEXEC, *options, "-n", str(ranks), sys.executable, *map(str, arguments)]
    with tempfile.TemporaryDirectory() as session:  # Jobs that start together race to make a shared one.
        merged = os.environ | SETTINGS | {"OMPI_MCA_orte_tmpdir_base": session} | variables
        environment = {name: str(value) for name, value in merged.items() if value is not None}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, cwd=cwd, env=environment, text=True, **pipes) as job:
            try:
                output, errors = job.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                job.terminate()  # Unlike a kill, this lets mpiexec end the ranks.
                pytest.fail(f"the job hung:\n{''.join(job.communicate())}")
    return subprocess.CompletedProcess(command, job.returncode, output, errors)


def run_checks(program, ranks, *arguments):
    """Run every `check_` function of a program on every rank. The first that fails ends the job with its traceback."""
    expected = re.findall(r"^def (check_\w+)", (PROGRAMS / program).read_text(), re.MULTILINE)
    with tempfile.TemporaryDirectory() as folder:
        job = mpiexec(ranks, PROGRAMS / "harness.py", program, *arguments, cwd=folder)
        assert job.returncode == 0, job.stdout + job.stderr
        assert [path.read_text().split() for path in Path(folder).glob("passed-*")] == [expected] * ranks
