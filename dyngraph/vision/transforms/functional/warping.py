"""Rotations and other affine maps."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from ...._core import Tensor, arange, as_tensor
from .depth import resampled
from .image import (
    PILLOW_FILTERS,
    AnyImage,
    Fill,
    Interpolation,
    InterpolationMode,
    Picture,
    as_float,
    as_mode,
    dimensions,
    fill_color,
    fill_values,
    rounded_like,
)

__all__ = ["affine", "rotate"]


def _inverse_map(
    center: Sequence[float],
    angle: float,
    translate: Sequence[float] = (0, 0),
    scale: float = 1,
    shear: Sequence[float] = (0, 0),
) -> np.ndarray:
    """The 2x3 matrix from a place (x, y, 1) in the result to its source: each step undone, the last one first."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    along_x, along_y = (math.tan(math.radians(each)) for each in shear)
    linear = np.array([[1, along_x], [0, 1]]) @ [[1, 0], [along_y, 1]] @ [[cos, sin], [-sin, cos]] / scale
    return np.column_stack([linear, center - linear @ np.add(center, translate)])


def _read(img: Tensor, rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
    """The pixels at whole places, zero outside the image, and which of the places are inside."""
    row, column = rows.clamp(0, img.size(-2) - 1), columns.clamp(0, img.size(-1) - 1)
    inside = (row.eq(rows) & column.eq(columns)).to(img.dtype)
    return img[..., row.long(), column.long()] * inside, inside


def _warped(op: str, img: Tensor, matrix: np.ndarray, shape: Sequence[int], mode: InterpolationMode, fill: Fill) -> Any:
    """Places count from the middle of each image."""
    channels, height, width = dimensions(op, img)
    y, x = (arange(size, dtype="float64", device=img.device) - (size - 1) / 2 for size in shape)
    columns, rows = (
        a * x + b * y.unsqueeze(1) + (c + (size - 1) / 2)
        for (a, b, c), size in zip(matrix.tolist(), (width, height), strict=True)
    )
    source = as_float(img)
    if mode is InterpolationMode.NEAREST:
        result, cover = _read(source, rows.round(), columns.round())
    elif mode is InterpolationMode.BILINEAR:
        result = cover = source.new_zeros(())
        for row in (rows.floor(), rows.floor() + 1):
            for column in (columns.floor(), columns.floor() + 1):
                weight = ((1 - (rows - row).abs()) * (1 - (columns - column).abs())).to(source.dtype)
                pixels, inside = _read(source, row, column)
                result, cover = result + weight * pixels, cover + weight * inside
    else:
        raise ValueError(f"{op}: a tensor needs the interpolation NEAREST or BILINEAR, got {mode.name}")
    if fill is not None:
        colors = as_tensor(fill_values(op, fill, channels), dtype=source.dtype, device=img.device)
        result = result * cover + (1 - cover) * (colors.view(-1, 1, 1) if img.ndim > 2 else colors)
    return rounded_like(result, img)


def _from_middle(center: Sequence[float] | None, height: int, width: int) -> tuple[float, float]:
    return (0, 0) if center is None else (center[0] - width / 2, center[1] - height / 2)


def rotate(
    img: AnyImage,
    angle: float,
    interpolation: Interpolation = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Fill = None,
) -> Any:
    """Turn anticlockwise by degrees about the middle, or about `center`, (x, y). `expand` keeps the corners."""
    _, height, width = dimensions("rotate", img)
    mode = as_mode("rotate", interpolation)
    if isinstance(img, Picture):
        pivot = None if center is None else (center[0], center[1])
        color = fill_color("rotate", fill, img)
        return resampled(img, lambda each: each.rotate(angle, PILLOW_FILTERS[mode], expand, pivot, fillcolor=color))
    matrix = _inverse_map(_from_middle(center, height, width), -angle)
    if expand:
        middle = np.array([width, height]) / 2
        reach, shift = abs(matrix[:, :2]) @ middle, matrix[:, 2] + middle
        # Rounded first, so that a quarter turn does not gain a row from its cosine's error.
        width, height = (np.ceil((shift + reach).round(4)) - np.floor((shift - reach).round(4))).astype(int).tolist()
    return _warped("rotate", img, matrix, (height, width), mode, fill)


def affine(
    img: AnyImage,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: Interpolation = InterpolationMode.NEAREST,
    fill: Fill = None,
    center: Sequence[float] | None = None,
) -> Any:
    """Shear along x (and y), turn clockwise and scale about the middle or `center`, then shift. Angles are degrees."""
    _, height, width = dimensions("affine", img)
    mode = as_mode("affine", interpolation)
    shears = list(shear) if isinstance(shear, Sequence) else [shear, 0]
    if len(translate) != 2 or len(shears) not in (1, 2) or scale <= 0:
        raise ValueError(
            f"affine: expected 2 shifts, a positive scale and 1 or 2 shears, got {translate, scale, shear}"
        )
    steps = (angle, translate, scale, (shears[0], shears[-1]))
    if isinstance(img, Tensor):
        matrix = _inverse_map(_from_middle(center, height, width), *steps)
        return _warped("affine", img, matrix, (height, width), mode, fill)
    entries = _inverse_map(center or (width / 2, height / 2), *steps).ravel().tolist()
    color = fill_color("affine", fill, img)
    return resampled(
        img,
        lambda each: each.transform(each.size, Image.Transform.AFFINE, entries, PILLOW_FILTERS[mode], fillcolor=color),
    )
