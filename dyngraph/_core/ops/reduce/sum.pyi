from ...tensor import Tensor
from ..create.factories import DTypeLike
from .statistics import Dims

def sum(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike = None,
    axis: Dims = None,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor: ...
def mean(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike = None,
    axis: Dims = None,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor: ...
def reduce(
    op: str,
    kind: str,
    input: Tensor,
    dim: Dims,
    keepdim: bool,
    dtype: DTypeLike = None,
    divisor: float = 1.0,
    root: bool = False,
) -> Tensor: ...
