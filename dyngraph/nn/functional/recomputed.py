"""Functions whose intermediates are far larger than their operands go block by block, and keep none of them."""

from collections.abc import Callable
from typing import Any

from ..._core import Tensor, composed_gradients
from ...autograd.function import Function
from .operands import full_precision

# The elements of a block's intermediate. A GPU wants enough work for each launch.
BLOCK_ELEMENTS = {"cpu": 1 << 20, "cuda": 1 << 24, "meta": 1 << 62}


def block_length(like: Tensor, elements_each: int) -> int:
    """How many items of that size go into a block."""
    return max(BLOCK_ELEMENTS[like.device.type] // max(elements_each, 1), 1)


class Recomputed(Function):
    """`function(*tensors)`, without autocast. Only the tensors are saved, and backward calls it again."""

    @staticmethod
    def forward(ctx: Any, function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
        ctx.function = function
        ctx.save_for_backward(*tensors)
        with full_precision(tensors[0]):
            return function(*tensors)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        tensors, needed = ctx.saved_tensors, ctx.needs_input_grad[1:]
        with full_precision(tensors[0]):
            return None, *composed_gradients(lambda *given: [ctx.function(*given)], tensors, needed, [gradient])
