from collections.abc import Callable, Sequence
from typing import Any

from .tensor import Node, Tensor

def run_backward(
    op: str,
    outputs: Sequence[Tensor | Node],
    gradients: Sequence[Tensor | None],
    inputs: Sequence[Tensor | Node] | None,
    retain_graph: bool,
    create_graph: bool,
    capture: bool,
) -> Any: ...
def pull_through(
    node: Node, grad: Tensor, wanted: list[bool], notes: dict[Any, Any] | None = None
) -> list[Tensor | None]: ...
def run_within(
    outer: Any,
    seeds: list[tuple[Node, Tensor]],
    stops: list[Node],
    wanted: list[bool],
    sharing: list[tuple[Any, ...]],
    is_reused: bool,
) -> tuple[list[Tensor | None], dict[int, Tensor]]: ...
def walk_notes() -> dict[Any, Any]: ...
def count_awaited(nodes: Sequence[Node]) -> int: ...
def queue_callback(callback: Callable[[], object]) -> None: ...
def watch_rules(watcher: Callable[[Node, Callable[[], object]], object] | None) -> None: ...
def order_streams_with(function: Callable[[bool], None]) -> None: ...
def is_accumulating() -> bool: ...
