"""The GPU toolkits of this installation."""

from importlib import metadata

from .cuda import is_available


def _toolkit() -> str | None:
    """The release that a CUDA extra installed, if there is a device to use it."""
    found = next(iter(metadata.distributions(name="cuda-toolkit")), None) if is_available() else None
    return ".".join(found.version.split(".")[:2]) if found else None


cuda = _toolkit()
hip = xpu = rocm = None
debug = False
