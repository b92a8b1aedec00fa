"""The pixels of a Pillow picture or a NumPy array, as a tensor."""

import numpy as np
from PIL import Image

from .._core import Tensor, from_numpy


def channels_first(pixels: np.ndarray) -> Tensor:
    """A view of (H, W) or (H, W, C) as (C, H, W). No tensor has the dtype uint16, so int32 stands in."""
    image = from_numpy(pixels.astype(np.int32) if pixels.dtype.char == "H" else pixels)
    return image.unsqueeze(0) if pixels.ndim == 2 else image.permute(2, 0, 1)


def pil_to_tensor(pic: Image.Image) -> Tensor:
    """A picture as a tensor (C, H, W) of the same values."""
    if not isinstance(pic, Image.Image):
        raise TypeError(f"pil_to_tensor: expected a Pillow picture, got {type(pic).__name__}")
    # Pillow writes True as 255, which is no valid bool.
    return channels_first(np.array(pic.convert("L")) > 0 if pic.mode == "1" else np.array(pic))
