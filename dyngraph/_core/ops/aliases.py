"""NumPy's names for pointwise operations, as functions and as methods."""

from ..tensor import Tensor, install
from . import arithmetic
from . import table_functions as table

absolute = table.abs
arccos = table.acos
arccosh = table.acosh
arcsin = table.asin
arcsinh = table.asinh
arctan = table.atan
arctan2 = table.atan2
arctanh = table.atanh
fix = table.trunc
greater = table.gt
greater_equal = table.ge
less = table.lt
less_equal = table.le
multiply = table.mul
negative = table.neg
not_equal = table.ne
sgn = table.sign
divide = arithmetic.div
subtract = arithmetic.sub
true_divide = arithmetic.div

for _alias, _function in list(globals().items()):
    if getattr(_function, "__module__", None) in (table.__name__, arithmetic.__name__):
        install(_alias, _function)
        install(f"{_alias}_", getattr(Tensor, f"{_function.__name__}_"))
