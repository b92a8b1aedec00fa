"""Installs the package as a user would, into a new environment, and trains the CNN from outside the checkout.

`wheel` leaves in dist/ an sdist and the wheel that was built from it. `git` installs the last commit.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DIST = ROOT / "dist"
MAX_WHEEL_BYTES = 10_000_000
MIN_ACCURACY = 0.97
# What is read at run time, by Python, a type checker or NVRTC.
SHIPPED = ("**/*.py", "**/*.pyi", "py.typed", "_core/scalar/*.h", "_core/cuda/kernels/*")
# tools/stubs.py writes these during the build, so a fresh checkout lacks them.
GENERATED_STUBS = (
    "_operations.pyi", "fft/_operations.pyi",
    "linalg/_operations.pyi", "nn/functional/_operations.pyi", "_core/tensor.pyi",
    "_core/ops/pointwise/functions.pyi", "_core/ops/pointwise/activations.pyi",
)  # fmt: skip


def run(*command: str | Path, cwd: Path = ROOT) -> str:
    print("+", *command, flush=True)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}exit status {done.returncode}")
    return done.stdout


def wheel_faults(wheel: Path, package: Path) -> Iterator[str]:
    """What is wrong with a wheel of the package in this directory."""
    if (size := wheel.stat().st_size) > MAX_WHEEL_BYTES:
        yield f"{wheel.name} has {size:,} bytes, and the limit is {MAX_WHEEL_BYTES:,}"
    with zipfile.ZipFile(wheel) as archive:
        names = {re.sub(r"\.[^/]+\.so$", ".so", name) for name in archive.namelist()}
    paths = {path for pattern in SHIPPED for path in package.glob(pattern)}
    paths |= {package / name for name in GENERATED_STUBS if (package / name).parent.is_dir()}
    paths |= {path.with_suffix(".so") for path in package.rglob("*.pyx")}
    for name in sorted({path.relative_to(package.parent).as_posix() for path in paths} - names):
        yield f"{wheel.name} lacks {name}"


def build_sdist(folder: Path) -> Path:
    # A new environment's Cython would translate every module of the checkout again, for nothing.
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", folder)
    return next(folder.glob("*.tar.gz"))


def build_wheel(folder: Path) -> Path:
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-cache-dir", "--wheel-dir", folder, build_sdist(folder))
    wheel = next(folder.glob("*.whl"))
    shutil.rmtree(DIST, ignore_errors=True)
    DIST.mkdir()
    shutil.copy(next(folder.glob("*.tar.gz")), DIST)
    if sys.platform == "linux":
        run(sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", DIST, wheel)
    else:
        shutil.copy(wheel, DIST)
    wheel = next(DIST.glob("*.whl"))
    if faults := list(wheel_faults(wheel, ROOT / "dyngraph")):
        sys.exit("\n".join(faults))
    print(f"{wheel.name}: {wheel.stat().st_size / 1e6:.1f} MB")
    return wheel


def install_and_train(url: str, folder: Path) -> None:
    python = folder / "venv/bin/python"
    run(sys.executable, "-m", "venv", folder / "venv")
    run(python, "-m", "pip", "install", "--no-compile", f"dyngraph[examples] @ {url}", cwd=folder)
    origin = run(python, "-c", "import dyngraph; print(dyngraph.__file__)", cwd=folder).strip()
    if not Path(origin).resolve().is_relative_to(folder.resolve()):
        sys.exit(f"imported {origin}, which is not the installed copy")
    shutil.copytree(ROOT / "examples", folder / "examples")
    output = run(python, "examples/train_cnn.py", cwd=folder)
    accuracy = re.search(r"test accuracy ([\d.]+)", output)
    if not accuracy or float(accuracy[1]) < MIN_ACCURACY:
        sys.exit(f"{output}expected a test accuracy of at least {MIN_ACCURACY}")
    print(accuracy[0])


ROUTES: dict[str, Callable[[Path], str]] = {
    "wheel": lambda folder: build_wheel(folder).as_uri(),
    "sdist": lambda folder: build_sdist(folder).as_uri(),
    # Beside a package's name, pip 23 takes no such address without a host.
    "git": lambda folder: ROOT.as_uri().replace("file://", "git+file://localhost"),
}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("routes", nargs="+", choices=ROUTES)
    for route in parser.parse_args().routes:
        with tempfile.TemporaryDirectory() as name:
            install_and_train(ROUTES[route](Path(name)), Path(name))
