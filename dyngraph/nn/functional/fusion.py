"""A kernel that stands for a composition of operations, which in turn gives the gradients that the kernel cannot."""

from collections.abc import Callable, Sequence
from typing import Any

from ..._core import Tensor, all_finite, is_grad_enabled, is_recording, variable
from ...autograd.grad_mode import enable_grad
from ...autograd.gradients import grad


def fused_or_composed(
    fused: Callable[[], Sequence[Tensor | None]],
    composed: Callable[..., Sequence[Tensor]],
    inputs: Sequence[Tensor | None],
    needed: Sequence[bool],
    gradients: Sequence[Tensor],
) -> Sequence[Tensor | None]:
    """The inputs' gradients. The composition can be recorded, and keeps a NaN out of where its gradient is zero."""
    if not is_recording():
        found = fused()
        # A gradient that arrives spoilt, as on a step that `GradScaler` will skip, is beyond the composition's help.
        if all(each is None or all_finite(each) for each in found) or not all(map(all_finite, gradients)):
            return found
    return composed_gradients(composed, inputs, needed, gradients)


def composed_gradients(
    composed: Callable[..., Sequence[Tensor]],
    inputs: Sequence[Tensor | None],
    needed: Sequence[bool],
    gradients: Sequence[Tensor],
) -> Sequence[Tensor | None]:
    """The inputs' gradients, by running the composition again on the tape."""
    create_graph = is_grad_enabled()
    with enable_grad():
        # One tensor may be several inputs, and each must get only its own share.
        sources: list[Any] = [
            variable(each) if need and each is not None else each for each, need in zip(inputs, needed, strict=True)
        ]
        pairs = [pair for pair in zip(composed(*sources), gradients, strict=True) if pair[0].requires_grad]
    wanted = [each for each, need in zip(sources, needed, strict=True) if need]
    outputs, weights = zip(*pairs, strict=True)
    results = iter(grad(outputs, wanted, weights, create_graph=create_graph, allow_unused=True))
    return [next(results) if need else None for need in needed]
