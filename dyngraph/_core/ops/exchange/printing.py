"""How a tensor prints."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from ...dtypes import get_default_dtype
from ...naming import home_of
from ...tensor import Tensor
from ..define import op
from ..define.checks import widened
from ..tape.examples import is_batched

_DEFAULTS: dict[str, Any] = {"precision": 4, "threshold": 1000, "edgeitems": 3, "linewidth": 80, "sci_mode": None}
_PROFILES = {
    "default": _DEFAULTS,
    "short": _DEFAULTS | {"precision": 2, "edgeitems": 2},
    "full": _DEFAULTS | {"threshold": math.inf},
}
_options = dict(_DEFAULTS)


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Set how tensors print: the digits, and how many items at each edge stand for more than `threshold` elements.

    `profile` is "default", "short" or "full", and the other options override it. `sci_mode` forces exponents on or off.
    """
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"set_printoptions: profile must be one of {list(_PROFILES)}, got {profile!r}")
    named = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems, "linewidth": linewidth}
    given = {name: value for name, value in named.items() if value is not None}
    if not all(isinstance(value, Integral) for name, value in given.items() if name in ("precision", "edgeitems")):
        raise TypeError(f"set_printoptions: precision and edgeitems must be integers, got {given}")
    if not all(value >= 0 for value in given.values()):
        raise ValueError(f"set_printoptions: no option may be negative, got {given}")
    _options.update(_PROFILES.get(profile or "", {}) | given, sci_mode=sci_mode)


def _edges(array: np.ndarray) -> np.ndarray:
    edge = _options["edgeitems"]
    return array[np.ix_(*(np.arange(-edge, edge) if size > 2 * edge else range(size) for size in array.shape))]


def _elements(tensor: Tensor, prefix: str) -> str:
    array = widened(tensor.detach().cpu()).numpy()
    precision, threshold, edge, width, exponents = _options.values()
    shown = _edges(array) if array.size > threshold else array
    # NumPy turns to exponents by the smallest element too, which one near-zero would force on all.
    parts = np.stack([shown.real, shown.imag]) if tensor.is_complex() else shown
    finite = np.abs(parts[np.isfinite(parts)])
    fixed = not finite.size or not 0 < finite.max() < 1e-3
    form = f"{{:.{precision}{'e' if exponents else 'f'}}}".format
    formatter: Any = None if exponents is None else {"float_kind": form, "complex_kind": form}
    layout: dict[str, Any] = {"threshold": threshold, "edgeitems": edge, "floatmode": "maxprec_equal", "legacy": False}
    return np.array2string(array, width, precision, fixed, ", ", prefix, formatter=formatter, **layout)


@op(at="Tensor")
def __repr__(self: Tensor) -> str:
    prefix = "tensor(" if home_of(type(self)).startswith("dyngraph.") else f"{type(self).__name__}("
    # Without elements to show, they do not tell the shape or the dtype either.
    unseen = "..." if self.is_meta else "<one for each example>" if is_batched(self) else ""
    blank = unseen or self.numel() == 0
    details = []
    if blank and self.ndim != 1 and not unseen:
        details.append(f"size={tuple(self.shape)}")
    if self.device.type != "cpu":
        details.append(f"device='{self.device}'")
    if unseen:
        details.append(f"size={tuple(self.shape)}")
    if self.dtype.to_real() is not get_default_dtype() and (self.dtype.name not in ("int64", "bool") or blank):
        details.append(f"dtype={self.dtype}")
    if self.requires_grad:
        details.append("requires_grad=True" if self.is_leaf else f"grad_fn={self.grad_fn}")
    text = prefix + ", ".join([unseen or _elements(self, prefix), *details]) + ")"
    return f"Parameter({text})" if vars(self).get("_is_param") else text
