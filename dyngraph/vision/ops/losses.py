"""Losses of detectors."""

from ..._core import Tensor
from ...nn.functional import binary_cross_entropy_with_logits
from .boxes import Overlap

__all__ = ["complete_box_iou_loss", "distance_box_iou_loss", "generalized_box_iou_loss", "sigmoid_focal_loss"]


def _reduced(op: str, losses: Tensor, reduction: str) -> Tensor:
    """An image may have no boxes, so the mean of nothing is zero."""
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"{op}: reduction must be 'none', 'mean' or 'sum', got {reduction!r}")
    return losses if reduction == "none" else losses.mean() if reduction == "mean" and losses.numel() else losses.sum()


def generalized_box_iou_loss(boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 1e-7) -> Tensor:
    """1 - `generalized_box_iou` of each box with its counterpart."""
    return _reduced("generalized_box_iou_loss", 1 - Overlap(boxes1, boxes2, eps).generalized(), reduction)


def distance_box_iou_loss(boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 1e-7) -> Tensor:
    """1 - `distance_box_iou` of each box with its counterpart."""
    return _reduced("distance_box_iou_loss", 1 - Overlap(boxes1, boxes2, eps).by_distance(eps), reduction)


def complete_box_iou_loss(boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 1e-7) -> Tensor:
    """1 - `complete_box_iou` of each box with its counterpart."""
    return _reduced("complete_box_iou_loss", 1 - Overlap(boxes1, boxes2, eps).complete(eps), reduction)


def sigmoid_focal_loss(
    inputs: Tensor, targets: Tensor, alpha: float = 0.25, gamma: float = 2, reduction: str = "none"
) -> Tensor:
    """Binary cross-entropy of logits, times the error to the power `gamma`. Positives weigh `alpha`, if not -1."""
    if not 0 <= alpha <= 1 and alpha != -1:
        raise ValueError(f"sigmoid_focal_loss: alpha must lie in [0, 1] or be -1, got {alpha}")
    chance = inputs.sigmoid()
    error = chance * (1 - targets) + (1 - chance) * targets
    losses = binary_cross_entropy_with_logits(inputs, targets, reduction="none") * error**gamma
    if alpha >= 0:
        losses = losses * (alpha * targets + (1 - alpha) * (1 - targets))
    return _reduced("sigmoid_focal_loss", losses, reduction)
