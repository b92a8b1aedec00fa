"""Maps of the plane, which move pixels, masks, boxes and points alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....._core import Tensor
from ....tv_tensors import BoundingBoxes, KeyPoints, Mask
from ... import functional as v1
from ...functional.geometry import NEAREST_MODES, four_sides, middle_window, resized, resized_shape
from ...functional.image import Fill, Interpolation, InterpolationMode, Size, as_mode, dimensions
from ...functional.warping import (
    Points,
    affine_steps,
    expanded,
    from_middle,
    inverse_map,
    projected,
    projection,
    shifts_in_pixels,
)
from .coordinates import moved
from .dispatch import EVERYTHING, LOCATED, on_pixels, takes

__all__ = [
    "affine", "center_crop", "crop", "elastic", "elastic_transform", "get_size", "hflip", "horizontal_flip", "pad",
    "perspective", "resize", "resized_crop", "rotate", "vertical_flip", "vflip",
]  # fmt: skip

NEAREST, BILINEAR = InterpolationMode.NEAREST, InterpolationMode.BILINEAR


@takes(*EVERYTHING)
def get_size(inpt: Any) -> list[int]:
    """[height, width]"""
    return list(inpt.canvas_size if isinstance(inpt, LOCATED) else dimensions("get_size", inpt)[1:])


def _scaled(inpt: Any, scale: Sequence[float], shift: Sequence[float], canvas: Sequence[int], clamp: bool) -> Any:
    return moved(inpt, lambda points: points * points.new_tensor(scale) + points.new_tensor(shift), canvas, clamp)


def _undoing(inpt: Any, sources: np.ndarray, canvas: Sequence[int], origin: Sequence[float] = (0, 0)) -> Any:
    """`sources` takes a place (x, y, 1) of the result to that of the input. Without a third row it is affine."""
    matrix = np.linalg.inv(np.vstack([sources, [0, 0, 1]])[:3])

    def move(points: Tensor) -> Tensor:
        places = points @ points.new_tensor(matrix[:, :2].T) + points.new_tensor(matrix[:, 2])
        return places[..., :2] / places[..., 2:] - points.new_tensor(origin)

    return moved(inpt, move, canvas)


def _mode(inpt: Any, interpolation: Interpolation) -> Interpolation:
    return NEAREST if isinstance(inpt, Mask) else interpolation


def _far_edges(inpt: BoundingBoxes | KeyPoints) -> list[int]:
    """A key point is the index of a pixel, while a box runs along pixels' edges."""
    return [side - isinstance(inpt, KeyPoints) for side in inpt.canvas_size]


@takes(*EVERYTHING)
def horizontal_flip(inpt: Any) -> Any:
    """Swap left and right."""
    if isinstance(inpt, LOCATED):
        return _scaled(inpt, (-1, 1), (_far_edges(inpt)[1], 0), inpt.canvas_size, False)
    return on_pixels(v1.hflip, inpt)


@takes(*EVERYTHING)
def vertical_flip(inpt: Any) -> Any:
    """Swap top and bottom."""
    if isinstance(inpt, LOCATED):
        return _scaled(inpt, (1, -1), (0, _far_edges(inpt)[0]), inpt.canvas_size, False)
    return on_pixels(v1.vflip, inpt)


