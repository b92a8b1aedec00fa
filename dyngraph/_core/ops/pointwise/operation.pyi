from collections.abc import Callable
from typing import final

from ...dtypes import DType
from ...tables.rows import Row
from ...tensor import Tensor

@final
class Operation:
    def __init__(self, row: Row, name: str | None = None) -> None: ...
    @property
    def row(self) -> Row: ...
    def run(
        self,
        a: Tensor | complex,
        b: Tensor | complex | None = None,
        c: Tensor | complex | None = None,
        params: tuple[float, ...] = (),
        in_place: bool = False,
        dtype: DType | None = None,
    ) -> Tensor: ...
    def function(self, in_place: bool) -> Callable[..., Tensor]: ...

OPERATIONS: dict[str, Operation]

def accepts(value: object) -> bool: ...
def chain(input: Tensor, other: Tensor | complex) -> Tensor: ...
def conj(input: Tensor) -> Tensor: ...
def evaluate_row(name: str, operands: tuple[Tensor, ...], *params: float) -> Tensor: ...
