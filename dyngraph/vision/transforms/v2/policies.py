"""Augmentations that choose among a set of changes, each with a scale of strengths."""

import math
from enum import Enum
from typing import Any

from ...._core import Tensor, full
from ....distributions import Dirichlet
from ...tv_tensors import BoundingBoxes, KeyPoints, Mask, Video
from ..functional.depth import white_of
from ..functional.image import Interpolation, Picture, as_mode
from ..transform import below, uniform
from . import functional as F
from .functional.dispatch import on_pixels
from .functional.geometry import BILINEAR, NEAREST
from .transform import Fills, Params, Parts, Transform, for_class, has_any

__all__ = ["AugMix", "AutoAugment", "AutoAugmentPolicy", "RandAugment", "TrivialAugmentWide"]

GEOMETRY = ["ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate"]
TONES = ["Posterize", "Solarize", "AutoContrast", "Equalize"]
FACTORS = {
    "Brightness": F.adjust_brightness,
    "Color": F.adjust_saturation,
    "Contrast": F.adjust_contrast,
    "Sharpness": F.adjust_sharpness,
}
FIXED = {"AutoContrast": F.autocontrast, "Equalize": F.equalize, "Invert": F.invert, "Identity": lambda image: image}


def _check_steps(op: str, **counts: int) -> None:
    """More would seem to hang."""
    for name, count in counts.items():
        if count > 1000:
            raise ValueError(f"{op}: {name} must be at most 1000, got {count}")


class _Policy(Transform):
    """The attributes say what each change does at full strength."""

    _shear, _degrees, _factor = 0.3, 30.0, 0.9
    _most_bits, _least_bits = 8, 4

    def __init__(self, interpolation: Interpolation, fill: Fills, **settings: Any) -> None:
        super().__init__(interpolation=as_mode(type(self).__name__, interpolation), fill=fill, **settings)

    def _shift(self, side: int) -> float:
        return side * 150 / 331

    def check_inputs(self, flat_inputs: Parts) -> None:
        if has_any(flat_inputs, BoundingBoxes, KeyPoints, Mask) or sum(self._needs_transform_list(flat_inputs)) != 1:
            found = [type(part).__name__ for part in flat_inputs]
            raise TypeError(f"{type(self).__name__}: expected one image or video and nothing to move, got {found}")

    def _changed(self, image: Any, name: str, strength: float) -> Any:
        """The strength lies in [0, 1]. A change that has a direction takes either."""
        if name in FIXED:
            return FIXED[name](image)
        if name == "Posterize":
            return F.posterize(image, round(self._most_bits - strength * (self._most_bits - self._least_bits)))
        if name == "Solarize":
            return F.solarize(image, (1 - strength) * (255 if isinstance(image, Picture) else white_of(image)))
        strength *= (-1, 1)[below(2)]
        if name in FACTORS:
            return FACTORS[name](image, 1 + strength * self._factor)
        options: Params = {"interpolation": self.interpolation, "fill": for_class(self.fill, image)}
        if name == "Rotate":
            return F.rotate(image, strength * self._degrees, **options)
        along = [name.endswith(axis) for axis in "XY"]
        if name.startswith("Shear"):
            degrees = math.degrees(math.atan(strength * self._shear))
            return F.affine(image, 0, (0, 0), 1, [degrees * each for each in along], center=(0, 0), **options)
        shift = int(strength * self._shift(F.get_size(image)[along[0]]))
        return F.affine(image, 0, [shift * each for each in along], 1, 0, **options)


def _one_of(names: list[str]) -> str:
    return names[below(len(names))]


class AutoAugmentPolicy(Enum):
    """The data set for which a policy was learned."""

    IMAGENET = "imagenet"
    CIFAR10 = "cifar10"
    SVHN = "svhn"


