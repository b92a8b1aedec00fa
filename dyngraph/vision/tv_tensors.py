"""Tensors that say what they hold, so that `transforms.v2` can change each part of a sample in its own way."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from enum import Enum
from typing import Any, Self, TypeVar, cast

from PIL import Image as Pillow

from .._core import DisableTorchFunctionSubclass, Tensor, as_tensor
from .._pytree import instances_in
from .pictures import pil_to_tensor

__all__ = [
    "BoundingBoxFormat", "BoundingBoxes", "Image", "KeyPoints", "Mask", "TVTensor", "Video", "set_return_type", "wrap",
]  # fmt: skip

T = TypeVar("T", bound="TVTensor")
# After any other operation, nobody knows whether the result is still an image or a list of boxes.
_COPIES = {Tensor.clone, Tensor.detach, Tensor.pin_memory, Tensor.requires_grad_, Tensor.to}
_always_wrap = False


def set_return_type(return_type: str) -> AbstractContextManager[None]:
    """Whether operations give a plain 'Tensor' or a 'TVTensor': from now on, or until the end of a `with` block."""
    global _always_wrap
    if return_type.lower() not in ("tensor", "tvtensor"):
        raise ValueError(f"set_return_type: expected 'Tensor' or 'TVTensor', got {return_type!r}")
    before, _always_wrap = _always_wrap, return_type.lower() == "tvtensor"

    @contextmanager
    def restoring() -> Iterator[None]:
        global _always_wrap
        try:
            yield
        finally:
            _always_wrap = before

    return restoring()


class TVTensor(Tensor):
    """The base class. Only copies keep the class and its attributes: other operations give plain tensors."""

    def __new__(cls, data: Any, *, dtype: Any = None, device: Any = None, requires_grad: bool | None = None) -> Self:
        return cast(Self, cls._to_tensor(data, dtype, device, requires_grad).as_subclass(cls))

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    @staticmethod
    def _to_tensor(data: Any, dtype: Any = None, device: Any = None, requires_grad: bool | None = None) -> Tensor:
        tensor = as_tensor(pil_to_tensor(data) if isinstance(data, Pillow.Image) else data, dtype=dtype, device=device)
        return tensor if requires_grad is None else tensor.requires_grad_(requires_grad)

    @classmethod
    def wrap(cls, tensor: Tensor, like: "TVTensor", **changes: Any) -> Self:
        """`tensor` in this class, with the attributes of `like` but for the changes."""
        result: Self = tensor.as_subclass(cls)
        vars(result).update(vars(like) | changes)
        return result

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not all(issubclass(cls, each) for each in types):
            return NotImplemented
        with DisableTorchFunctionSubclass():
            result = func(*args, **(kwargs or {}))
        if not _always_wrap and not (func in _COPIES and isinstance(args[0], cls)):
            return result.as_subclass(Tensor) if isinstance(result, cls) else result
        like = next(instances_in(cls, (args, kwargs)))

        def wrapped(part: Any) -> Any:
            return cls.wrap(part, like) if isinstance(part, Tensor) and not isinstance(part, cls) else part

        return type(result)(map(wrapped, result)) if type(result) in (tuple, list) else wrapped(result)

    def __deepcopy__(self, memo: Any) -> Self:
        return self.wrap(self.detach().clone().requires_grad_(self.requires_grad), self)

    def __repr__(self) -> str:
        details = "".join(f", {name}={value}" for name, value in vars(self).items())
        return f"{super().__repr__()[:-1]}{details})"


def wrap(wrappee: Tensor, *, like: T, **kwargs: Any) -> T:
    """A tensor in the class of `like`, with its attributes but for those that are given. Nothing is copied."""
    return type(like).wrap(wrappee, like, **kwargs)


def _with_dimensions(cls: type[T], tensor: Tensor, least: int, form: str) -> T:
    """One that is missing is put in front."""
    if tensor.ndim < least - 1:
        raise ValueError(f"{cls.__name__}: expected the shape {form}, got {tuple(tensor.shape)}")
    return cast(T, (tensor.unsqueeze(0) if tensor.ndim < least else tensor).as_subclass(cls))


class Image(TVTensor):
    """Pixels (..., C, H, W), from a picture or anything that makes a tensor."""

    def __new__(cls, data: Any, **options: Any) -> Self:
        return _with_dimensions(cls, cls._to_tensor(data, **options), 3, "(..., C, H, W) or (H, W)")


class Video(TVTensor):
    """Frames (..., T, C, H, W)."""

    def __new__(cls, data: Any, **options: Any) -> Self:
        if (tensor := cls._to_tensor(data, **options)).ndim < 4:
            raise ValueError(f"Video: expected the shape (..., T, C, H, W), got {tuple(tensor.shape)}")
        return cast(Self, tensor.as_subclass(cls))


class Mask(TVTensor):
    """Labels (..., H, W), which move with the image and are never mixed."""


class BoundingBoxFormat(Enum):
    """Two corners; the top left corner and the size; or the centre and the size."""

    XYXY = "XYXY"
    XYWH = "XYWH"
    CXCYWH = "CXCYWH"

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        """Some Pythons would call `getattr`, which `load` refuses."""
        return type(self), (self.value,)


def as_format(format: BoundingBoxFormat | str) -> BoundingBoxFormat:
    name = format.upper() if isinstance(format, str) else format.name
    if name not in BoundingBoxFormat.__members__:
        raise ValueError(f"the format of boxes must be XYXY, XYWH or CXCYWH (none is rotated), got {format!r}")
    return BoundingBoxFormat[name]


def as_clamping_mode(mode: str | None) -> str | None:
    if mode not in ("soft", "hard", None):
        raise ValueError(f"clamping_mode must be 'soft', 'hard' or None, got {mode!r}")
    return mode


class BoundingBoxes(TVTensor):
    """Upright boxes (N, 4) on an image of `canvas_size`, (H, W). Transforms cut them to it, unless the mode is None."""

    format: BoundingBoxFormat
    canvas_size: tuple[int, int]
    clamping_mode: str | None

    def __new__(
        cls,
        data: Any,
        *,
        format: BoundingBoxFormat | str,
        canvas_size: tuple[int, int],
        clamping_mode: str | None = "soft",
        **options: Any,
    ) -> Self:
        boxes = _with_dimensions(cls, cls._to_tensor(data, **options), 2, "(N, 4)")
        boxes.format, boxes.canvas_size = as_format(format), canvas_size
        boxes.clamping_mode = as_clamping_mode(clamping_mode)
        if boxes.ndim != 2 or boxes.size(1) != 4:
            raise ValueError(f"BoundingBoxes: expected the shape (N, 4), got {tuple(boxes.shape)}")
        return boxes

    @classmethod
    def wrap(cls, tensor: Tensor, like: TVTensor, **changes: Any) -> Self:
        boxes = super().wrap(tensor, like, **changes)
        boxes.format = as_format(boxes.format)
        return boxes


class KeyPoints(TVTensor):
    """Points (..., 2), each (x, y), on an image of `canvas_size`, (H, W)."""

    canvas_size: tuple[int, int]

    def __new__(cls, data: Any, *, canvas_size: tuple[int, int], **options: Any) -> Self:
        points = _with_dimensions(cls, cls._to_tensor(data, **options), 2, "(..., 2)")
        if points.size(-1) != 2:
            raise ValueError(f"KeyPoints: expected the shape (..., 2), got {tuple(points.shape)}")
        points.canvas_size = canvas_size
        return points
