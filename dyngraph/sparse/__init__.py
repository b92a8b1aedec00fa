"""Sparse tensors in the layouts COO, CSR and CSC. Memory follows the number of entries."""

# The methods must exist before their handlers name them.
from . import operations  # isort: skip  # noqa: F401
from .._core import NAMESPACES
from . import factories, gradients, methods, pointwise, shapes, solvers  # noqa: F401
from .construction import check_sparse_tensor_invariants
from .construction import without_entries as without_entries
from .products import addmm, mm, sampled_addmm
from .protocols import parts_of as parts_of
from .protocols import rebuild as rebuild
from .reductions import log_softmax, softmax, sum
from .tensor import HANDLERS

__all__ = ["addmm", "check_sparse_tensor_invariants", "log_softmax", "mm", "sampled_addmm", "softmax", "sum"]

# These were written for sparse arguments.
HANDLERS.update({each: each.function for each in NAMESPACES["sparse"].values()})
