"""Resizing images, one axis at a time. Without the kernel, places and weights are computed on the image's device."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..._core import (
    Tensor,
    adaptive_windows,
    arange,
    as_float_operand,
    as_tensor_operand,
    call_kernel,
    make_filled,
    op,
    where,
    widened,
    with_gradient,
)
from .operands import per_axis


class _Filter(NamedTuple):
    number: int  # in the kernel `resample`, where 0 takes the nearest element
    radius: int
    weights: Callable[[Tensor], Tensor]  # of the distance


def _cubic(number: int, a: float) -> _Filter:
    """Keys' cubic convolution kernel, whose slope at distance 1 is `a`."""

    def weights(d: Tensor) -> Tensor:
        d = d.clamp_max(2)
        return where(d < 1, ((a + 2) * d - (a + 3)) * d.square() + 1, a * (d - 1) * (d - 2).square())

    return _Filter(number, 2, weights)


_TENT = _Filter(1, 1, lambda d: (1 - d).clamp_min(0))
CUBIC = _cubic(2, -0.75)
_LANCZOS = _Filter(4, 3, lambda d: where(d < 3, d.sinc() * (d / 3).sinc(), 0))
_OFFSETS = {"nearest": 0.0, "nearest-exact": 0.5}
# For each mode: its number of axes, its filter, and the one that it has with `antialias`.
_FILTERS = {
    "linear": (1, _TENT, None),
    "bilinear": (2, _TENT, _TENT),
    "trilinear": (3, _TENT, None),
    "bicubic": (2, CUBIC, _cubic(3, -0.5)),
    "lanczos": (2, _LANCZOS, _LANCZOS),
}
_MODES = (*_OFFSETS, *_FILTERS, "area")


def _resampled(x: Tensor, dim: int, size: int, taps: tuple[int, float, float, float], adjoint: bool = False) -> Tensor:
    """By the kernel, which takes the filter's number, the step, the offset and the stretch."""
    source = x.detach().contiguous()
    shape = [*source.shape]
    old, shape[dim] = shape[dim], size
    result = make_filled("interpolate", shape, None, source.dtype, source.device, False)
    call_kernel("resample", result, source, len(shape) - 1 - dim, *taps, adjoint)
    return with_gradient("interpolate", result, x, lambda g: _resampled(g, dim, old, taps, not adjoint))


def _nearest(x: Tensor, dim: int, size: int, step: float, offset: float) -> Tensor:
    if x.is_cpu and x.dtype.name in ("float32", "float64", "uint8"):
        return _resampled(x, dim, size, (0, step, offset, 0))
    # In float32, so that a place on a border between two elements falls as it does in PyTorch's 'nearest'.
    places = (arange(size, dtype="float32", device=x.device) + offset) * step
    return x.index_select(dim, places.long().clamp_max_(x.size(dim) - 1))


def _in_fixed_point(weights: Tensor, taps: Tensor, places: Tensor) -> Tensor:
    """Each element's weight, rounded to the finest grid of powers of two on which the largest takes 15 bits."""
    weights = (weights * places.eq(taps.unsqueeze(1))).sum(1)
    scale = ((32767.5 / weights.max()).log2().ceil() - 1).clamp_max(22).exp2()
    return (weights.abs() * scale + 0.5).floor().copysign(weights) / scale


def _filtered(x: Tensor, dim: int, centres: Tensor, kernel: _Filter, stretch: float | None) -> Tensor:
    """Weighted sums around the centres. The edge repeats, but a stretched filter is cut off there and rescaled."""
    reach, last = math.ceil(kernel.radius * (stretch or 1)), x.size(dim) - 1
    taps = centres.floor() + arange(1 - reach, reach + 1, device=x.device).unsqueeze(1)
    weights, places = kernel.weights((taps - centres).abs() / (stretch or 1)), taps.clamp(0, last)
    if stretch is not None:
        weights = weights * places.eq(taps)
        weights = weights / weights.sum(0)
    if in_bytes := x.dtype.name == "uint8":
        # Every sum is then exact, so the result has the levels of PyTorch's integer arithmetic.
        x, weights = x.double(), _in_fixed_point(weights, taps, places)
    weights = weights.to(x.dtype).view(*weights.shape, *[1] * (x.ndim - 1 - dim))
    terms = ((x.index_select(dim, place), weight) for place, weight in zip(places.long(), weights, strict=True))
    result = Tensor.mul(*next(terms))
    for values, weight in terms:
        result = result.addcmul(values, weight)
    return result.add_(0.5).clamp_(0, 255).byte() if in_bytes else result


def _smoothed(
    x: Tensor, dim: int, size: int, step: float, kernel: _Filter, align_corners: bool, antialias: bool
) -> Tensor:
    if align_corners:
        step = (x.size(dim) - 1) / (size - 1) if size > 1 else 0.0
    offset, stretch = 0 if align_corners and not antialias else 0.5, max(step, 1) if antialias else None
    if x.is_cpu:
        return _resampled(x, dim, size, (kernel.number, step, offset, stretch or 0))
    return _filtered(x, dim, (arange(size, dtype="float64", device=x.device) + offset) * step - offset, kernel, stretch)


