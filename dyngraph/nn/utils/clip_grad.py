"""Gradient clipping."""

import warnings
from collections.abc import Iterable, Iterator

from ..._core.ops.checks import as_tensor_operand
from ..._core.ops.creation import tensor
from ..._core.ops.joining import stack
from ..._core.ops.reductions import reduce
from ..._core.tensor import Tensor

__all__ = ["clip_grad_norm_", "clip_grad_value_"]


def _gradients(op: str, parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    """The gradients, detached so that changes to them are not recorded. A parameter given twice counts once."""
    given = [parameters] if isinstance(parameters, Tensor) else [as_tensor_operand(op, each) for each in parameters]
    if not given and isinstance(parameters, Iterator):
        warnings.warn(f"{op}: got an empty generator, so nothing is clipped; was it used before?", stacklevel=3)
    return [grad.detach() for each in dict.fromkeys(given) if (grad := each.grad) is not None]


def _norm(values: Tensor, order: float) -> Tensor:
    dtype = "float32" if values.element_size() == 2 else None
    if order == 2:
        # Straight to the kernel, as this runs for every parameter on every step.
        return reduce("clip_grad_norm_", "sum_of_squares", values, None, False, dtype, 1, True)
    return values.norm(order, dtype=dtype)


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients in place so that their norm, as one vector, is at most `max_norm`. Returns the norm before.

    The norm of half-precision gradients is float32, since it may not fit their type. `foreach` is a hint.
    """
    if not max_norm >= 0:
        raise ValueError(f"clip_grad_norm_: max_norm must be at least 0, got {max_norm}")
    order = float(norm_type)
    grads = [grad for grad in _gradients("clip_grad_norm_", parameters) if grad.numel()]
    if not grads:
        return tensor(0.0)
    device = grads[0].device
    total = _norm(stack([_norm(grad, order).to(device) for grad in grads]), order)
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(f"clip_grad_norm_: the gradients' norm of order {order} is non-finite: {total.item()}")
    # Multiplying even by 1 is quicker than asking a device whether there is anything to clip.
    scale = (max_norm / (total + 1e-6)).clamp_(max=1.0)
    for grad in grads:
        grad *= scale.to(grad.device)
    return total


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None) -> None:
    """Clamp each element of the gradients, in place, to at most `clip_value` in size. `foreach` is a hint."""
    if not clip_value >= 0:
        raise ValueError(f"clip_grad_value_: clip_value must be at least 0, got {clip_value}")
    for grad in _gradients("clip_grad_value_", parameters):
        grad.clamp_(-clip_value, clip_value)