@takes(*EVERYTHING)
def resize(
    inpt: Any,
    size: Size | None,
    interpolation: Interpolation = BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Any:
    """To (height, width), or so that the shorter side is `size` and the longer at most `max_size`.

    Bytes are rounded after each axis, as a picture's are, so they can differ by a level from the older `resize`.
    """
    height, width = get_size(inpt)
    shape, mode = resized_shape(height, width, size, max_size), as_mode("resize", interpolation)
    if isinstance(inpt, LOCATED):
        return _scaled(inpt, (shape[1] / width, shape[0] / height), (0, 0), shape, False)
    return on_pixels(resized, inpt, shape, mode if mode in NEAREST_MODES else _mode(inpt, mode), antialias, True)


@takes(*EVERYTHING)
def crop(inpt: Any, top: int, left: int, height: int, width: int) -> Any:
    """A window, black where it reaches beyond the image."""
    if isinstance(inpt, LOCATED):
        return _scaled(inpt, (1, 1), (-left, -top), (height, width), True)
    return on_pixels(v1.crop, inpt, top, left, height, width)


@takes(*EVERYTHING)
def center_crop(inpt: Any, output_size: Size) -> Any:
    """The middle, which is padded with black if it is too small."""
    return crop(inpt, *middle_window(get_size(inpt), output_size))


@takes(*EVERYTHING)
def resized_crop(
    inpt: Any,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: Interpolation = BILINEAR,
    antialias: bool | None = True,
) -> Any:
    """`crop`, and then `resize`."""
    return resize(crop(inpt, top, left, height, width), size, _mode(inpt, interpolation), antialias=antialias)


@takes(*EVERYTHING)
def pad(inpt: Any, padding: Size, fill: Fill = None, padding_mode: str = "constant") -> Any:
    """A border, as the older `pad` describes it."""
    if not isinstance(inpt, LOCATED):
        return on_pixels(v1.pad, inpt, padding, fill, padding_mode)
    if padding_mode != "constant":
        raise ValueError(f"pad: boxes and points need the padding_mode 'constant', got {padding_mode!r}")
    (left, top, right, bottom), (height, width) = four_sides(padding), inpt.canvas_size
    return crop(inpt, -top, -left, top + height + bottom, left + width + right)


@takes(*EVERYTHING)
def affine(
    inpt: Any,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: Interpolation = NEAREST,
    fill: Fill = None,
    center: Sequence[float] | None = None,
) -> Any:
    """Shear along x (and y), turn clockwise and scale about the middle or `center`, then shift. Angles are degrees."""
    if not isinstance(inpt, LOCATED):
        return on_pixels(v1.affine, inpt, angle, translate, scale, shear, _mode(inpt, interpolation), fill, center)
    (height, width), steps = inpt.canvas_size, affine_steps(angle, translate, scale, shear)
    return _undoing(inpt, inverse_map(center or (width / 2, height / 2), *steps), inpt.canvas_size)


@takes(*EVERYTHING)
def rotate(
    inpt: Any,
    angle: float,
    interpolation: Interpolation = NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Fill = None,
) -> Any:
    """Turn anticlockwise by degrees about the middle, or about `center`, (x, y). `expand` keeps the corners."""
    (height, width), (quarters, rest) = get_size(inpt), divmod(angle, 90)
    upright = expand and center is None and not rest
    if not isinstance(inpt, LOCATED):
        if upright and isinstance(inpt, Tensor):
            return on_pixels(Tensor.rot90, inpt, int(quarters), (-2, -1))
        return on_pixels(v1.rotate, inpt, angle, _mode(inpt, interpolation), expand, center, fill)
    if not expand:
        return affine(inpt, -angle, (0, 0), 1, 0, center=center)
    canvas = expanded(inverse_map(from_middle(center, height, width), -angle), height, width)
    if upright:
        canvas = (width, height) if quarters % 2 else (height, width)
    sources = inverse_map((0, 0), -angle)
    return _undoing(inpt, sources, canvas, np.minimum(sources[:, :2].T * (width, height), 0).sum(1).tolist())


@takes(*EVERYTHING)
def perspective(
    inpt: Any,
    startpoints: Points | None,
    endpoints: Points | None,
    interpolation: Interpolation = BILINEAR,
    fill: Fill = None,
    coefficients: Sequence[float] | None = None,
) -> Any:
    """The projective map that takes four points (x, y) to four others, or whose inverse has eight `coefficients`."""
    if coefficients is None and startpoints is not None and endpoints is not None:
        coefficients = projection(startpoints, endpoints)
    elif coefficients is None or len(coefficients) != 8 or (startpoints is not None and endpoints is not None):
        raise ValueError(f"perspective: give points or 8 coefficients, got {startpoints, endpoints, coefficients}")
    if isinstance(inpt, LOCATED):
        return _undoing(inpt, np.reshape([*coefficients, 1], (3, 3)), inpt.canvas_size)
    return on_pixels(projected, inpt, coefficients, _mode(inpt, interpolation), fill)


@takes(*EVERYTHING)
def elastic(inpt: Any, displacement: Tensor, interpolation: Interpolation = BILINEAR, fill: Fill = None) -> Any:
    """Read each pixel at an offset (x, y) of its own, given as (1, H, W, 2). The image is 2 wide and 2 high."""
    if not isinstance(inpt, LOCATED):
        return on_pixels(v1.elastic_transform, inpt, displacement, _mode(inpt, interpolation), fill)
    height, width = inpt.canvas_size
    shifts = shifts_in_pixels(displacement, height, width).to(inpt.device)

    def move(points: Tensor) -> Tensor:
        """Against the offset of a pixel nearby, which stands for the inverse of a smooth map."""
        pixels = (points if isinstance(inpt, KeyPoints) else points.ceil()).long().clamp_min(0)
        pixels = pixels.minimum(pixels.new_tensor([width - 1, height - 1]))
        return pixels - shifts[pixels[..., 1], pixels[..., 0]]

    return moved(inpt, move, inpt.canvas_size)


hflip, vflip, elastic_transform = horizontal_flip, vertical_flip, elastic
