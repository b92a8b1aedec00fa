"""Features of regions of interest."""

import math
from collections.abc import Sequence

from ... import nn
from ..._core import Tensor, arange, stack, widened

__all__ = ["RoIAlign", "roi_align"]

Regions = Tensor | Sequence[Tensor]


def _averaging(x: Tensor, dim: int, start: float, length: float, bins: int, samples: int) -> tuple[slice, Tensor]:
    """The elements that a region reads along one axis, and the weight (bins, elements) of each in each bin."""
    last, samples = x.size(dim) - 1, samples if samples > 0 else max(math.ceil(length / bins), 0)
    first, end = (min(max(math.floor(edge), 0), last) for edge in sorted((start, start + length)))
    read = slice(first, min(end + 1, last) + 1)
    steps = (arange(bins * samples, dtype="float64", device=x.device) + 0.5) / (bins * samples)
    places = (start + length * steps).view(bins, samples, 1)
    tents = (1 - (places.clamp(0, last) - arange(read.start, read.stop, device=x.device)).abs()).clamp_min(0)
    return read, ((tents * ((places >= -1) & (places <= last + 1))).sum(1) / max(samples, 1)).to(x.dtype)


def roi_align(
    input: Tensor,
    boxes: Regions,
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Each box of the images (N, C, H, W) in bins of `output_size`, each the mean of a grid of bilinear samples.

    `boxes` is (K, 5), with the image's index first, or a tensor (L, 4) for each image. They get no gradient.
    `sampling_ratio` samples lie along a bin's side, by default one a pixel. `aligned` puts pixels' centres at halves.
    """
    if isinstance(boxes, Tensor):
        regions = boxes.tolist()
    else:
        regions = [[image, *box] for image, each in enumerate(boxes) for box in each.tolist()]
    if input.ndim != 4 or any(len(region) != 5 for region in regions):
        raise RuntimeError(f"roi_align: expected images (N, C, H, W) and boxes (K, 5), got {(*input.shape,)}, {boxes}")
    bins = (output_size, output_size) if isinstance(output_size, int) else output_size
    x, features = widened(input), []
    for image, *corners in regions:
        left, top, right, bottom = (edge * spatial_scale - aligned / 2 for edge in corners)
        height, width = (side if aligned else max(side, 1) for side in (bottom - top, right - left))
        rows, down = _averaging(x, 2, top, height, bins[0], sampling_ratio)
        columns, across = _averaging(x, 3, left, width, bins[1], sampling_ratio)
        features.append(down @ x[int(image), :, rows, columns] @ across.T)
    return stack(features).to(input.dtype) if features else input[:0, :, :1, :1].expand(-1, -1, *bins)


class RoIAlign(nn.Module):
    """`roi_align`"""

    def __init__(
        self, output_size: int | Sequence[int], spatial_scale: float, sampling_ratio: int, aligned: bool = False
    ) -> None:
        super().__init__()
        self.output_size, self.spatial_scale = output_size, spatial_scale
        self.sampling_ratio, self.aligned = sampling_ratio, aligned

    def forward(self, input: Tensor, rois: Regions) -> Tensor:
        return roi_align(input, rois, self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned)
