"""Discrete Fourier transforms, with gradients."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from .._core import NAMESPACES as _NAMESPACES

# Importing a family declares its operations.
from . import frequencies, short_time, transforms  # noqa: F401

globals().update(_NAMESPACES["fft"])

if _TYPE_CHECKING:
    from ._operations import *
