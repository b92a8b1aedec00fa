"""The gradients of a kernel that is a shortcut for a composition, where they have to be differentiable themselves."""

from collections.abc import Callable, Sequence
from typing import Any

from ...tensor import Tensor, is_grad_enabled
from ...upcalls import UPWARD
from ..define.switches import GradMode
from .variables import variable


def composed_gradients(
    composed: Callable[..., Sequence[Tensor]],
    inputs: Sequence[Tensor | None],
    needed: Sequence[bool],
    gradients: Sequence[Tensor],
) -> Sequence[Tensor | None]:
    """The inputs' gradients, by running the composition again on the tape."""
    create_graph = is_grad_enabled()
    with GradMode(True):
        # One tensor may be several inputs, and each must get only its own share.
        sources: list[Any] = [
            variable(each) if need and each is not None else each for each, need in zip(inputs, needed, strict=True)
        ]
        pairs = [pair for pair in zip(composed(*sources), gradients, strict=True) if pair[0].requires_grad]
    wanted = [each for each, need in zip(sources, needed, strict=True) if need]
    outputs, weights = zip(*pairs, strict=True)
    walk = UPWARD.find_module("dyngraph._core.engine").run_backward
    results = iter(walk("grad", outputs, weights, wanted, create_graph, create_graph, True))
    return [next(results) if need else None for need in needed]
