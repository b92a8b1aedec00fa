"""A kernel that stands for a composition of operations, which in turn gives the gradients that the kernel cannot."""

from collections.abc import Callable, Sequence

from ..._core import Tensor, all_finite, composed_gradients, is_recording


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
