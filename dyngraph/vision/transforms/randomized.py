"""Augmentations. `get_params` draws the arguments of the function behind one, to apply them to several images."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from ..._core import Tensor, as_tensor
from ...random import randn, randperm
from . import functional as F
from .functional.image import (
    AnyImage,
    Fill,
    Interpolation,
    InterpolationMode,
    Size,
    as_mode,
    as_pair,
    dimensions,
    fill_values,
)
from .transform import Transform, as_probability, as_range, below, uniform

__all__ = [
    "ColorJitter",
    "GaussianBlur",
    "RandomAffine",
    "RandomCrop",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
]

Range = Sequence[float]
Spread = float | Range
Box = tuple[int, int, int, int]  # top, left, height, width
ATTEMPTS = 10


class RandomHorizontalFlip(Transform):
    """Swap left and right with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p=as_probability("RandomHorizontalFlip", p))

    def forward(self, img: AnyImage) -> Any:
        return F.hflip(img) if uniform() < self.p else img


class RandomVerticalFlip(Transform):
    """Swap top and bottom with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p=as_probability("RandomVerticalFlip", p))

    def forward(self, img: AnyImage) -> Any:
        return F.vflip(img) if uniform() < self.p else img


class RandomGrayscale(Transform):
    """Take the colour out with probability `p`, and keep the number of channels."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p=as_probability("RandomGrayscale", p))

    def forward(self, img: AnyImage) -> Any:
        return F.rgb_to_grayscale(img, F.get_image_num_channels(img)) if uniform() < self.p else img


class RandomCrop(Transform):
    """A window at a random place, after `padding`. With `pad_if_needed`, an image that is too small gets more."""

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        size = as_pair("RandomCrop", size)
        super().__init__(size=size, padding=padding, pad_if_needed=pad_if_needed, fill=fill, padding_mode=padding_mode)

    @staticmethod
    def get_params(img: AnyImage, output_size: Sequence[int]) -> Box:
        """The arguments of `functional.crop`."""
        _, old_height, old_width = dimensions("RandomCrop", img)
        height, width = output_size
        if height > old_height or width > old_width:
            raise ValueError(f"RandomCrop: {(height, width)} does not fit into an image of {(old_height, old_width)}")
        return below(old_height - height + 1), below(old_width - width + 1), height, width

    def forward(self, img: AnyImage) -> Any:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            _, height, width = dimensions("RandomCrop", img)
            img = F.pad(
                img, [max(self.size[1] - width, 0), max(self.size[0] - height, 0)], self.fill, self.padding_mode
            )
        return F.crop(img, *self.get_params(img, self.size))


def _rectangles(area: int, scale: Range, ratio: Range) -> Iterator[tuple[int, int]]:
    """Pairs of sides that cover a uniform share of the area, and whose ratio is log-uniform."""
    while True:
        share, aspect = area * uniform(*scale), math.exp(uniform(*map(math.log, ratio)))
        yield round(math.sqrt(share * aspect)), round(math.sqrt(share / aspect))


def positive_range(op: str, name: str, ends: Range, least: float = math.ulp(0)) -> Range:
    if not isinstance(ends, Sequence) or len(ends) != 2 or min(ends) < least:
        raise ValueError(f"{op}: {name} must be a range (low, high) of positive numbers, got {ends}")
    return ends


