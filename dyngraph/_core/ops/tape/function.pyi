from collections.abc import Callable

from ...tensor import Tensor

def with_gradient(op: str, result: Tensor, input: Tensor, rule: Callable[..., Tensor]) -> Tensor: ...
def record_function(
    op: str,
    arguments: tuple[object, ...],
    outputs: list[Tensor | None],
    changed: list[Tensor],
    saved: list[Tensor | None],
    backward: Callable[[list[Tensor | None], list[Tensor | None]], tuple[object, ...]],
) -> None: ...
