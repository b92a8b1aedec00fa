from collections.abc import Sequence

from ...tensor import Tensor

def cat(
    tensors: Sequence[Tensor], dim: int | None = None, *, axis: int | None = None, out: Tensor | None = None
) -> Tensor: ...
def stack(
    tensors: Sequence[Tensor], dim: int | None = None, *, axis: int | None = None, out: Tensor | None = None
) -> Tensor: ...
