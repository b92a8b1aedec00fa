from collections.abc import Sequence
from typing import Any, Never, final

from ...tensor import Tensor

@final
class Windows:
    def __init__(self, *args: Never, **kwargs: Never) -> None: ...
    def maximum(self, return_indices: bool) -> Any: ...
    def average(self, count_include_pad: bool = True, divisor_override: int | None = None) -> Tensor: ...

def sliding_windows(
    op: str,
    rank: int,
    input: Tensor,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None,
    padding: int | Sequence[int],
    dilation: int | Sequence[int],
    ceil_mode: bool,
) -> Windows: ...
def adaptive_windows(op: str, rank: int, input: Tensor, output_size: int | Sequence[int | None]) -> Windows: ...
