"""The base class, which finds the parts of a sample, and questions about those parts."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ...._core import Tensor, empty
from ...._pytree import tree_flatten, tree_unflatten
from ...tv_tensors import BoundingBoxes, Image, KeyPoints, Video
from .. import transform as v1
from ..functional.image import Fill, Picture
from . import functional as F
from .functional.dispatch import is_pure_tensor, kernel_of

__all__ = [
    "Transform", "check_type", "get_bounding_boxes", "get_keypoints", "has_all", "has_any", "query_chw", "query_size",
]  # fmt: skip

Kind = type | Callable[[Any], bool]
Parts = list[Any]
Params = dict[str, Any]
Steps = list[tuple[Any, ...]]
Fills = Fill | Mapping[type | str, Fill]
LabelsGetter = Callable[[Any], Any] | str | None


def check_type(obj: Any, types_or_checks: Iterable[Kind]) -> bool:
    """Whether it has one of the classes, or passes one of the tests."""
    return any(isinstance(obj, kind) if isinstance(kind, type) else kind(obj) for kind in types_or_checks)


def has_any(flat_inputs: Parts, *types_or_checks: Kind) -> bool:
    """Whether some part is of one of the kinds."""
    return any(check_type(part, types_or_checks) for part in flat_inputs)


def has_all(flat_inputs: Parts, *types_or_checks: Kind) -> bool:
    """Whether there is a part of each kind."""
    return all(has_any(flat_inputs, kind) for kind in types_or_checks)


def _first(cls: type, parts: Parts) -> Any:
    if not has_any(parts, cls):
        raise ValueError(f"the sample has no {cls.__name__}")
    return next(part for part in parts if isinstance(part, cls))


def get_bounding_boxes(flat_inputs: Parts) -> Any:
    """The first `BoundingBoxes`."""
    return _first(BoundingBoxes, flat_inputs)


def get_keypoints(flat_inputs: Parts) -> Any:
    """The first `KeyPoints`."""
    return _first(KeyPoints, flat_inputs)


def _agreed(measure: Callable[[Any], list[int]], parts: Parts) -> tuple[int, ...]:
    found = {tuple(measure(part)) for part in parts if kernel_of(measure, part)}
    if len(found) != 1:
        raise (ValueError if found else TypeError)(f"a sample needs images of one size, got the sizes {sorted(found)}")
    return found.pop()


def query_size(flat_inputs: Parts) -> tuple[int, ...]:
    """The height and width that all parts have."""
    return _agreed(F.get_size, flat_inputs)


def query_chw(flat_inputs: Parts) -> tuple[int, ...]:
    """The channels, height and width that all images and videos have."""
    return _agreed(F.get_dimensions, flat_inputs)


def blank(parts: Parts) -> Tensor:
    """An image of the sample's size and without pixels, for a `get_params` to measure."""
    return empty(0, *query_size(parts), device="cpu")


def for_class(setting: Any, part: Any) -> Any:
    """A setting is one for all, or a mapping from classes with 'others' for the rest."""
    if not isinstance(setting, Mapping):
        return setting
    if type(part) not in setting and "others" not in setting:
        raise ValueError(f"{setting} has neither an entry for {type(part).__name__} nor one for 'others'")
    return setting[type(part) if type(part) in setting else "others"]


def sample_of(*inputs: Any) -> Any:
    return inputs[0] if len(inputs) == 1 else inputs


def labels_in(op: str, getter: LabelsGetter, sample: Any) -> Any:
    """By 'default' they are the second of a tuple, or in a mapping under 'labels' or else a key with 'label' in it."""
    if getter != "default":
        return getter(sample) if getter is not None else None  # type: ignore[operator]
    found = sample[1] if isinstance(sample, tuple | list) else sample
    if is_pure_tensor(found):
        return found
    keys = [key for key in found if "label" in key.lower()] if isinstance(found, Mapping) else []
    if not keys:
        raise ValueError(f"{op}: found no labels in a {type(found).__name__}; say where they are with labels_getter")
    return found[min(keys, key=lambda key: key.lower() != "labels")]


class Transform(v1.Transform):
    """A subclass defines `transform` for one part of a sample, and `make_params` for what all parts share.

    A plain tensor counts as the image if it is the first, and the sample has no picture, `Image` or `Video`.
    """

    _transformed_types: tuple[Kind, ...] = (Tensor, Picture)

    def check_inputs(self, flat_inputs: Parts) -> None:
        """Raise if the parts of a sample do not suit."""

    def make_params(self, flat_inputs: Parts) -> Params:
        """What to draw once for a sample, given the parts that will change."""
        return {}

    def transform(self, inpt: Any, params: Params) -> Any:
        """One part, changed."""
        raise NotImplementedError(f"{type(self).__name__} defines neither transform nor forward")

    def _call_kernel(self, functional: Callable[..., Any], inpt: Any, *args: Any, **kwargs: Any) -> Any:
        """A part that the function does not take passes through."""
        kernel = kernel_of(functional, inpt)
        return inpt if kernel is None else kernel(inpt, *args, **kwargs)

    def _needs_transform_list(self, flat_inputs: Parts) -> list[bool]:
        wanted = [check_type(part, self._transformed_types) for part in flat_inputs]
        plain = [index for index, part in enumerate(flat_inputs) if wanted[index] and is_pure_tensor(part)]
        for index in plain[0 if has_any(flat_inputs, Picture, Image, Video) else 1 :]:
            wanted[index] = False
        return wanted

    def forward(self, img: Any, *more: Any) -> Any:
        parts, structure = tree_flatten(sample_of(img, *more))
        self.check_inputs(parts)
        chosen = list(zip(parts, self._needs_transform_list(parts), strict=True))
        params = self.make_params([part for part, wanted in chosen if wanted])
        return tree_unflatten([self.transform(part, params) if wanted else part for part, wanted in chosen], structure)


class Stepwise(Transform):
    """`_steps` draws the functions to apply, each with its further arguments, of which a mapping is one by class."""

    def _steps(self, parts: Parts) -> Steps:
        raise NotImplementedError

    def make_params(self, flat_inputs: Parts) -> Params:
        return {"steps": self._steps(flat_inputs)}

    def transform(self, inpt: Any, params: Params) -> Any:
        for function, *args in params["steps"]:
            inpt = self._call_kernel(function, inpt, *(for_class(each, inpt) for each in args))
        return inpt


class Sometimes(Stepwise):
    """Changes a sample with probability `p`."""

    def __init__(self, p: float = 0.5, **settings: Any) -> None:
        super().__init__(p=v1.as_probability(type(self).__name__, p), **settings)

    def forward(self, img: Any, *more: Any) -> Any:
        return super().forward(img, *more) if v1.uniform() < self.p else sample_of(img, *more)
