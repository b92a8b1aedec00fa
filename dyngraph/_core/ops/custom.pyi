from collections.abc import Callable

from ..tensor import Tensor

def with_gradient(op: str, result: Tensor, input: Tensor, rule: Callable[..., Tensor]) -> Tensor: ...
