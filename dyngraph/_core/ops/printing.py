"""How a tensor prints."""

import numpy as np

from ..dtypes import get_default_dtype
from ..tensor import Tensor, method
from .checks import widened

PREFIX = "tensor("
THRESHOLD = 1000  # of more elements than this, only the edges are shown
EDGE = 3


def _edges(array: np.ndarray) -> np.ndarray:
    return array[np.ix_(*(range(-EDGE, EDGE) if size > 2 * EDGE else range(size) for size in array.shape))]


@method
def __repr__(self: Tensor) -> str:
    array = widened(self.detach().cpu()).numpy()
    shown = _edges(array) if array.size > THRESHOLD else array
    # NumPy turns to exponents by the smallest element too, which one near-zero would force on all.
    finite = np.abs(shown[np.isfinite(shown)])
    fixed = not finite.size or not 0 < finite.max() < 1e-3
    body = np.array2string(
        array, 80, 4, fixed, ", ", PREFIX, threshold=THRESHOLD, edgeitems=EDGE, floatmode="maxprec_equal", legacy=False
    )
    details = []
    if array.size == 0 and self.ndim != 1:
        details.append(f"size={tuple(self.shape)}")
    if self.device.type != "cpu":
        details.append(f"device='{self.device}'")
    if self.dtype is not get_default_dtype() and (self.dtype.name not in ("int64", "bool") or array.size == 0):
        details.append(f"dtype={self.dtype}")
    if self.requires_grad:
        details.append("requires_grad=True" if self.is_leaf else f"grad_fn={self.grad_fn}")
    return PREFIX + ", ".join([body, *details]) + ")"
