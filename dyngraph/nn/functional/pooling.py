"""Max and average pooling over the last one to three dimensions."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from ..._core import (
    Tensor,
    Windows,
    adaptive_windows,
    arange,
    as_float_operand,
    as_tensor_operand,
    op,
    sliding_windows,
    widened,
    with_gradient,
)
from .operands import PerAxis, per_axis

OutputSize: TypeAlias = int | Sequence[int | None]
Function = TypeVar("Function", bound=Callable[..., Any])


def _declared(name: str, function: Function) -> Function:
    full = name in ("max_pool3d", "avg_pool3d", "adaptive_max_pool3d", "adaptive_avg_pool3d")
    full = full or name.startswith(("max_unpool", "fractional"))
    function.__name__ = function.__qualname__ = name
    return op(function, at="nn.functional", out=name.startswith("avg"), autocast="float32 on cpu" if full else None)


def _max_pool(rank: int) -> Callable[..., Any]:
    op = f"max_pool{rank}d"

    def pool(
        input: Tensor,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """Each window's largest element and, if asked for, its flat position. The stride defaults to the window."""
        return sliding_windows(op, rank, input, kernel_size, stride, padding, dilation, ceil_mode).maximum(
            return_indices
        )

    return _declared(op, pool)


def _avg_pool(rank: int) -> Callable[..., Tensor]:
    op = f"avg_pool{rank}d"

    def pool(
        input: Tensor,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """Each window's mean. The stride defaults to the window."""
        windows = sliding_windows(op, rank, input, kernel_size, stride, padding, 1, ceil_mode)
        return windows.average(count_include_pad, divisor_override)

    return _declared(op, pool)


class _RankError(RuntimeError, ValueError):
    """PyTorch raises one or the other, depending on how the output size is written."""


def _adaptive(op: str, rank: int, input: Tensor, output_size: OutputSize) -> Windows:
    if as_tensor_operand(op, input).ndim - rank not in (1, 2):
        raise _RankError(f"{op}: expected a {rank + 1}-d input or a {rank + 2}-d batch, got shape {tuple(input.shape)}")
    return adaptive_windows(op, rank, input, output_size)


def _adaptive_max_pool(rank: int) -> Callable[..., Any]:
    op = f"adaptive_max_pool{rank}d"

    def pool(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
        """Max pooling, with the windows that give `output_size`. A size of None keeps the input's."""
        return _adaptive(op, rank, input, output_size).maximum(return_indices)

    return _declared(op, pool)


def _adaptive_avg_pool(rank: int) -> Callable[..., Tensor]:
    op = f"adaptive_avg_pool{rank}d"

    def pool(input: Tensor, output_size: OutputSize) -> Tensor:
        """Average pooling, with the windows that give `output_size`. A size of None keeps the input's."""
        return _adaptive(op, rank, input, output_size).average()

    return _declared(op, pool)


def _window_starts(shifts: Tensor, last: int, count: int) -> Tensor:
    """For each shift in [0, 1), `count` places from 0 to `last` that are as even as whole numbers can be."""
    step = shifts.new_tensor(last / max(count - 1, 1))
    turns = arange(count, device=shifts.device)
    starts = ((turns + shifts) * step).long() - (shifts * step).long()
    return starts.masked_fill(turns == count - 1, last)


def _fractional_max_pool(rank: int) -> Callable[..., Any]:
    op = f"fractional_max_pool{rank}d"

    def pool(
        input: Tensor,
        kernel_size: PerAxis,
        output_size: PerAxis | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> Any:
        """Max pooling to `output_size`, or `output_ratio` of the input's, with random strides for each channel."""
        values, indices = sliding_windows(op, rank, input, kernel_size, 1, 0, 1, False).maximum(True)
        planes, places = input.shape[:-rank], values.shape[-rank:]
        if output_size is None:
            if output_ratio is None:
                raise ValueError(f"{op}: give output_size or output_ratio")
            ratios = output_ratio if isinstance(output_ratio, Sequence) else [output_ratio] * rank
            if len(ratios) != rank:
                raise ValueError(f"{op}: output_ratio must be one number or {rank}, got {output_ratio}")
            output_size = [int(n * ratio) for n, ratio in zip(input.shape[-rank:], ratios, strict=True)]
        sizes = per_axis(op, "output_size", output_size, rank, 0)
        if any(size > most for size, most in zip(sizes, places, strict=True)):
            raise RuntimeError(f"{op}: windows of {kernel_size} give at most {tuple(places)} results, not {sizes}")
        shape = (planes[0] if len(planes) == 2 else 1, planes[-1], rank)
        samples = widened(input.new_empty(shape)).uniform_() if _random_samples is None else _random_samples
        if as_float_operand(op, samples).shape[1:] != shape[1:] or len(samples) < shape[0]:
            raise RuntimeError(f"{op}: expected random samples of shape {shape}, got {tuple(samples.shape)}")
        shifts = widened(samples[: shape[0]].detach()).reshape(*planes, rank, 1).unbind(-2)
        chosen = indices.new_zeros(*planes, 1)
        # In two dimensions PyTorch gives the first sample to the width.
        for shift, count, size in zip(shifts[:: -1 if rank == 2 else 1], places, sizes, strict=True):
            chosen = (chosen.unsqueeze(-1) * count + _window_starts(shift, count - 1, size).unsqueeze(-2)).flatten(-2)
        values, indices = (each.flatten(-rank).gather(-1, chosen).view(*planes, *sizes) for each in (values, indices))
        return (values, indices) if return_indices else values

    return _declared(op, pool)


def _lp_pool(rank: int) -> Callable[..., Tensor]:
    op = f"lp_pool{rank}d"

    def pool(
        input: Tensor, norm_type: float, kernel_size: PerAxis, stride: PerAxis | None = None, ceil_mode: bool = False
    ) -> Tensor:
        """Each window's sum of input ** norm_type, to the power 1 / norm_type. The stride defaults to the window."""
        x, window = widened(as_float_operand(op, input)), (kernel_size, stride, 0, 1, ceil_mode)
        if norm_type == 0:
            raise ValueError(f"{op}: norm_type must not be 0")
        if math.isinf(norm_type):
            sign = math.copysign(1, norm_type)
            largest: Tensor = sliding_windows(op, rank, input.abs() * sign, *window).maximum(False)
            return largest * sign
        means = sliding_windows(op, rank, x.pow(norm_type), *window).average(True, None)
        sums = means * math.prod(per_axis(op, "kernel_size", kernel_size, rank, 1))
        # The root's slope is infinite at zero.
        return sums.masked_fill(sums == 0, 0).pow(1 / norm_type).to(input.dtype)

    return _declared(op, pool)


def _max_unpool(rank: int) -> Callable[..., Tensor]:
    op = f"max_unpool{rank}d"

    def unpool(
        input: Tensor,
        indices: Tensor,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        output_size: Sequence[int] | None = None,
    ) -> Tensor:
        """Zeros, with the values of a max pooling back at its `indices`. `output_size` picks a size that fits."""
        shape = as_tensor_operand(op, input).shape
        if len(shape) - rank not in (1, 2) or as_tensor_operand(op, indices).shape != shape:
            raise RuntimeError(
                f"{op}: expected {rank + 1}-d or {rank + 2}-d values and indices of one shape, "
                f"got {tuple(shape)} and {tuple(indices.shape)}"
            )
        window, borders = per_axis(op, "kernel_size", kernel_size, rank, 1), per_axis(op, "padding", padding, rank, 0)
        steps = window if stride is None else per_axis(op, "stride", stride, rank, 1)
        axes = zip(shape[-rank:], steps, window, borders, strict=True)
        sizes = [(n - 1) * step + size - 2 * border for n, step, size, border in axes]
        if output_size is not None:
            wanted = list(output_size[-rank:])
            gaps = zip(wanted, sizes, steps, strict=False)
            if len(output_size) not in (rank, len(shape), rank + 2) or any(abs(a - b) >= step for a, b, step in gaps):
                raise ValueError(f"{op}: output_size must be within a stride of {sizes}, got {output_size}")
            sizes = wanted
        places, values = indices.flatten(-rank), input.flatten(-rank)

        def placed(values: Tensor) -> Tensor:
            return values.new_zeros(*shape[:-rank], math.prod(sizes)).scatter(-1, places, values)

        # Overlapping windows may share a place, and then each of them gets its gradient.
        planes = with_gradient(op, placed(values.detach()), values, lambda g: g.gather(-1, places), tangent=placed)
        return planes.view(*shape[:-rank], *sizes)

    return _declared(op, unpool)


lp_pool1d, lp_pool2d, lp_pool3d = map(_lp_pool, (1, 2, 3))
max_unpool1d, max_unpool2d, max_unpool3d = map(_max_unpool, (1, 2, 3))
max_pool1d, max_pool2d, max_pool3d = map(_max_pool, (1, 2, 3))
avg_pool1d, avg_pool2d, avg_pool3d = map(_avg_pool, (1, 2, 3))
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = map(_adaptive_max_pool, (1, 2, 3))
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = map(_adaptive_avg_pool, (1, 2, 3))
fractional_max_pool2d, fractional_max_pool3d = map(_fractional_max_pool, (2, 3))
