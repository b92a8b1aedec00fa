from ...signatures import Dims, DTypeLike
from ...tensor import Tensor

def sum(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike = None,
) -> Tensor: ...
def mean(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike = None,
) -> Tensor: ...
def reduce_unrecorded(
    op: str,
    kind: str,
    input: Tensor,
    dim: Dims,
    keepdim: bool,
    dtype: DTypeLike = None,
    divisor: float = 1.0,
    root: bool = False,
) -> Tensor: ...
