"""Linear algebra on matrices and batches of them, with gradients."""

from .decompositions import cholesky, eigh, eigvalsh, qr, svd, svdvals
from .determinants import det, slogdet
from .lapack import LinAlgError
from .least_squares import lstsq, matrix_rank, pinv
from .norms import matrix_norm, norm, vecdot, vector_norm
from .systems import inv, solve, solve_triangular

__all__ = [
    "LinAlgError", "cholesky", "det", "eigh", "eigvalsh", "inv", "lstsq", "matrix_norm", "matrix_rank", "norm", "pinv",
    "qr", "slogdet", "solve", "solve_triangular", "svd", "svdvals", "vecdot", "vector_norm",
]  # fmt: skip
