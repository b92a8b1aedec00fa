from collections.abc import Sequence

from ...tensor import Tensor

def as_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor: ...
