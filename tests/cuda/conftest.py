import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import dyngraph as dg

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def two_devices(cuda):
    if dg.cuda.device_count() < 2:
        pytest.skip("needs a second CUDA device")


@pytest.fixture
def cupy(cuda):
    import cupy

    return cupy


@pytest.fixture
def machine(cupy):
    if not hasattr(cupy, "machine"):
        pytest.skip("needs the emulator")
    return cupy.machine


@pytest.fixture
def real_cupy():
    """It needs no device."""
    cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
    if hasattr(cupy, "machine"):
        pytest.skip("the emulator hides the real CuPy")
    return cupy


@pytest.fixture
def python():
    """Runs a script in a new process, and returns what it prints. Keywords are environment variables."""

    def run(script, *arguments, status=0, **variables):
        path = os.pathsep.join(
            filter(None, [str(variables.pop("PYTHONPATH", os.environ.get("PYTHONPATH", ""))), str(ROOT)])
        )
        environment = {**os.environ, "PYTHONPATH": path, **variables}
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)],
            env={name: str(value) for name, value in environment.items()},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout.strip()

    return run
