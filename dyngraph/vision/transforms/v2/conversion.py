"""Between kinds of image, dtypes and ranges of values."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...._core import DType, Tensor
from ...tv_tensors import Image, TVTensor, Video
from .. import fixed
from ..functional.image import Picture
from . import functional as F
from .functional.dispatch import is_pure_tensor, on_pixels
from .transform import Params, Transform, check_type, for_class

__all__ = [
    "ConvertImageDtype", "LinearTransformation", "Normalize", "PILToTensor", "ToDtype", "ToImage", "ToPILImage",
    "ToPureTensor", "ToTensor", "UniformTemporalSubsample",
]  # fmt: skip

SHADES = (is_pure_tensor, Image, Video)


class _Conversion(Transform):
    def __init__(self) -> None:
        super().__init__()


class ToImage(_Conversion):
    """A picture, a tensor, or an array (H, W) or (H, W, C), as an `Image` of the same values."""

    _transformed_types = (is_pure_tensor, Picture, np.ndarray)

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.to_image(inpt)


class ToTensor(_Conversion):
    """A picture, or an array (H, W) or (H, W, C), as a plain tensor (C, H, W). Bytes are scaled to [0, 1]."""

    _transformed_types = (Picture, np.ndarray)

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.to_tensor(inpt)


class PILToTensor(_Conversion):
    """A picture as a plain tensor (C, H, W) of the same values."""

    _transformed_types = (Picture,)

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.pil_to_tensor(inpt)


class ToPureTensor(_Conversion):
    """Each of the `tv_tensors` as a plain tensor."""

    _transformed_types = (TVTensor,)

    def transform(self, inpt: Any, params: Params) -> Any:
        return inpt.as_subclass(Tensor)


class ToPILImage(Transform):
    """A tensor (C, H, W) or an array (H, W, C) as a picture."""

    _transformed_types = (is_pure_tensor, Image, np.ndarray)

    def __init__(self, mode: str | None = None) -> None:
        super().__init__(mode=mode)

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.to_pil_image(inpt, self.mode)


class ToDtype(Transform):
    """Images and videos in another dtype, with `scale` rescaled to its white. A picture stays as it is.

    A mapping gives a dtype, or None for no change, to each class of part and to all 'others'.
    """

    _transformed_types = (Tensor,)

    def __init__(self, dtype: DType | Mapping[type | str, DType | None], scale: bool = False) -> None:
        super().__init__(dtype=dtype, scale=scale)

    def transform(self, inpt: Any, params: Params) -> Any:
        dtype = for_class(self.dtype, inpt) if isinstance(self.dtype, Mapping) or check_type(inpt, SHADES) else None
        return inpt if dtype is None else self._call_kernel(F.to_dtype, inpt, dtype, self.scale)


class ConvertImageDtype(Transform, fixed.ConvertImageDtype):
    """Tensors in another dtype, and images and videos rescaled to its white."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.to_dtype, inpt, self.dtype, scale=True)


class Normalize(Transform, fixed.Normalize):
    """(tensor - mean) / std, with one value of each for all channels or for each."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.normalize, inpt, self.mean, self.std, self.inplace)


class LinearTransformation(Transform):
    """(x - mean_vector) @ transformation_matrix, for each image as a vector x: whitening, for example."""

    def __init__(self, transformation_matrix: Tensor, mean_vector: Tensor) -> None:
        if mean_vector.ndim != 1 or transformation_matrix.shape != (*mean_vector.shape,) * 2:
            shapes = tuple(transformation_matrix.shape), tuple(mean_vector.shape)
            raise ValueError(f"LinearTransformation: expected shapes (D, D) and (D,), got {shapes}")
        super().__init__(transformation_matrix=transformation_matrix, mean_vector=mean_vector)

    def _mapped(self, x: Tensor) -> Tensor:
        if x.shape[-3:].numel() != len(self.mean_vector):
            raise ValueError(f"LinearTransformation: {len(self.mean_vector)} means do not fit shape {tuple(x.shape)}")
        centred: Tensor = x.flatten(-3) - self.mean_vector
        return centred.matmul(self.transformation_matrix.to(centred.dtype)).view(x.shape)

    def transform(self, inpt: Any, params: Params) -> Any:
        if isinstance(inpt, Picture):
            raise TypeError("LinearTransformation: expected a tensor, got a picture; apply ToTensor first")
        return on_pixels(self._mapped, inpt) if check_type(inpt, SHADES) else inpt


class UniformTemporalSubsample(Transform):
    """Evenly spaced frames of a video, from the first to the last."""

    def __init__(self, num_samples: int) -> None:
        super().__init__(num_samples=num_samples)

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.uniform_temporal_subsample, inpt, self.num_samples)
