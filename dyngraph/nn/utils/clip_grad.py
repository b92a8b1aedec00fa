"""Gradient clipping."""

import warnings
from collections.abc import Iterable, Iterator

from ..._core import Axes, Tensor, as_tensor_operand, named, real_view, stack
from ..._core import make_tensor as tensor

__all__ = ["clip_grad_norm", "clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_", "get_total_norm"]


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
        parts = real_view(values)
        axes = Axes("clip_grad_norm_", parts, None, False)
        return axes.finished(axes.fold("sum_of_squares", parts, dtype, 1, True))
    return values.norm(order, dtype=dtype)


def _total(op: str, tensors: list[Tensor], order: float, error_if_nonfinite: bool) -> Tensor:
    tensors = [each for each in tensors if each.numel()]
    if not tensors:
        return tensor(0.0)
    device = tensors[0].device
    total = _norm(stack([_norm(each, order).to(device) for each in tensors]), order)
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(f"{op}: the gradients' norm of order {order} is non-finite: {total.item()}")
    return total


def _shrink(op: str, grads: list[Tensor], max_norm: float, total: Tensor) -> None:
    if not max_norm >= 0:
        raise ValueError(f"{op}: max_norm must be at least 0, got {max_norm}")
    # Multiplying even by 1 is quicker than asking a device whether there is anything to clip.
    scale = (max_norm / (total + 1e-6)).clamp_(max=1.0)
    for grad in grads:
        grad *= scale.to(grad.device)


@named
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
    op = "clip_grad_norm_"
    grads = _gradients(op, parameters)
    total = _total(op, grads, float(norm_type), error_if_nonfinite)
    _shrink(op, grads, max_norm, total)
    return total


clip_grad_norm = clip_grad_norm_


@named
def get_total_norm(
    tensors: Tensor | Iterable[Tensor],
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of the tensors as one vector: the first half of `clip_grad_norm_`. `foreach` is a hint."""
    op = "get_total_norm"
    given = [as_tensor_operand(op, each).detach() for each in ([tensors] if isinstance(tensors, Tensor) else tensors)]
    return _total(op, given, float(norm_type), error_if_nonfinite)


@named
def clip_grads_with_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scale the gradients by `max_norm / total_norm` if that is below 1: the second half of `clip_grad_norm_`."""
    op = "clip_grads_with_norm_"
    _shrink(op, _gradients(op, parameters), max_norm, as_tensor_operand(op, total_norm).detach())


@named
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None) -> None:
    """Clamp each element of the gradients, in place, to at most `clip_value` in size. `foreach` is a hint."""
    if not clip_value >= 0:
        raise ValueError(f"clip_grad_value_: clip_value must be at least 0, got {clip_value}")
    for grad in _gradients("clip_grad_value_", parameters):
        grad.clamp_(-clip_value, clip_value)
