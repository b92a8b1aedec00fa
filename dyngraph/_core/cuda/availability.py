"""Finds out, once, whether CUDA can be used."""

import functools
import importlib
from types import ModuleType

INSTALL = "install dyngraph with the extra 'cuda12' or 'cuda13', to match the driver"


@functools.cache
def survey() -> tuple[int, str]:
    """How many devices there are and, if none, what is missing and what to do."""
    try:
        seam = importlib.import_module(f"{__package__}.driver")
    except ImportError as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        return 0, f"CuPy is not installed; {INSTALL}" if missing else f"CuPy does not load ({error}); {INSTALL}"
    count, reason = seam.count_devices()
    if count:
        try:
            seam.compiler_version()
        except (ImportError, OSError, RuntimeError) as error:
            return 0, f"CuPy finds no NVRTC ({error}); {INSTALL}"
    return count, reason


def require_driver(op: str, index: int | None = None) -> ModuleType:
    count, reason = survey()
    if count == 0:
        wanted = "CUDA" if index is None else f"CUDA device cuda:{index}"
        raise RuntimeError(f"{op}: {wanted} is not available: {reason}")
    return importlib.import_module(f"{__package__}.driver")
