from collections.abc import Sequence
from typing import Any

from ...tensor import Tensor
from ..create.random import Philox

def has_fused_kernels(tensor: Tensor) -> bool: ...
def takes_halves(tensor: Tensor) -> bool: ...
def mends_products(tensor: Tensor) -> bool: ...
def mend_product(product: Tensor, a: Tensor, b: Tensor) -> None: ...
def attention_kernel(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    grad: Tensor | None,
    batch: tuple[int, ...],
    causal: bool,
    scale: float,
    p: float,
    draws: Philox,
) -> Any: ...
def recurrence_kernel(
    kind: str,
    sizes: Sequence[int],
    reverse: bool,
    weight: Tensor,
    bias: Tensor | None,
    gates: Tensor,
    previous: Tensor,
    memory: Tensor,
    outputs: Tensor,
    hidden: Tensor,
    cell: Tensor,
    gates_gradient: Tensor | None = None,
    memory_gradient: Tensor | None = None,
) -> None: ...