# The pairs that Cubuk et al. found (AutoAugment, 2019): a change, its probability in tenths and its strength in ninths.
_PAIRS = {
    AutoAugmentPolicy.IMAGENET: """
        Posterize 4 8, Rotate 6 9; Solarize 6 5, AutoContrast 6; Equalize 8, Equalize 6; Posterize 6 7, Posterize 6 6;
        Equalize 4, Solarize 2 4; Equalize 4, Rotate 8 8; Solarize 6 3, Equalize 6; Posterize 8 5, Equalize 10;
        Rotate 2 3, Solarize 6 8; Equalize 6, Posterize 4 6; Rotate 8 8, Color 4 0; Rotate 4 9, Equalize 6;
        Equalize 0, Equalize 8; Invert 6, Equalize 10; Color 6 4, Contrast 10 8; Rotate 8 8, Color 10 2;
        Color 8 8, Solarize 8 7; Sharpness 4 7, Invert 6; ShearX 6 5, Equalize 10; Color 4 0, Equalize 6;
        Equalize 4, Solarize 2 4; Solarize 6 5, AutoContrast 6; Invert 6, Equalize 10; Color 6 4, Contrast 10 8;
        Equalize 8, Equalize 6""",
    AutoAugmentPolicy.CIFAR10: """
        Invert 1, Contrast 2 6; Rotate 7 2, TranslateX 3 9; Sharpness 8 1, Sharpness 9 3; ShearY 5 8, TranslateY 7 9;
        AutoContrast 5, Equalize 9; ShearY 2 7, Posterize 3 7; Color 4 3, Brightness 6 7;
        Sharpness 3 9, Brightness 7 9; Equalize 6, Equalize 5; Contrast 6 7, Sharpness 6 5; Color 7 7, TranslateX 5 8;
        Equalize 3, AutoContrast 4; TranslateY 4 3, Sharpness 2 6; Brightness 9 6, Color 2 8; Solarize 5 2, Invert 0;
        Equalize 2, AutoContrast 6; Equalize 2, Equalize 6; Color 9 9, Equalize 6; AutoContrast 8, Solarize 2 8;
        Brightness 1 3, Color 7 0; Solarize 4 5, AutoContrast 9; TranslateY 9 9, TranslateY 7 9;
        AutoContrast 9, Solarize 8 3; Equalize 8, Invert 1; TranslateY 7 9, AutoContrast 9""",
    AutoAugmentPolicy.SVHN: """
        ShearX 9 4, Invert 2; ShearY 9 8, Invert 7; Equalize 6, Solarize 6 6; Invert 9, Equalize 6;
        Equalize 6, Rotate 9 3; ShearX 9 4, AutoContrast 8; ShearY 9 8, Invert 4; ShearY 9 5, Solarize 2 6;
        Invert 9, AutoContrast 8; Equalize 6, Rotate 9 3; ShearX 9 4, Solarize 3 3; ShearY 8 8, Invert 7;
        Equalize 9, TranslateY 6 6; Invert 9, Equalize 6; Contrast 3 3, Rotate 8 4; Invert 8, TranslateY 0 2;
        ShearY 7 6, Solarize 4 8; Invert 6, Rotate 8 4; ShearY 3 7, TranslateX 9 3; ShearX 1 6, Invert 6;
        Solarize 7 2, TranslateY 6 7; ShearY 8 4, Invert 8; ShearX 7 9, TranslateY 8 3; ShearY 8 5, AutoContrast 7;
        ShearX 7 2, Invert 1""",
}


class AutoAugment(_Policy):
    """One of 25 pairs of changes that were learned for a data set."""

    def __init__(
        self,
        policy: AutoAugmentPolicy = AutoAugmentPolicy.IMAGENET,
        interpolation: Interpolation = NEAREST,
        fill: Fills = None,
    ) -> None:
        super().__init__(interpolation, fill, policy=AutoAugmentPolicy(policy))

    def transform(self, inpt: Any, params: Params) -> Any:
        for name, tenths, *ninths in map(str.split, _one_of(_PAIRS[self.policy].split(";")).split(",")):
            if uniform() < int(tenths) / 10:
                inpt = self._changed(inpt, name, int(*ninths) / 9)
        return inpt


