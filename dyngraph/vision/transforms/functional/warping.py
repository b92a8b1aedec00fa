"""Affine, projective and elastic maps."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from ...._core import Tensor, arange, as_tensor
from .conversion import pil_to_tensor, to_pil_image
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

__all__ = ["affine", "elastic_transform", "perspective", "rotate"]

Points = Sequence[Sequence[float]]


def inverse_map(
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
    _, height, width = dimensions(op, img)
    y, x = (arange(size, dtype="float64", device=img.device) - (size - 1) / 2 for size in shape)
    columns, rows = (
        a * x + b * y.unsqueeze(1) + (c + (size - 1) / 2)
        for (a, b, c), size in zip(matrix.tolist(), (width, height), strict=True)
    )
    return _sampled(op, img, rows, columns, mode, fill)


def _sampled(op: str, img: Tensor, rows: Tensor, columns: Tensor, mode: InterpolationMode, fill: Fill) -> Tensor:
    channels, source = dimensions(op, img)[0], as_float(img)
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


def from_middle(center: Sequence[float] | None, height: int, width: int) -> tuple[float, float]:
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
    matrix = inverse_map(from_middle(center, height, width), -angle)
    return _warped("rotate", img, matrix, expanded(matrix, height, width) if expand else (height, width), mode, fill)


def expanded(matrix: np.ndarray, height: int, width: int) -> tuple[int, int]:
    """The height and width that hold the corners of a turned image."""
    middle = np.array([width, height]) / 2
    reach, shift = abs(matrix[:, :2]) @ middle, matrix[:, 2] + middle
    # Rounded first, so that a quarter turn does not gain a row from its cosine's error.
    width, height = (np.ceil((shift + reach).round(4)) - np.floor((shift - reach).round(4))).astype(int).tolist()
    return height, width


def affine_steps(angle: float, translate: Sequence[float], scale: float, shear: float | Sequence[float]) -> Any:
    """The arguments of `inverse_map`, after the centre."""
    shears = list(shear) if isinstance(shear, Sequence) else [shear, 0]
    if len(translate) != 2 or len(shears) not in (1, 2) or scale <= 0:
        raise ValueError(
            f"affine: expected 2 shifts, a positive scale and 1 or 2 shears, got {translate, scale, shear}"
        )
    return angle, translate, scale, (shears[0], shears[-1])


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
    mode, steps = as_mode("affine", interpolation), affine_steps(angle, translate, scale, shear)
    if isinstance(img, Tensor):
        matrix = inverse_map(from_middle(center, height, width), *steps)
        return _warped("affine", img, matrix, (height, width), mode, fill)
    entries = inverse_map(center or (width / 2, height / 2), *steps).ravel().tolist()
    color = fill_color("affine", fill, img)
    return resampled(
        img,
        lambda each: each.transform(each.size, Image.Transform.AFFINE, entries, PILLOW_FILTERS[mode], fillcolor=color),
    )


def projection(startpoints: Points, endpoints: Points) -> list[float]:
    """The first eight entries of the 3x3 matrix that takes each end point to its start point. The ninth is 1."""
    if np.shape(startpoints) != (4, 2) or np.shape(endpoints) != (4, 2):
        raise ValueError(f"perspective: expected twice four points (x, y), got {startpoints} and {endpoints}")
    equations = []
    for (x, y), (u, v) in zip(endpoints, startpoints, strict=True):
        equations += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    return list(map(float, np.linalg.lstsq(np.array(equations, float), np.ravel(startpoints), rcond=None)[0]))


def projected(img: AnyImage, entries: Sequence[float], interpolation: Interpolation, fill: Fill) -> Any:
    _, height, width = dimensions("perspective", img)
    mode = as_mode("perspective", interpolation)
    if isinstance(img, Picture):
        color, method = fill_color("perspective", fill, img), Image.Transform.PERSPECTIVE
        return resampled(img, lambda it: it.transform(it.size, method, entries, PILLOW_FILTERS[mode], fillcolor=color))
    y, x = (arange(size, dtype="float64", device=img.device) + 0.5 for size in (height, width))
    columns, rows, depths = (a * x + b * y.unsqueeze(1) + c for a, b, c in np.reshape([*entries, 1], (3, 3)).tolist())
    return _sampled("perspective", img, rows / depths - 0.5, columns / depths - 0.5, mode, fill)


def perspective(
    img: AnyImage,
    startpoints: Points,
    endpoints: Points,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    fill: Fill = None,
) -> Any:
    """The projective map that takes four points (x, y) to four others."""
    return projected(img, projection(startpoints, endpoints), interpolation, fill)


def shifts_in_pixels(displacement: Tensor, height: int, width: int) -> Tensor:
    """(H, W, 2)"""
    if not isinstance(displacement, Tensor):
        raise TypeError(f"elastic: the displacement must be a tensor, got {type(displacement).__name__}")
    if displacement.shape != (1, height, width, 2):
        raise ValueError(f"elastic: the displacement needs shape {1, height, width, 2}, got {(*displacement.shape,)}")
    return displacement[0].double() * as_tensor([width / 2, height / 2], device=displacement.device)


def elastic_transform(
    img: AnyImage, displacement: Tensor, interpolation: Interpolation = InterpolationMode.BILINEAR, fill: Fill = None
) -> Any:
    """Read each pixel at an offset (x, y) of its own, given as (1, H, W, 2). The image is 2 wide and 2 high."""
    _, height, width = dimensions("elastic", img)
    if isinstance(img, Picture):
        return to_pil_image(elastic_transform(pil_to_tensor(img), displacement, interpolation, fill), img.mode)
    across, down = shifts_in_pixels(displacement, height, width).to(img.device).unbind(-1)
    rows, columns = down + arange(height, device=img.device).unsqueeze(1), across + arange(width, device=img.device)
    return _sampled("elastic", img, rows, columns, as_mode("elastic", interpolation), fill)
