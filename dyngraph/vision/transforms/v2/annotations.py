"""Transforms that change boxes and key points, or go by them."""

from collections.abc import Sequence
from typing import Any

from ...._core import Tensor
from ...._pytree import tree_flatten, tree_unflatten
from ...ops import box_iou
from ...tv_tensors import BoundingBoxes, BoundingBoxFormat, KeyPoints, Mask, TVTensor, as_clamping_mode, wrap
from ..transform import below, uniform
from . import functional as F
from .functional.coordinates import corners_of
from .transform import (
    LabelsGetter,
    Params,
    Parts,
    Transform,
    get_bounding_boxes,
    get_keypoints,
    labels_in,
    query_size,
    sample_of,
)

__all__ = [
    "ClampBoundingBoxes", "ClampKeyPoints", "ConvertBoundingBoxFormat", "RandomIoUCrop", "SanitizeBoundingBoxes",
    "SanitizeKeyPoints", "SetClampingMode",
]  # fmt: skip


class ConvertBoundingBoxFormat(Transform):
    """Boxes in another format."""

    _transformed_types = (BoundingBoxes,)

    def __init__(self, format: BoundingBoxFormat | str) -> None:
        super().__init__(format=format)

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.convert_bounding_box_format(inpt, new_format=self.format)


class ClampBoundingBoxes(Transform):
    """Cut boxes to their canvas, unless the mode is None. 'auto' is the boxes' own mode."""

    _transformed_types = (BoundingBoxes,)

    def __init__(self, clamping_mode: str | None = "auto") -> None:
        super().__init__(clamping_mode=clamping_mode)

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.clamp_bounding_boxes(inpt, clamping_mode=self.clamping_mode)


class SetClampingMode(Transform):
    """Copies of the boxes, with another `clamping_mode`."""

    _transformed_types = (BoundingBoxes,)

    def __init__(self, clamping_mode: str | None) -> None:
        super().__init__(clamping_mode=as_clamping_mode(clamping_mode))

    def transform(self, inpt: Any, params: Params) -> Any:
        return wrap(inpt.clone(), like=inpt, clamping_mode=self.clamping_mode)


class ClampKeyPoints(Transform):
    """Move each point to the nearest place on its canvas."""

    _transformed_types = (KeyPoints,)

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.clamp_keypoints(inpt)


class _Sanitize(Transform):
    """Drops the invalid rows from the labels, and from each part of the `_transformed_types` that has as many."""

    def _valid(self, parts: Parts) -> Tensor:
        raise NotImplementedError

    def forward(self, img: Any, *more: Any) -> Any:
        op, (parts, structure) = type(self).__name__, tree_flatten(sample_of(img, *more))
        valid, found = self._valid(parts), labels_in(op, self.labels_getter, sample_of(img, *more))
        labels = () if found is None else found if isinstance(found, tuple | list) else (found,)
        if not all(isinstance(each, Tensor) and each.shape[:1] == valid.shape for each in labels):
            raise ValueError(f"{op}: the labels must be tensors of {len(valid)} rows, got {found}")

        def kept(part: Any) -> Any:
            annotation = isinstance(part, self._transformed_types) and len(part) == len(valid)  # type: ignore[arg-type]
            if not annotation and not any(part is each for each in labels):
                return part
            return wrap(part[valid], like=part) if isinstance(part, TVTensor) else part[valid]

        return tree_unflatten(map(kept, parts), structure)


class SanitizeBoundingBoxes(_Sanitize):
    """Drop the boxes that are too small or not wholly on the canvas, with their labels and masks."""

    _transformed_types = (BoundingBoxes, Mask)

    def __init__(self, min_size: float = 1.0, min_area: float = 1.0, labels_getter: LabelsGetter = "default") -> None:
        if min_size < 1 or min_area < 1:
            raise ValueError(f"SanitizeBoundingBoxes: min_size and min_area must reach 1, got {min_size}, {min_area}")
        super().__init__(min_size=min_size, min_area=min_area, labels_getter=labels_getter)

    def _valid(self, parts: Parts) -> Tensor:
        return F.sanitize_bounding_boxes(get_bounding_boxes(parts), min_size=self.min_size, min_area=self.min_area)[1]


class SanitizeKeyPoints(_Sanitize):
    """Drop the points, or groups of points, that are not wholly on the canvas, with their labels."""

    _transformed_types = (KeyPoints,)

    def __init__(self, labels_getter: LabelsGetter = None) -> None:
        super().__init__(labels_getter=labels_getter)

    def _valid(self, parts: Parts) -> Tensor:
        return F.sanitize_keypoints(get_keypoints(parts))[1]


class RandomIoUCrop(Transform):
    """A window that overlaps some box by at least one of `sampler_options`, of which 1 stands for no change.

    A box whose centre is cut off becomes zeros, for `SanitizeBoundingBoxes` to drop.
    """

    def __init__(
        self,
        min_scale: float = 0.3,
        max_scale: float = 1.0,
        min_aspect_ratio: float = 0.5,
        max_aspect_ratio: float = 2.0,
        sampler_options: Sequence[float] | None = None,
        trials: int = 40,
    ) -> None:
        super().__init__(min_scale=min_scale, max_scale=max_scale, trials=trials)
        self.min_aspect_ratio, self.max_aspect_ratio = min_aspect_ratio, max_aspect_ratio
        self.options = sampler_options or [0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0]

    def make_params(self, flat_inputs: Parts) -> Params:
        size, boxes = query_size(flat_inputs), corners_of(get_bounding_boxes(flat_inputs)).float()
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        for _ in range(100):  # No window may ever do.
            if (least := self.options[below(len(self.options))]) >= 1:
                break
            for _ in range(self.trials):
                height, width = (int(side * uniform(self.min_scale, self.max_scale)) for side in size)
                if not height or not self.min_aspect_ratio <= width / height <= self.max_aspect_ratio:
                    continue
                top, left = below(size[0] - height), below(size[1] - width)
                window = boxes.new_tensor([[left, top, left + width, top + height]])
                inside = ((centres > window[:, :2]) & (centres < window[:, 2:])).all(1)
                if (inside & (box_iou(boxes, window)[:, 0] >= least)).any():
                    return {"window": (top, left, height, width), "inside": inside}
        return {}

    def transform(self, inpt: Any, params: Params) -> Any:
        result = self._call_kernel(F.crop, inpt, *params["window"]) if params else inpt
        if params and isinstance(result, BoundingBoxes):
            result[~params["inside"]] = 0
        return result