class RandAugment(_Policy):
    """`num_ops` random changes, each of the strength `magnitude` on a scale of `num_magnitude_bins`."""

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = NEAREST,
        fill: Fills = None,
    ) -> None:
        if num_ops < 0 or not 0 <= magnitude < num_magnitude_bins:
            found = f"{num_ops}, {magnitude} and {num_magnitude_bins}"
            raise ValueError(f"RandAugment: expected num_ops >= 0 and 0 <= magnitude < num_magnitude_bins, got {found}")
        _check_steps("RandAugment", num_ops=num_ops)
        super().__init__(interpolation, fill, num_ops=num_ops, magnitude=magnitude)
        self.num_magnitude_bins = num_magnitude_bins

    def transform(self, inpt: Any, params: Params) -> Any:
        strength = self.magnitude / max(self.num_magnitude_bins - 1, 1)
        for _ in range(self.num_ops):
            inpt = self._changed(inpt, _one_of(["Identity", *GEOMETRY, *FACTORS, *TONES]), strength)
        return inpt


class TrivialAugmentWide(_Policy):
    """One random change of a random strength."""

    _shear, _degrees, _factor, _least_bits = 0.99, 135.0, 0.99, 2

    def __init__(
        self, num_magnitude_bins: int = 31, interpolation: Interpolation = NEAREST, fill: Fills = None
    ) -> None:
        super().__init__(interpolation, fill, num_magnitude_bins=num_magnitude_bins)

    def _shift(self, side: int) -> float:
        return 32

    def transform(self, inpt: Any, params: Params) -> Any:
        strength = below(self.num_magnitude_bins) / max(self.num_magnitude_bins - 1, 1)
        return self._changed(inpt, _one_of(["Identity", *GEOMETRY, *FACTORS, *TONES]), strength)


class AugMix(_Policy):
    """A random blend of the image and `mixture_width` chains of changes, each of `chain_depth` or of one to three."""

    _most_bits, _least_bits = 4, 0

    def __init__(
        self,
        severity: int = 3,
        mixture_width: int = 3,
        chain_depth: int = -1,
        alpha: float = 1.0,
        all_ops: bool = True,
        interpolation: Interpolation = BILINEAR,
        fill: Fills = None,
    ) -> None:
        if not 1 <= severity <= 10:
            raise ValueError(f"AugMix: severity must lie in [1, 10], got {severity}")
        _check_steps("AugMix", mixture_width=mixture_width, chain_depth=chain_depth)
        super().__init__(interpolation, fill, severity=severity, mixture_width=mixture_width, chain_depth=chain_depth)
        self.alpha, self.all_ops = alpha, all_ops

    def _shift(self, side: int) -> float:
        return side / 3

    def _chain(self, image: Tensor) -> Tensor:
        for _ in range(self.chain_depth if self.chain_depth > 0 else 1 + below(3)):
            name = _one_of([*GEOMETRY, *TONES, *(FACTORS if self.all_ops else ())])
            image = self._changed(image, name, below(self.severity) / 9)
        return image

    def _mixed(self, image: Tensor, rank: int) -> Tensor:
        """Each example of a batch has weights of its own."""

        def shares(count: int) -> list[Tensor]:
            batch = image.shape[: image.ndim > rank]
            drawn = Dirichlet(full((*batch, count), float(self.alpha), device="cpu")).sample().to(image.device)
            return [each.view(*batch, *[1] * (image.ndim - len(batch))) for each in drawn.unbind(-1)]

        own, rest = shares(2)
        chains = (rest * share * self._chain(image) for share in shares(self.mixture_width))
        return sum(chains, own * image).to(image.dtype)

    def transform(self, inpt: Any, params: Params) -> Any:
        if isinstance(inpt, Picture):
            return F.to_pil_image(self._mixed(F.pil_to_tensor(inpt), 3))
        return on_pixels(self._mixed, inpt, 3 + isinstance(inpt, Video))
