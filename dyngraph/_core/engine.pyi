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
def queue_callback(callback: Callable[[], object]) -> None: ...
def watch_rules(watcher: Callable[[Node, Callable[[], object]], object] | None) -> None: ...
def is_accumulating() -> bool: ...
