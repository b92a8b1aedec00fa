from collections.abc import Callable, Iterable
from typing import Any

from ...tensor import Node, Tensor

def with_gradient(
    op: str,
    result: Tensor,
    input: Tensor,
    rule: Callable[..., Tensor],
    tangent: Callable[..., Tensor] | None = None,
) -> Tensor: ...
def as_linear_map(node: Node) -> tuple[Callable[..., Any], list[Any]] | None: ...
def record_function(
    op: str,
    arguments: tuple[object, ...],
    outputs: list[Tensor | None],
    changed: list[Tensor],
    saved: list[Tensor | None],
    backward: Callable[[list[Tensor | None], list[Tensor | None]], tuple[object, ...]],
    jvp: Callable[[list[Tensor | None], list[Tensor | None]], Iterable[Tensor | None]] | None = None,
) -> None: ...
