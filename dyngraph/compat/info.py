"""What a bug report needs to say about the machine and the installation."""

import inspect
import os
import platform
import re
from collections.abc import Callable
from functools import partial
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path

from .. import __version__, cuda
from .._core import Tensor
from .._diagnostics.configuration import config

REQUIRED = ("numpy", "xxhash", "ml_dtypes")
EXTRAS = {
    "vision": ("pillow",),
    "download": ("pooch",),
    "tensorboard": ("tensorboardX",),
    "mpi": ("mpi4py",),
    "cuda12": ("cupy-cuda12x",),
    "cuda13": ("cupy-cuda13x",),
    "examples": (
        "charset-normalizer",
        "gymnasium",
        "huggingface-hub",
        "matplotlib",
        "scikit-learn",
        "tokenizers",
        "tqdm",
    ),
}


def _versions(packages: tuple[str, ...]) -> str:
    def version(package: str) -> str:
        try:
            return metadata.version(package)
        except metadata.PackageNotFoundError:
            return "not installed"

    return ", ".join(f"{package} {version(package)}" for package in packages)


def _cpu() -> str:
    listing = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.*)", listing.read_text(), re.MULTILINE) if listing.exists() else None
    return f"{model[1] if model else platform.processor() or platform.machine()}, {os.cpu_count()} logical cores"


def _instruction_set() -> str:
    return f"{config()['isa']} (available: {', '.join(config()['available_isas'])})"


def _compiler() -> str:
    """Compilers sign what they build. Clang's output also has the mark of GCC's start-up files."""
    binary = Path(inspect.getfile(Tensor)).read_bytes()
    mark = re.search(rb"clang version [ -~]+", binary) or re.search(rb"GCC: [ -~]+", binary)
    return mark[0].decode() if mark else "unknown"


def _cuda() -> str:
    return "; ".join(map(cuda.device_query, cuda.device_ids())) if cuda.is_available() else cuda.device_query()


def _mpi() -> str:
    if not find_spec("mpi4py"):
        return "unavailable: mpi4py is not installed"
    import_module("mpi4py").rc.initialize = False
    return str(import_module("mpi4py.MPI").Get_library_version()).strip("\0").splitlines()[0]


def _environment() -> str:
    names = sorted(name for name in os.environ if re.match("DYNGRAPH_|OMP_NUM_THREADS$|CUDA_VISIBLE_DEVICES$", name))
    return " ".join(f"{name}={os.environ[name]}" for name in names) or "nothing set"


FACTS: dict[str, Callable[[], object]] = {
    "dyngraph": lambda: f"{__version__} in {Path(__file__).parents[1]}",
    "Python": lambda: f"{platform.python_implementation()} {platform.python_version()}",
    "System": platform.platform,
    "CPU": _cpu,
    "Instruction set": _instruction_set,
    "Threads": lambda: config()["threads"],
    "Compiler": _compiler,
    "CUDA": _cuda,
    "MPI": _mpi,
    "Environment": _environment,
    "Requirements": partial(_versions, REQUIRED),
    **{f"Extra {extra}": partial(_versions, packages) for extra, packages in EXTRAS.items()},
}


def info() -> None:
    """Print each fact. A part that is broken says why, and does not hide the rest."""
    for name, find in FACTS.items():
        try:
            fact = find()
        except Exception as error:
            fact = f"unavailable: {' '.join(str(error).split())}"
        print(f"{name + ':':19}{fact}")
