from collections.abc import Sequence
from typing import Any

from .tensor import Tensor

def run_backward(
    op: str,
    outputs: Sequence[Tensor],
    gradients: Sequence[Tensor | None],
    inputs: Sequence[Tensor] | None,
    retain_graph: bool,
    create_graph: bool,
    capture: bool,
) -> Any: ...
