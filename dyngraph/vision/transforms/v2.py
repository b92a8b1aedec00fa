"""The newer spelling of the transforms, for one image or batch at a time. Boxes, masks and tuples are refused."""

from typing import Any

import numpy as np

from ..._core import DType, Tensor
from ..._core import make_tensor as tensor
from . import composition, fixed, randomized
from .composition import *  # noqa: F403
from .fixed import *  # noqa: F403
from .functional import InterpolationMode, convert_image_dtype, pil_to_tensor
from .functional.depth import without_uint16
from .functional.image import Picture, dimensions
from .randomized import *  # noqa: F403
from .transform import Transform

__all__ = ["InterpolationMode", "ToDtype", "ToImage"]
__all__ += composition.__all__ + fixed.__all__ + randomized.__all__


class ToImage(Transform):
    """A picture, or an array (H, W) or (H, W, C), as a plain tensor (C, H, W) of the same values."""

    def __init__(self) -> None:
        super().__init__()

    def forward(self, img: Any) -> Tensor:
        if isinstance(img, np.ndarray):
            return tensor(np.atleast_3d(without_uint16(img)).transpose(2, 0, 1), device="cpu")
        if isinstance(img, Tensor):
            return img.unsqueeze(0) if img.ndim == 2 else img
        return pil_to_tensor(img)


class ToDtype(Transform):
    """A tensor in another dtype. With `scale` it is rescaled to that dtype's white. A picture stays as it is."""

    def __init__(self, dtype: DType, scale: bool = False) -> None:
        super().__init__(dtype=dtype, scale=scale)

    def forward(self, img: Any) -> Any:
        if isinstance(img, Picture):
            return img
        dimensions("ToDtype", img)
        return convert_image_dtype(img, self.dtype) if self.scale else img.to(self.dtype)
