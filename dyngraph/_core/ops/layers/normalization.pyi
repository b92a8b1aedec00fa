from ...tensor import Tensor

def standardize(
    op: str, input: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor]: ...
