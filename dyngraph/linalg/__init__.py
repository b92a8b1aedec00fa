"""Linear algebra on matrices and batches of them, with gradients."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from .._core import NAMESPACES as _NAMESPACES
from .._core import LinAlgError as LinAlgError
from .._core import matmul as matmul

# Importing a family declares its operations.
from . import (  # noqa: F401
    decompositions,
    definite,
    determinants,
    elimination,
    householder,
    indefinite,
    iterative,
    least_squares,
    low_rank,
    methods,
    norms,
    products,
    systems,
)

globals().update(_NAMESPACES["linalg"])

if _TYPE_CHECKING:
    from ._operations import *
