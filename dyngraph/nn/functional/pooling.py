"""Max and average pooling over the last one to three dimensions."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from ..._core.ops.pooling import adaptive, sliding
from ..._core.tensor import Tensor

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d",
    "adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d",
    "avg_pool1d", "avg_pool2d", "avg_pool3d",
    "max_pool1d", "max_pool2d", "max_pool3d",
]  # fmt: skip

PerAxis: TypeAlias = int | Sequence[int]
OutputSize: TypeAlias = int | Sequence[int | None]
Function = TypeVar("Function", bound=Callable[..., Any])


def _named(name: str, function: Function) -> Function:
    function.__name__ = function.__qualname__ = name
    return function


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
        return sliding(op, rank, input, kernel_size, stride, padding, dilation, ceil_mode).maximum(return_indices)

    return _named(op, pool)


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
        windows = sliding(op, rank, input, kernel_size, stride, padding, 1, ceil_mode)
        return windows.average(count_include_pad, divisor_override)

    return _named(op, pool)


def _adaptive_max_pool(rank: int) -> Callable[..., Any]:
    op = f"adaptive_max_pool{rank}d"

    def pool(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
        """Max pooling, with the windows that give `output_size`. A size of None keeps the input's."""
        return adaptive(op, rank, input, output_size).maximum(return_indices)

    return _named(op, pool)


def _adaptive_avg_pool(rank: int) -> Callable[..., Tensor]:
    op = f"adaptive_avg_pool{rank}d"

    def pool(input: Tensor, output_size: OutputSize) -> Tensor:
        """Average pooling, with the windows that give `output_size`. A size of None keeps the input's."""
        return adaptive(op, rank, input, output_size).average()

    return _named(op, pool)


max_pool1d, max_pool2d, max_pool3d = map(_max_pool, (1, 2, 3))
avg_pool1d, avg_pool2d, avg_pool3d = map(_avg_pool, (1, 2, 3))
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = map(_adaptive_max_pool, (1, 2, 3))
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = map(_adaptive_avg_pool, (1, 2, 3))
