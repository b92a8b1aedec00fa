from collections.abc import Callable

from ...dtypes import DType
from ...tensor import Node, Tensor

def result_form(node: Node) -> tuple[tuple[int, ...], DType]: ...
def gradient_hooks(node: Node) -> dict[object, Callable[[Tensor], Tensor | None]]: ...
