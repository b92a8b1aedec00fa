"""Linear algebra on matrices and batches of them, with gradients."""

from .decompositions import cholesky, eigh, eigvalsh, qr, svd, svdvals
from .determinants import det, slogdet
from .lapack import LinAlgError
from .least_squares import lstsq, matrix_rank, pinv
from .norms import cond, matrix_norm, norm, vecdot, vector_norm
from .products import cross, diagonal, matmul, matrix_exp, matrix_power, multi_dot, vander
from .systems import inv, solve, solve_triangular

__all__ = [
    "LinAlgError", "cholesky", "cond", "cross", "det", "diagonal", "eigh", "eigvalsh", "inv", "lstsq", "matmul",
    "matrix_exp", "matrix_norm", "matrix_power", "matrix_rank", "multi_dot", "norm", "pinv", "qr", "slogdet", "solve",
    "solve_triangular", "svd", "svdvals", "vander", "vecdot", "vector_norm",
]  # fmt: skip
