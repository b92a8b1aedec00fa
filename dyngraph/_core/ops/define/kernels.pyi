from collections.abc import Callable, Sequence
from typing import Any

from ...tensor import Tensor

def call_kernel(name: str, *arguments: object) -> int: ...
def foreign(
    op: str,
    function: Callable[..., Any],
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    *,
    in_place: bool = False,
) -> None: ...
def address_of(tensor: Tensor) -> int: ...
def require_all(valid: Tensor, error: type[Exception], message: str) -> None: ...
def count_change(op: str, tensor: Tensor) -> None: ...
