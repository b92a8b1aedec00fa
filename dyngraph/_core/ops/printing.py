"""How a tensor prints."""

import numpy as np

from ..dtypes import get_default_dtype
from ..tensor import Tensor, method

PREFIX = "tensor("


@method
def __repr__(self: Tensor) -> str:
    values = self.detach().cpu()
    array = (values.float() if self.element_size() == 2 and self.is_floating_point() else values).numpy()
    # NumPy turns to exponents by the smallest element too, which one near-zero would force on all.
    finite = np.abs(array[np.isfinite(array)]) if array.size <= 1000 else None
    fixed = finite is None or not finite.size or not 0 < finite.max() < 1e-3
    body = np.array2string(
        array, 80, 4, fixed, ", ", PREFIX, threshold=1000, edgeitems=3, floatmode="maxprec_equal", legacy=False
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
