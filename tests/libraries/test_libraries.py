"""Jobs of other libraries give PyTorch's numbers, and their checkpoints go both ways. `make test-libraries` runs this.

Each job has a process of its own. One Python has the libraries and PyTorch; the other has them and `dyngraph link`.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
WITH_TORCH, LINKED = os.environ["DYNGRAPH_TORCH_PYTHON"], os.environ["DYNGRAPH_LINKED_PYTHON"]
ENGINES = {"torch": [WITH_TORCH], "run": [WITH_TORCH, "-m", "dyngraph", "run"], "linked": [LINKED]}
# The libraries are installed without bytecode, so that only what the jobs import is compiled, and that once.
SETTINGS = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}
# The two ways in share nearly all their code, so only these files take both.
ALSO_UNDER_RUN = ("jobs_applied.py", "jobs_scientific.py")


def functions(pattern, prefix):
    found = ((file, re.findall(rf"^def {prefix}(\w+)", file.read_text(), re.M)) for file in sorted(HERE.glob(pattern)))
    return [pytest.param(file, name, id=f"{file.stem}-{name}") for file, names in found for name in names]


def numbers(engine, folder, file, function, *arguments):
    output = folder / "numbers.json"
    done = subprocess.run(
        [*ENGINES[engine], HERE / "serve.py", file, function, output, *arguments],
        cwd=folder,
        env=os.environ | SETTINGS,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, f"{engine}: {done.stderr[-4000:]}"
    result = json.loads(output.read_text())
    assert ("dyngraph" in result["version"]) == (engine != "torch")
    return result["values"]


def assert_alike(found, expected, engine):
    assert len(found) == len(expected) > 0
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5, equal_nan=False, err_msg=engine)


@pytest.mark.parametrize(("file", "name"), functions("checkpoints.py", "continue_"))
def test_a_checkpoint_of_either_engine_resumes_alike_on_both(file, name, tmp_path):
    """The first process trains from nothing, and each later one goes on from the checkpoint before it."""
    folders = {step: tmp_path / step for step in ("first", "theirs", "ours")}
    folders["first"].mkdir()
    numbers("torch", tmp_path, file, f"continue_{name}", folders["first"])
    for step in ("theirs", "ours"):
        shutil.copytree(folders["first"], folders[step])
    expected = numbers("torch", tmp_path, file, f"continue_{name}", folders["theirs"])
    assert_alike(numbers("linked", tmp_path, file, f"continue_{name}", folders["ours"]), expected, "from PyTorch")
    expected = numbers("torch", tmp_path, file, f"continue_{name}", folders["theirs"])
    assert_alike(numbers("torch", tmp_path, file, f"continue_{name}", folders["ours"]), expected, "to PyTorch")


@pytest.mark.parametrize(("file", "name"), functions("jobs_*.py", "job_"))
def test_a_job_gives_pytorchs_numbers(file, name, tmp_path):
    expected = numbers("torch", tmp_path, file, f"job_{name}")
    for engine in ("linked", "run") if file.name in ALSO_UNDER_RUN else ("linked",):
        assert_alike(numbers(engine, tmp_path, file, f"job_{name}"), expected, engine)
