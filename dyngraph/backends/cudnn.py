"""Whether convolutions on a GPU may use TF32. The rest are hints: it is `cuda.set_cudnn` that turns cuDNN on."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace

from .._core import cuda_convolution_settings
from ._precision import Precision


class _Convolution(Precision):
    _settings = cuda_convolution_settings


class _Module(_Convolution, ModuleType):
    pass


sys.modules[__name__].__class__ = _Module

# The class's properties come before these two, which are here for whatever lists the module's names.
allow_tf32 = False
fp32_precision = "ieee"
benchmark = False
benchmark_limit = None
deterministic = True
enabled = False
conv = _Convolution()
rnn = SimpleNamespace(fp32_precision="none")


def is_available() -> bool:
    """No: programs ask this before they call what only PyTorch has."""
    return False


def version() -> None:
    """None, as where PyTorch has no cuDNN."""


@contextmanager
def flags(*values: object, allow_tf32: bool | None = None, **hints: object) -> Iterator[None]:
    """A block with other settings."""
    before = conv.allow_tf32
    conv.allow_tf32 = before if allow_tf32 is None else allow_tf32
    try:
        yield
    finally:
        conv.allow_tf32 = before
