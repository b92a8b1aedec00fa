"""Boxes and key points."""

from collections.abc import Callable, Sequence
from typing import Any

from ....._core import Tensor, cat, stack
from ....ops import box_convert, clip_boxes_to_image
from ....tv_tensors import BoundingBoxes, BoundingBoxFormat, KeyPoints, as_clamping_mode, as_format, wrap
from .dispatch import is_pure_tensor

__all__ = [
    "clamp_bounding_boxes", "clamp_keypoints", "convert_bounding_box_format", "sanitize_bounding_boxes",
    "sanitize_keypoints",
]  # fmt: skip

Format = BoundingBoxFormat | str
Canvas = tuple[int, int]


def corners_of(boxes: BoundingBoxes) -> Tensor:
    return box_convert(boxes.as_subclass(Tensor), boxes.format.name.lower(), "xyxy")


def _from_corners(corners: Tensor, like: BoundingBoxes, clamp: bool, **changes: Any) -> BoundingBoxes:
    settings = vars(like) | changes
    corners = clip_boxes_to_image(corners, settings["canvas_size"]) if clamp else corners
    # Whole corners first, so that a size agrees with the rounded place.
    boxes = box_convert(corners.to(like.dtype), "xyxy", settings["format"].name.lower())
    return wrap(boxes.to(like.dtype), like=like, **changes)


def moved(
    inpt: BoundingBoxes | KeyPoints, move: Callable[[Tensor], Tensor], canvas: Sequence[int], clamp: bool = True
) -> Any:
    """Apply a map of points (..., 2) in float64. A box becomes the smallest that holds its four corners."""
    if isinstance(inpt, KeyPoints):
        return wrap(_exact(move(inpt.double()), inpt).to(inpt.dtype), like=inpt, canvas_size=tuple(canvas))
    points = move(corners_of(inpt).double()[..., [[0, 1], [2, 1], [2, 3], [0, 3]]])
    corners = _exact(cat([points.amin(-2), points.amax(-2)], -1), inpt)
    return _from_corners(corners, inpt, clamp and inpt.clamping_mode is not None, canvas_size=tuple(canvas))


def _exact(places: Tensor, like: Tensor) -> Tensor:
    """Integers are cut off, which must not turn a rounding error into a whole pixel."""
    return places if like.is_floating_point() else places.round(decimals=6)


def _described(op: str, cls: type, inpt: Tensor, **settings: Any) -> Any:
    """The input in the class: a plain tensor needs all of the settings, and one of the class has its own."""
    if not (plain := is_pure_tensor(inpt)) and not isinstance(inpt, cls):
        raise TypeError(f"{op}: expected {cls.__name__} or a plain tensor, got {type(inpt).__name__}")
    if any((value is None) == plain for value in settings.values()):
        raise ValueError(f"{op}: give {' and '.join(settings)} for a plain tensor, and only then; got {settings}")
    if plain:
        inpt = inpt.as_subclass(cls)
        vars(inpt).update(settings, **({"format": as_format(settings["format"])} if "format" in settings else {}))
    return inpt


def _as_given(result: Tensor, inpt: Tensor) -> Any:
    return result.as_subclass(Tensor) if is_pure_tensor(inpt) else result


def convert_bounding_box_format(
    inpt: Tensor, old_format: Format | None = None, new_format: Format | None = None, inplace: bool = False
) -> Any:
    """Boxes in another format. Only a plain tensor needs `old_format`."""
    if new_format is None:
        raise TypeError("convert_bounding_box_format: new_format is missing")
    boxes = _described("convert_bounding_box_format", BoundingBoxes, inpt, format=old_format)
    if boxes.format is not (format := as_format(new_format)):
        converted = _from_corners(corners_of(boxes), boxes, False, format=format).as_subclass(Tensor)
        boxes = wrap(boxes.copy_(converted) if inplace else converted, like=boxes, format=format)
    return _as_given(boxes, inpt)


def clamp_bounding_boxes(
    inpt: Tensor, format: Format | None = None, canvas_size: Canvas | None = None, clamping_mode: str | None = "auto"
) -> Any:
    """Cut boxes to their canvas, unless the mode is None. 'auto' is the boxes' own mode."""
    boxes = _described("clamp_bounding_boxes", BoundingBoxes, inpt, format=format, canvas_size=canvas_size)
    mode = as_clamping_mode(vars(boxes).get("clamping_mode", "auto") if clamping_mode == "auto" else clamping_mode)
    return _as_given(boxes.clone() if mode is None else _from_corners(corners_of(boxes), boxes, True), inpt)


def clamp_keypoints(inpt: Tensor, canvas_size: Canvas | None = None) -> Any:
    """Move each point to the nearest place on its canvas."""
    points = _described("clamp_keypoints", KeyPoints, inpt, canvas_size=canvas_size)
    (x, y), (height, width) = points.unbind(-1), points.canvas_size
    return _as_given(wrap(stack([x.clamp(0, width - 1), y.clamp(0, height - 1)], -1), like=points), inpt)


def sanitize_bounding_boxes(
    bounding_boxes: Tensor,
    format: Format | None = None,
    canvas_size: Canvas | None = None,
    min_size: float = 1.0,
    min_area: float = 1.0,
) -> tuple[Any, Tensor]:
    """The boxes that are large enough and wholly on their canvas, and which those are."""
    boxes = _described("sanitize_bounding_boxes", BoundingBoxes, bounding_boxes, format=format, canvas_size=canvas_size)
    corners = corners_of(boxes)
    sides, inside = corners[:, 2:] - corners[:, :2], corners == clip_boxes_to_image(corners, boxes.canvas_size)
    valid = inside.all(1) & (sides >= min_size).all(1) & (sides.prod(1) >= min_area)
    return _as_given(wrap(boxes[valid], like=boxes), bounding_boxes), valid


def sanitize_keypoints(key_points: Tensor, canvas_size: Canvas | None = None) -> tuple[Any, Tensor]:
    """The entries of the first dimension whose points all lie on the canvas, and which those are."""
    points = _described("sanitize_keypoints", KeyPoints, key_points, canvas_size=canvas_size)
    valid = ((points >= 0) & (points < points.new_tensor(points.canvas_size[::-1]))).flatten(1).all(1)
    return _as_given(wrap(points[valid], like=points), key_points), valid