class RandomResizedCrop(Transform):
    """A window with a share `scale` of the area and a `ratio` of width to height, resized to `size`."""

    def __init__(
        self,
        size: Size,
        scale: Range = (0.08, 1.0),
        ratio: Range = (3 / 4, 4 / 3),
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        op = "RandomResizedCrop"
        super().__init__(
            size=as_pair(op, size),
            scale=positive_range(op, "scale", scale, 0),
            ratio=positive_range(op, "ratio", ratio),
            interpolation=as_mode(op, interpolation),
            antialias=antialias,
        )

    @staticmethod
    def get_params(img: AnyImage, scale: Range, ratio: Range) -> Box:
        """The arguments of `functional.crop`. If ten draws do not fit, the largest window in the middle that does."""
        _, old_height, old_width = dimensions("RandomResizedCrop", img)
        for width, height in islice(_rectangles(old_height * old_width, scale, ratio), ATTEMPTS):
            if 0 < height <= old_height and 0 < width <= old_width:
                return *RandomCrop.get_params(img, (height, width))[:2], height, width
        height, width = min(old_height, round(old_width / min(ratio))), min(old_width, round(old_height * max(ratio)))
        return (old_height - height) // 2, (old_width - width) // 2, height, width

    def forward(self, img: AnyImage) -> Any:
        box = self.get_params(img, self.scale, self.ratio)
        return F.resized_crop(img, *box, self.size, self.interpolation, self.antialias)


class RandomErasing(Transform):
    """With probability `p`, overwrite a rectangle of a tensor with `value`: one, one a channel, or 'random'."""

    def __init__(
        self,
        p: float = 0.5,
        scale: Range = (0.02, 0.33),
        ratio: Range = (0.3, 3.3),
        value: Spread | str = 0,
        inplace: bool = False,
    ) -> None:
        op = "RandomErasing"
        if isinstance(value, str) and value != "random":
            raise ValueError(f"{op}: value must be numbers or 'random', got {value!r}")
        scale, ratio = positive_range(op, "scale", scale, 0), positive_range(op, "ratio", ratio)
        super().__init__(p=as_probability(op, p), scale=scale, ratio=ratio, value=value, inplace=inplace)

    def forward(self, img: Tensor) -> Tensor:
        if not isinstance(img, Tensor):
            raise TypeError(f"RandomErasing: expected a tensor, got {type(img).__name__}; apply ToTensor first")
        if uniform() >= self.p:
            return img
        drawn = self._draw(img)
        return img if drawn is None else F.erase(img, *drawn[0], drawn[1].to(img.device), self.inplace)

    def _draw(self, img: Tensor) -> tuple[Box, Tensor] | None:
        """A rectangle and what to put there, unless ten draws do not fit."""
        channels, old_height, old_width = dimensions("RandomErasing", img)
        for height, width in islice(_rectangles(old_height * old_width, self.scale, self.ratio), ATTEMPTS):
            if height < old_height and width < old_width:
                if self.value == "random":
                    patch = randn(channels, height, width, device="cpu")
                else:
                    patch = as_tensor(fill_values("RandomErasing", self.value, channels)).view(-1, 1, 1)
                return RandomCrop.get_params(img, (height, width)), patch
        return None


class RandomRotation(Transform):
    """Turn by an angle from the range `degrees`, or of at most that many either way."""

    def __init__(
        self,
        degrees: Spread,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        expand: bool = False,
        center: Range | None = None,
        fill: Fill = 0,
    ) -> None:
        degrees, mode = as_range("RandomRotation", "degrees", degrees), as_mode("RandomRotation", interpolation)
        super().__init__(degrees=degrees, interpolation=mode, expand=expand, center=center, fill=fill)

    @staticmethod
    def get_params(degrees: Range) -> float:
        """The angle for `functional.rotate`."""
        return uniform(*degrees)

    def forward(self, img: AnyImage) -> Any:
        return F.rotate(img, self.get_params(self.degrees), self.interpolation, self.expand, self.center, self.fill)


class RandomAffine(Transform):
    """Turn, shift by at most the fractions `translate` of the width and height, scale, and shear.

    `shear` is a range of degrees along x, or that and one along y as four numbers.
    """

    def __init__(
        self,
        degrees: Spread,
        translate: Range | None = None,
        scale: Range | None = None,
        shear: Spread | None = None,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill = 0,
        center: Range | None = None,
    ) -> None:
        op = "RandomAffine"
        if translate is not None and (len(translate) != 2 or not 0 <= min(translate) <= max(translate) <= 1):
            raise ValueError(f"{op}: translate must be two fractions in [0, 1], got {translate}")
        if shear is not None and not (isinstance(shear, Sequence) and len(shear) == 4):
            shear = as_range(op, "shear", shear)
        super().__init__(
            degrees=as_range(op, "degrees", degrees),
            translate=translate,
            scale=None if scale is None else positive_range(op, "scale", scale),
            shear=shear,
            interpolation=as_mode(op, interpolation),
            fill=fill,
            center=center,
        )

    @staticmethod
    def get_params(
        degrees: Range, translate: Range | None, scale_ranges: Range | None, shears: Range | None, img_size: Range
    ) -> tuple[float, Range, float, Range]:
        """The angle, shift, scale and shear for `functional.affine`. `img_size` is (width, height)."""
        shift = [round(uniform(-part, part) * size) for part, size in zip(translate or (0, 0), img_size, strict=True)]
        ends = [*(shears or ()), 0, 0, 0, 0]
        shear = (uniform(*ends[:2]), uniform(*ends[2:4]))
        return uniform(*degrees), tuple(shift), uniform(*scale_ranges or (1, 1)), shear

    def forward(self, img: AnyImage) -> Any:
        drawn = self.get_params(self.degrees, self.translate, self.scale, self.shear, F.get_image_size(img))
        return F.affine(img, *drawn, self.interpolation, self.fill, self.center)


def _factors(name: str, spread: Spread | None, middle: float, least: float, most: float) -> Range | None:
    """The range of a factor, or None if it changes nothing."""
    low, high = as_range("ColorJitter", name, spread or 0, middle)
    if name != "hue" and not isinstance(spread, Sequence):
        low = max(low, least)
    if low < least or high > most:
        raise ValueError(f"ColorJitter: {name} must stay within [{least}, {most}], got {spread}")
    return None if low == high == middle else (low, high)


class ColorJitter(Transform):
    """Change four qualities in a random order. Each gets a range of factors, or their distance from no change."""

    def __init__(self, brightness: Spread = 0, contrast: Spread = 0, saturation: Spread = 0, hue: Spread = 0) -> None:
        super().__init__(
            brightness=_factors("brightness", brightness, 1, 0, math.inf),
            contrast=_factors("contrast", contrast, 1, 0, math.inf),
            saturation=_factors("saturation", saturation, 1, 0, math.inf),
            hue=_factors("hue", hue, 0, -0.5, 0.5),
        )

    @staticmethod
    def get_params(
        brightness: Range | None, contrast: Range | None, saturation: Range | None, hue: Range | None
    ) -> tuple[Any, ...]:
        """The order of the changes, and the factor of each or None."""
        factors = [None if ends is None else uniform(*ends) for ends in (brightness, contrast, saturation, hue)]
        return randperm(4, device="cpu"), *factors

    def forward(self, img: AnyImage) -> Any:
        order, *factors = self.get_params(self.brightness, self.contrast, self.saturation, self.hue)
        changes = (F.adjust_brightness, F.adjust_contrast, F.adjust_saturation, F.adjust_hue)
        for which in order.tolist():
            if factors[which] is not None:
                img = changes[which](img, factors[which])
        return img


class GaussianBlur(Transform):
    """Blur with a deviation from the range `sigma`, or with just that one."""

    def __init__(self, kernel_size: Size, sigma: Spread = (0.1, 2.0)) -> None:
        ends = positive_range("GaussianBlur", "sigma", sigma if isinstance(sigma, Sequence) else (sigma, sigma))
        super().__init__(kernel_size=as_pair("GaussianBlur", kernel_size), sigma=ends)

    @staticmethod
    def get_params(sigma_min: float, sigma_max: float) -> float:
        """The deviation for `functional.gaussian_blur`."""
        return uniform(sigma_min, sigma_max)

    def forward(self, img: AnyImage) -> Any:
        return F.gaussian_blur(img, self.kernel_size, self.get_params(*self.sigma))
