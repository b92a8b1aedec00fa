"""Reading an image at arbitrary places, which run from -1 to 1 along each axis."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from ..._core import (
    Tensor,
    arange,
    as_float_operand,
    call_kernel,
    composed_gradients,
    is_recording,
    is_tracked,
    op,
    record_function,
    stack,
    where,
    widened,
)
from .operands import weighted
from .recomputed import Recomputed, block_length
from .resampling import CUBIC

Taps: TypeAlias = list[tuple[Tensor, Tensor]]  # whole places along one axis, each with its weight

MODES = ("bilinear", "nearest", "bicubic")
PADDING_MODES = ("zeros", "border", "reflection")


def _folded(places: Tensor, size: int, padding_mode: str, align_corners: bool) -> Tensor:
    """Places outside the image, moved to where the padding takes its values from."""
    if padding_mode == "zeros":
        return places
    low, span = (0, size - 1) if align_corners else (-0.5, size)
    if padding_mode == "reflection" and span:
        turn = (places - low).remainder(2 * span)
        places = where(turn > span, 2 * span - turn, turn) + low
    return where(places <= 0, 0, where(places >= size - 1, size - 1, places))


def _taps(coordinates: Tensor, size: int, mode: str, padding_mode: str, align_corners: bool) -> Taps:
    places = (coordinates + 1) / 2 * (size - 1) if align_corners else ((coordinates + 1) * size - 1) / 2
    fold = functools.partial(_folded, size=size, padding_mode=padding_mode, align_corners=align_corners)
    if mode != "bicubic":
        places = fold(places)
    below = places.detach().floor()
    share = places - below
    if mode == "nearest":
        taps = [(places.detach().round(), share * 0 + 1)]
    elif mode == "bilinear":
        taps = [(below, 1 - share), (below + 1, share)]
    else:
        distances = {-1: 1 + share, 0: share, 1: 1 - share, 2: 2 - share}
        taps = [(fold(below + step), CUBIC.weights(distance)) for step, distance in distances.items()]
    inside = [(place >= 0) & (place < size) for place, _ in taps]
    return [
        (where(ok, place, 0).long(), where(ok | coordinates.isnan(), weight, 0))
        for ok, (place, weight) in zip(inside, taps, strict=True)
    ]


def _weighted_tap(values: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    # A tap outside reads the first element, which may be infinite.
    return weighted(weight, values.gather(2, index.expand(*values.shape[:2], -1)))


def _composed(input: Tensor, grid: Tensor, mode: str, padding_mode: str, align_corners: bool) -> Tensor:
    shape, sizes, points = input.shape, input.shape[2:], grid.shape
    values, count = input.flatten(2), math.prod(points[1:-1])
    coordinates = grid.reshape(shape[0], 1, count, len(sizes)).unbind(-1)[::-1]
    axes = [_taps(*axis, mode, padding_mode, align_corners) for axis in zip(coordinates, sizes, strict=True)]
    # The grid's gradient reads what each tap picked, which is as large as the result.
    large = grid.requires_grad and count > block_length(input, shape[0] * shape[1])
    tap = functools.partial(Recomputed.apply, _weighted_tap) if large else _weighted_tap
    total: Any = None
    for (index, weight), *others in itertools.product(*axes):
        for size, (place, share) in zip(sizes[1:], others, strict=True):
            index, weight = index * size + place, weight * share
        term = tap(values, index, weight)
        total = term if total is None else total + term
    result: Tensor = total.view(*shape[:2], *points[1:-1])
    return result


def _operands(*given: Tensor) -> list[Tensor]:
    """The input, the grid and perhaps a gradient, checked again as aliases whose `.data` nobody can replace."""
    x, places, *rest = operands = [each.detach().contiguous() for each in given]
    if not (
        x.ndim == places.ndim in (4, 5)
        and (len(places), places.size(-1)) == (len(x), x.ndim - 2)
        and all(each.shape == (*x.shape[:2], *places.shape[1:-1]) for each in rest)
        and all(each.dtype is x.dtype for each in operands)
    ):
        shapes = [tuple(each.shape) for each in operands]
        raise RuntimeError(f"grid_sample: an operand changed during the call; the shapes are now {shapes}")
    return operands


def _sampled(input: Tensor, grid: Tensor, mode: str, padding_mode: str, align_corners: bool) -> Tensor:
    """The kernel, for which `_composed` gives the higher derivatives."""
    numbers = MODES.index(mode), PADDING_MODES.index(padding_mode), align_corners
    x, places = _operands(input, grid)
    result = x.new_empty(*x.shape[:2], *places.shape[1:-1])
    call_kernel("sample_grid", result, x, places, *numbers)

    def composed(input: Tensor, grid: Tensor) -> list[Tensor]:
        return [_composed(input, grid, mode, padding_mode, align_corners)]

    def backward(gradients: list[Any], inputs: list[Any]) -> tuple[Tensor | None, ...]:
        if is_recording():
            return tuple(composed_gradients(composed, inputs, needed, gradients))
        x, places, g = _operands(*inputs, *gradients)
        found = [each.new_empty(each.shape) if need else None for each, need in zip((x, places), needed, strict=True)]
        call_kernel("sample_grid_gradient", *found, g, x, places, *numbers)
        return tuple(found)

    needed = is_tracked(input), is_tracked(grid)
    if any(needed) and is_recording():
        record_function("grid_sample", (input, grid), [result], [], [input, grid], backward)
    return result


@op(at="nn.functional", autocast="float32")
def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    """The values of (N, C, H, W) at the (x, y) pairs of a grid (N, H', W', 2), or of a volume at (x, y, z) triples.

    `mode` is 'bilinear', 'nearest' or, for images, 'bicubic'. Outside lie 'zeros', the 'border' or a 'reflection'.
    With `align_corners`, -1 and 1 are the centres of the corner elements instead of their outer edges.
    """
    op = "grid_sample"
    shape, points = as_float_operand(op, input).shape, as_float_operand(op, grid).shape
    if mode not in MODES:
        raise ValueError(f"{op}: mode must be 'bilinear', 'nearest' or 'bicubic', got {mode!r}")
    if padding_mode not in PADDING_MODES:
        raise ValueError(f"{op}: padding_mode must be 'zeros', 'border' or 'reflection', got {padding_mode!r}")
    sizes, ranks = shape[2:], (2,) if mode == "bicubic" else (2, 3)
    if (
        len(sizes) not in ranks
        or 0 in sizes
        or (len(points), points[:1], points[-1:]) != (len(shape), shape[:1], (len(sizes),))
    ):
        raise RuntimeError(f"{op}: mode {mode!r} cannot sample shape {tuple(shape)} by a grid of shape {tuple(points)}")
    x, places = widened(input), widened(grid)
    sample = _sampled if x.is_cpu and x.dtype is places.dtype else _composed
    return sample(x, places, mode, padding_mode, bool(align_corners)).to(input.dtype)


@op(at="nn.functional")
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for `grid_sample` that maps a result of `size` through matrices (N, 2, 3), or (N, 3, 4) for volumes."""
    op, rank = "affine_grid", len(size) - 2
    if as_float_operand(op, theta).shape != (*size[:1], rank, rank + 1) or rank not in (2, 3) or min(size) <= 0:
        raise ValueError(f"{op}: matrices of shape {tuple(theta.shape)} do not fit a result of size {tuple(size)}")
    matrices, ticks = widened(theta), []
    for axis, n in enumerate(size[2:]):
        steps = arange(1 - n, n, 2, dtype=matrices.dtype, device=theta.device) / (max(n - 1, 1) if align_corners else n)
        ticks.append(steps.view(n, *[1] * (rank - 1 - axis)).expand(*size[2:]))
    points = stack([*ticks[::-1], ticks[0].new_ones(size[2:])], -1).view(-1, 1, rank + 1)
    # Not a matrix product, which autocast would round.
    return (points * matrices.unsqueeze(1)).sum(-1).view(size[0], *size[2:], rank).to(theta.dtype)


@op(at="dyngraph", aliases="grid_sampler_2d grid_sampler_3d")
def grid_sampler(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    """`nn.functional.grid_sample`, with its modes by their numbers."""
    if interpolation_mode not in range(3) or padding_mode not in range(3):
        raise RuntimeError(f"grid_sampler: the modes are 0, 1 or 2, got {interpolation_mode} and {padding_mode}")
    return grid_sample(input, grid, MODES[interpolation_mode], PADDING_MODES[padding_mode], align_corners)
