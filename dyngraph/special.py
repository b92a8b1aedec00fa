"""Special functions under SciPy's names."""

from ._core.formulas import ROWS
from ._core.ops.arithmetic import Operand, where
from ._core.ops.checks import as_tensor_operand
from ._core.ops.copying import deliver
from ._core.ops.numerics import logit, polygamma
from ._core.ops.pointwise import OPERATIONS, Operation
from ._core.ops.softmax import log_softmax, softmax
from ._core.ops.statistics import logsumexp
from ._core.ops.table_functions import digamma, erf, erfc, erfinv, exp2, expm1, lgamma, log1p, sigmoid, sinc, xlogy
from ._core.tensor import Tensor

__all__ = [
    "digamma", "entr", "erf", "erfc", "erfinv", "exp2", "expit", "expm1", "gammaln", "log1p", "log_softmax", "logit",
    "logsumexp", "ndtr", "polygamma", "psi", "sinc", "softmax", "xlog1py", "xlogy",
]  # fmt: skip

_NDTR = Operation(ROWS["normal_cdf"], "ndtr")

expit = sigmoid
gammaln = lgamma
psi = digamma


def entr(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """-input * log(input), with 0 at 0 and -inf below."""
    return deliver("entr", where(as_tensor_operand("entr", input) < 0, float("-inf"), 0 - xlogy(input, input)), out)


def ndtr(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The probability that a standard normal lies below the input."""
    return deliver("ndtr", _NDTR.run(input), out)


def xlog1py(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """input * log1p(other), and 0 where the input is 0."""
    return deliver("xlog1py", OPERATIONS["xlog1py"].run(input, other), out)
