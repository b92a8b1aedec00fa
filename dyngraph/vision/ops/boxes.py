"""Upright boxes. Unless a format is named, a box is (left, top, right, bottom)."""

import math
from collections.abc import Sequence

from ..._core import Tensor, arange, as_tensor, cat, stack, where, widened

__all__ = [
    "batched_nms", "box_area", "box_convert", "box_iou", "clip_boxes_to_image", "complete_box_iou", "distance_box_iou",
    "generalized_box_iou", "masks_to_boxes", "nms", "remove_small_boxes",
]  # fmt: skip

FORMATS = ("xyxy", "xywh", "cxcywh")


def _halves(boxes: Tensor) -> tuple[Tensor, Tensor]:
    if boxes.shape[-1:] != (4,):
        raise ValueError(f"expected boxes of shape (..., 4), got {tuple(boxes.shape)}")
    return boxes[..., :2], boxes[..., 2:]


def _wide(boxes: Tensor) -> Tensor:
    """In a dtype that holds areas."""
    return widened(boxes) if boxes.is_floating_point() else boxes if boxes.itemsize >= 4 else boxes.int()


def _sides(boxes: Tensor) -> Tensor:
    low, high = _halves(boxes)
    return high - low


def _area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]


def box_convert(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    """Between two corners ('xyxy'), the top left corner and the size ('xywh'), and centre and size ('cxcywh')."""
    if in_fmt not in FORMATS or out_fmt not in FORMATS:
        raise ValueError(f"box_convert: the formats are {FORMATS} (none is rotated), got {in_fmt!r} and {out_fmt!r}")
    low, high = _halves(boxes)
    if in_fmt != out_fmt:
        if in_fmt != "xyxy":
            low, high = (low, low + high) if in_fmt == "xywh" else (low - high / 2, low + high / 2)
        if out_fmt != "xyxy":
            low, high = low if out_fmt == "xywh" else (low + high) / 2, high - low
    return cat([low, high], -1)


def box_area(boxes: Tensor, fmt: str = "xyxy") -> Tensor:
    """Width times height."""
    return _area(box_convert(_wide(boxes), fmt, "xywh")[..., 2:])


def clip_boxes_to_image(boxes: Tensor, size: Sequence[int]) -> Tensor:
    """Cut the boxes to an image of (height, width)."""
    (height, width), (left, top, right, bottom) = size, boxes.unbind(-1)
    return stack([left.clamp(0, width), top.clamp(0, height), right.clamp(0, width), bottom.clamp(0, height)], -1)


def remove_small_boxes(boxes: Tensor, min_size: float) -> Tensor:
    """The indices of the boxes whose sides both reach `min_size`."""
    return (_sides(boxes) >= min_size).all(-1).nonzero()[:, 0]


def masks_to_boxes(masks: Tensor) -> Tensor:
    """For masks (N, H, W), the first and last column and row that each marks. An empty mask gives zeros."""
    lows, highs = [], []
    for marked in (masks.bool().any(1), masks.bool().any(2)):
        places = arange(marked.size(1), dtype="float32", device=masks.device)
        highs.append(where(marked, places, 0).amax(1))
        lows.append(where(marked, places, highs[-1].unsqueeze(1)).amin(1))
    return stack(lows + highs, 1)


class Overlap:
    """The measures of how well boxes agree, for two tensors of boxes that broadcast. `eps` guards the divisions."""

    def __init__(self, first: Tensor, second: Tensor, eps: float = 0) -> None:
        self.first, self.second, self.eps = _wide(first), _wide(second), eps
        (low, high), (other_low, other_high) = _halves(self.first), _halves(self.second)
        shared = _area((high.minimum(other_high) - low.maximum(other_low)).clamp_min(0))
        self.union = _area(high - low) + _area(other_high - other_low) - shared
        self.iou = shared / (self.union + eps)

    @classmethod
    def of_all_pairs(cls, first: Tensor, second: Tensor) -> "Overlap":
        return cls(first.unsqueeze(-2), second.unsqueeze(-3))

    def _hull(self) -> Tensor:
        return (self.first.maximum(self.second)[..., 2:] - self.first.minimum(self.second)[..., :2]).clamp_min(0)

    def generalized(self) -> Tensor:
        hull = _area(self._hull())
        return self.iou - (hull - self.union) / (hull + self.eps)

    def by_distance(self, eps: float) -> Tensor:
        low, high = _halves(self.first - self.second)
        return self.iou - ((low + high) / 2).square().sum(-1) / (self._hull().square().sum(-1) + eps)

    def complete(self, eps: float) -> Tensor:
        first, second = ((sides[..., 0] / sides[..., 1]).atan() for sides in map(_sides, (self.first, self.second)))
        mismatch = (2 / math.pi * (first - second)).square()
        return self.by_distance(eps) - (mismatch / (1 - self.iou + mismatch + eps)).detach() * mismatch


def box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy") -> Tensor:
    """Intersection over union (..., N, M) of each pair from (..., N, 4) and (..., M, 4)."""
    return Overlap.of_all_pairs(box_convert(boxes1, fmt, "xyxy"), box_convert(boxes2, fmt, "xyxy")).iou


def generalized_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """`box_iou`, less the share of the enclosing box that neither covers."""
    return Overlap.of_all_pairs(boxes1, boxes2).generalized()


def distance_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = 1e-7) -> Tensor:
    """`box_iou`, less the squared distance of the centres as a share of the enclosing box's diagonal."""
    return Overlap.of_all_pairs(boxes1, boxes2).by_distance(eps)


def complete_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = 1e-7) -> Tensor:
    """`distance_box_iou`, less a term for unlike proportions."""
    return Overlap.of_all_pairs(boxes1, boxes2).complete(eps)


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """The indices, best score first, of the boxes that overlap no better, kept one by more than the threshold."""
    return batched_nms(boxes, scores, scores.new_zeros(scores.shape), iou_threshold)


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """`nms` in which only boxes of the same category, given by `idxs`, compete."""
    if scores.ndim != 1 or boxes.shape != (len(scores), 4) or idxs.shape != scores.shape:
        found = ", ".join(str(tuple(each.shape)) for each in (boxes, scores, idxs))
        raise RuntimeError(f"nms: expected boxes (N, 4) with a score and a category each, got shapes {found}")
    # Each step depends on the last, so a GPU would only be waited for.
    corners, categories = boxes.detach().cpu(), idxs.cpu()
    rest, kept = scores.cpu().argsort(descending=True, stable=True), []
    while len(rest):
        best, rest = int(rest[0]), rest[1:]
        kept.append(best)
        beaten = (Overlap(corners[best], corners[rest]).iou > iou_threshold) & (categories[rest] == categories[best])
        rest = rest[~beaten]
    return as_tensor(kept, dtype="int64", device=boxes.device)