def _sizes_and_steps(
    old: Sequence[int], size: Any, scale_factor: Any, recompute: bool | None
) -> tuple[Sequence[int], list[float]]:
    """Each axis' new size, and how far apart in the input two neighbours of the result lie."""
    op, given = "interpolate", scale_factor if size is None else size
    if (size is None) == (scale_factor is None):
        raise ValueError(f"{op}: give either size or scale_factor, got {size} and {scale_factor}")
    if size is not None and recompute:
        raise ValueError(f"{op}: recompute_scale_factor needs a scale_factor, got size={size}")
    values = given if isinstance(given, Sequence) else (given,) * len(old)
    if len(values) != len(old):
        raise ValueError(f"{op}: the input has the {len(old)} spatial sizes {tuple(old)}, but {given} were asked for")
    if size is None:
        factors = [float(value) for value in values]
        if not all(1 <= n * factor < math.inf for n, factor in zip(old, factors, strict=True)):
            raise RuntimeError(f"{op}: scale_factor={given} leaves no valid size of {tuple(old)}")
        values = [math.floor(n * factor) for n, factor in zip(old, factors, strict=True)]
        if not recompute:
            return values, [1 / factor for factor in factors]
    sizes = per_axis(op, "size", values, len(old), 1)
    return sizes, [n / new for n, new in zip(old, sizes, strict=True)]


def _filter_of(mode: str, input: Tensor, align_corners: bool | None, antialias: bool) -> _Filter | None:
    op = "interpolate"
    if mode not in _MODES:
        raise NotImplementedError(f"{op}: mode must be one of {_MODES}, got {mode!r}")
    rank, plain, stretched = _FILTERS.get(mode, (None, None, None))
    if input.ndim - 2 not in ((rank,) if rank else (1, 2, 3)):
        wanted = f"{rank + 2}-d" if rank else "3-d to 5-d"
        raise NotImplementedError(f"{op}: mode {mode!r} needs a {wanted} input, got shape {tuple(input.shape)}")
    if align_corners is not None and plain is None:
        raise ValueError(f"{op}: align_corners applies to the modes {tuple(_FILTERS)}, got {mode!r}")
    if antialias and stretched is None:
        raise ValueError(f"{op}: antialias applies to the modes 'bilinear', 'bicubic' and 'lanczos', got {mode!r}")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError(f"{op}: mode 'lanczos' needs antialias=True, and takes no align_corners")
    return stretched if antialias else plain


@op(at="nn.functional", autocast="float32 on cuda")
def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the one to three last dimensions of (N, C, ...) to `size`, or by `scale_factor` and rounding down.

    The modes are 'nearest', 'nearest-exact', 'linear', 'bilinear', 'trilinear', 'bicubic', 'lanczos' and 'area'.
    `align_corners` lines up the centres of the corner elements instead of their outer edges. `recompute_scale_factor`
    samples by the ratio of the rounded sizes. `antialias` widens the filter when shrinking. Images of bytes are
    rounded after each axis, the last one first.
    """
    op = "interpolate"
    kernel = _filter_of(mode, as_tensor_operand(op, input), align_corners, antialias)
    if 0 in input.shape[2:]:
        raise RuntimeError(f"{op}: an input of shape {tuple(input.shape)} has an empty spatial dimension")
    sizes, steps = _sizes_and_steps(input.shape[2:], size, scale_factor, recompute_scale_factor)
    if mode == "area":
        return adaptive_windows(op, len(sizes), input, tuple(sizes)).average()
    in_bytes = input.dtype.name == "uint8" and input.ndim == 4
    x = input if kernel is None or in_bytes else widened(as_float_operand(op, input))
    # Picking single elements costs the most, so the last axis has its turn while the image is smallest.
    axes = list(zip(range(2, x.ndim), sizes, steps, strict=True))
    for dim, new, step in axes[::-1] if steps[-1] < 1 or in_bytes else axes:
        # As in PyTorch, the linear and antialiasing filters leave an axis alone if its rounded size is unchanged.
        if new == x.size(dim) and (step == 1 or antialias or kernel is _TENT):
            continue
        if kernel is None:
            x = _nearest(x, dim, new, step, _OFFSETS[mode])
        else:
            x = _smoothed(x, dim, new, step, kernel, bool(align_corners), antialias)
    return x.clone() if x is input else x.to(input.dtype)


@op(at="nn.functional")
def upsample(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """The older name of `interpolate`."""
    return interpolate(input, size, scale_factor, mode, align_corners)


@op(at="nn.functional")
def upsample_nearest(
    input: Tensor, size: int | Sequence[int] | None = None, scale_factor: float | Sequence[float] | None = None
) -> Tensor:
    """An older name of `interpolate`."""
    return interpolate(input, size, scale_factor)


@op(at="nn.functional")
def upsample_bilinear(
    input: Tensor, size: int | Sequence[int] | None = None, scale_factor: float | Sequence[float] | None = None
) -> Tensor:
    """An older name of `interpolate` with mode 'bilinear' and `align_corners`."""
    return interpolate(input, size, scale_factor, "bilinear", True)
