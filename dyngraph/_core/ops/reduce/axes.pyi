from collections.abc import Callable
from typing import final

from ...signatures import Dims, DTypeLike
from ...tensor import Tensor

@final
class Axes:
    op: str
    dims: tuple[int, ...] | None
    count: int
    def __new__(cls, op: str, input: Tensor, dim: Dims, keepdim: bool) -> Axes: ...
    def fold(
        self, kind: str, input: Tensor, dtype: DTypeLike = None, divisor: float = 1.0, root: bool = False
    ) -> Tensor: ...
    def fold_row(
        self,
        kind: str,
        row: str,
        operands: tuple[Tensor | float, ...],
        dtype: DTypeLike = None,
        divisor: float = 1.0,
        root: bool = False,
        param: float = 0.0,
    ) -> Tensor: ...
    def truths(self, kind: str, input: Tensor) -> Tensor: ...
    def kept(self, result: Tensor) -> Tensor: ...
    def finished(
        self, kept: Tensor, input: Tensor | None = None, rule: Callable[..., Tensor] | None = None
    ) -> Tensor: ...

def all_finite(tensor: Tensor) -> bool: ...
def same_elements(first: Tensor, second: Tensor) -> bool: ...
