"""Many images as one picture."""

import os
from collections.abc import Sequence
from typing import IO, Any

from .._core import Tensor, stack
from .transforms.functional import convert_image_dtype, to_pil_image

__all__ = ["make_grid", "save_image"]


def _as_batch(images: Tensor | Sequence[Tensor]) -> Tensor:
    """(N, C, H, W), with grey images in three channels."""
    if isinstance(images, list | tuple) and all(isinstance(image, Tensor) for image in images):
        images = stack(images)
    if not isinstance(images, Tensor):
        raise TypeError(f"make_grid: expected a tensor or a list of tensors, got {type(images).__name__}")
    if not 2 <= images.ndim <= 4 or images.numel() == 0:
        raise ValueError(f"make_grid: expected images of shape (N, C, H, W), got {tuple(images.shape)}")
    batch = images.detach()[(None,) * (4 - images.ndim)]
    return batch.repeat(1, 3, 1, 1) if batch.size(1) == 1 else batch


def _stretched(images: Tensor, value_range: tuple[float, float] | None) -> Tensor:
    low, high = value_range or (float(images.min()), float(images.max()))
    return (images.clamp(low, high) - low) / max(high - low, 1e-5)


def make_grid(
    tensor: Tensor | Sequence[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """One (C, H, W) image of a batch, `nrow` images to a row. A single image gets no border.

    `normalize` maps `value_range`, or else the extremes of the batch (of each image with `scale_each`), onto [0, 1].
    """
    batch = _as_batch(tensor)
    if nrow < 1 or padding < 0:
        raise ValueError(f"make_grid: nrow must be positive and padding not negative, got {nrow} and {padding}")
    if normalize and scale_each:
        batch = stack([_stretched(image, value_range) for image in batch])
    elif normalize:
        batch = _stretched(batch, value_range)
    count, channels, height, width = batch.shape
    if count == 1:
        return batch[0]
    columns, down, across = min(nrow, count), height + padding, width + padding
    grid = batch.new_full((channels, -(-count // columns) * down + padding, columns * across + padding), pad_value)
    for position, image in enumerate(batch):
        row, column = divmod(position, columns)
        grid.narrow(1, row * down + padding, height).narrow(2, column * across + padding, width).copy_(image)
    return grid


def save_image(
    tensor: Tensor | Sequence[Tensor], fp: str | os.PathLike[str] | IO[bytes], format: str | None = None, **kwargs: Any
) -> None:
    """Write `make_grid(tensor, **kwargs)`, of shades in [0, 1] or of a picture's levels, in a format Pillow knows."""
    grid = make_grid(tensor, **kwargs)
    # Zeros and ones are a mask, whatever their dtype.
    if grid.dtype.name in ("uint8", "int16", "int32") and grid.max() > 1:
        grid = convert_image_dtype(grid)
    to_pil_image((grid * 255 + 0.5).clamp(0, 255).to("uint8")).save(fp, format)
