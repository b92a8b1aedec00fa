"""The table of pointwise operations. A row yields its kernels, gradients, function, methods, stub and docstring.

A value may call any other row, and a slope any row without params. `a.chain(b)` is `a * b`, but zero where `a` is
zero, even if `b` is infinite.
"""

from ..complex import add_complex_rows
from ..rows import ROWS, SPECIAL_CASES
from . import activations, arithmetic, elementary, logic, losses, reductions, special  # noqa: F401

__all__ = ["ROWS", "SPECIAL_CASES"]

add_complex_rows()
