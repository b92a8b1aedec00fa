"""Transforms of a batch that mix each example with the one before it, and their labels likewise."""

import math
from typing import Any

from ...._core import Tensor, as_tensor
from ...._pytree import tree_flatten, tree_unflatten
from ....distributions import Beta
from ....nn.functional import one_hot
from ...tv_tensors import BoundingBoxes, KeyPoints, Mask, Video
from ..functional.image import Picture
from ..transform import below
from .functional.dispatch import on_pixels
from .transform import LabelsGetter, Params, Parts, Transform, has_any, labels_in, query_size, sample_of

__all__ = ["CutMix", "MixUp"]


def _blended(batch: Tensor, params: Params) -> Tensor:
    share: float = params["lam"]
    return batch * share + batch.roll(1, 0) * (1 - share)


class MixUp(Transform):
    """Blend, keeping a share drawn from Beta(alpha, alpha). Labels are probabilities, or indices of `num_classes`."""

    def __init__(
        self, *, alpha: float = 1.0, num_classes: int | None = None, labels_getter: LabelsGetter = "default"
    ) -> None:
        super().__init__(alpha=float(alpha), num_classes=num_classes, labels_getter=labels_getter)

    def make_params(self, flat_inputs: Parts) -> Params:
        alpha = as_tensor(self.alpha, device="cpu")
        return {"lam": float(Beta(alpha, alpha).sample())}

    def transform(self, inpt: Any, params: Params) -> Any:
        return on_pixels(_blended, inpt, params)

    def _probabilities(self, op: str, labels: Any) -> Tensor:
        if isinstance(labels, Tensor) and labels.ndim == 1 and self.num_classes is not None:
            return one_hot(labels, self.num_classes).float()
        if isinstance(labels, Tensor) and labels.ndim == 2 and self.num_classes in (None, labels.size(1)):
            return labels if labels.is_floating_point() else labels.float()
        raise ValueError(f"{op}: expected labels (N, classes), or (N,) and num_classes={self.num_classes}: {labels}")

    def forward(self, img: Any, *more: Any) -> Any:
        op, (parts, structure) = type(self).__name__, tree_flatten(sample_of(img, *more))
        if has_any(parts, Picture, BoundingBoxes, KeyPoints, Mask):
            raise ValueError(f"{op}: expected a batch of images or videos, got pictures, boxes, points or masks")
        labels = labels_in(op, self.labels_getter, sample_of(img, *more))
        probabilities, others = self._probabilities(op, labels), [None if part is labels else part for part in parts]
        chosen = [index for index, wanted in enumerate(self._needs_transform_list(others)) if wanted]
        params = self.make_params([parts[index] for index in chosen])
        for index in chosen:
            if (batch := parts[index]).ndim != 4 + isinstance(batch, Video) or len(batch) != len(labels):
                raise ValueError(f"{op}: expected a batch of {len(labels)}, got shape {tuple(batch.shape)}")
            parts[index] = self.transform(batch, params)
        return tree_unflatten([_blended(probabilities, params) if it is labels else it for it in parts], structure)


def _pasted(batch: Tensor, window: tuple[slice, slice]) -> Tensor:
    result = batch.clone()
    result[..., *window] = batch[..., *window].roll(1, 0)
    return result


class CutMix(MixUp):
    """Paste in a rectangle, keeping a share of the area drawn from Beta(alpha, alpha), or more at an edge."""

    def make_params(self, flat_inputs: Parts) -> Params:
        reach, window, share = math.sqrt(1 - super().make_params(flat_inputs)["lam"]) / 2, [], 1.0
        for side in query_size(flat_inputs):
            middle, half = below(side), int(reach * side)
            window.append(slice(max(middle - half, 0), min(middle + half, side)))
            share *= (window[-1].stop - window[-1].start) / side
        return {"window": tuple(window), "lam": 1 - share}

    def transform(self, inpt: Any, params: Params) -> Any:
        return on_pixels(_pasted, inpt, params["window"])
