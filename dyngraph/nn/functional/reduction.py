"""What all losses share: the reduction over samples, and the dtype of the result."""

import warnings

from ..._core import Tensor, promote_types


def chosen_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """The older flags `size_average` and `reduce` decide, if either is given."""
    if size_average is None and reduce is None:
        return reduction
    if reduce is not None and not reduce:
        return "none"
    return "mean" if size_average is None or size_average else "sum"


def reduced(op: str, losses: Tensor, reduction: str, weights: Tensor | None) -> Tensor:
    """The mean divides by the sum of `weights`, which the losses include already."""
    if reduction == "mean":
        return losses.mean() if weights is None else losses.sum() / weights.sum()
    if reduction == "sum":
        return losses.sum()
    if reduction != "none":
        raise ValueError(f"{op}: reduction must be 'mean', 'sum' or 'none', got {reduction!r}")
    return losses


def finished(op: str, losses: Tensor, reduction: str, input: Tensor, other: Tensor) -> Tensor:
    """Reduce losses that were computed from two widened tensors, and round them to those tensors' common dtype."""
    loss = reduced(op, losses, reduction, None)
    return loss.to(promote_types(input.dtype, other.dtype)) if input.element_size() == 2 else loss


def warn_of_broadcast(op: str, input: Tensor, target: Tensor, stacklevel: int) -> None:
    if input.shape != target.shape:
        warnings.warn(
            f"{op}: an input of shape {tuple(input.shape)} is broadcast against a target of shape "
            f"{tuple(target.shape)}, which is rarely meant",
            stacklevel=stacklevel,
        )
