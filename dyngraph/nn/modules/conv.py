"""Convolution layers and their transposes, in one to three dimensions."""

import math
from collections.abc import Iterable, Sequence
from typing import ClassVar

from ..._core import DeviceLike, DTypeLike, Tensor, as_tensor_operand
from .. import functional as F
from ..functional.operands import PerAxis
from .functions import functions
from .weights import Fill, Weighted, as_size

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]

_CONVOLVE = {rank: f"conv{rank}d" for rank in (1, 2, 3)}
_TRANSPOSED = {rank: f"conv_transpose{rank}d" for rank in (1, 2, 3)}
_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Weighted):
    _rank: ClassVar[int]
    transposed: ClassVar[bool] = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis | str = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: DTypeLike = None,
        *,
        weight_init: Fill | None = None,
        bias_init: Fill | None = None,
    ) -> None:
        super().__init__()
        op = type(self).__name__
        self.in_channels = as_size(op, "in_channels", in_channels)
        self.out_channels = as_size(op, "out_channels", out_channels)
        self.kernel_size = self._per_axis("kernel_size", kernel_size)
        self.stride = self._per_axis("stride", stride)
        self.padding = padding if isinstance(padding, str) else self._per_axis("padding", padding)
        self.dilation = self._per_axis("dilation", dilation)
        self.groups = groups
        self.padding_mode = padding_mode
        if groups <= 0 or in_channels % groups or out_channels % groups:
            raise ValueError(f"{op}: groups={groups} must divide both {in_channels} and {out_channels} channels")
        if isinstance(padding, str) and padding not in ("valid", "same"):
            raise ValueError(f"{op}: padding must be 'valid', 'same' or integers, got {padding!r}")
        if self.padding == "same" and set(self.stride) != {1}:
            raise ValueError(f"{op}: padding='same' needs a stride of 1, got {stride}")
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"{op}: padding_mode must be one of {_PADDING_MODES}, got {padding_mode!r}")

        inputs, outputs, window = self.in_channels, self.out_channels, math.prod(self.kernel_size)
        channels = (inputs, outputs // groups) if self.transposed else (outputs, inputs // groups)
        shape, fans = (*channels, *self.kernel_size), (inputs // groups * window, outputs * window)
        self._add_weight("weight", shape, fans, weight_init, device, dtype)
        self._add_weight("bias", (outputs,) if bias else None, fans, bias_init, device, dtype)
        self.reset_parameters()

    def _per_axis(self, name: str, value: PerAxis) -> tuple[int, ...]:
        op = type(self).__name__
        values = tuple(value) if isinstance(value, Iterable) and getattr(value, "ndim", None) != 0 else (value,)
        if len(values) not in (1, self._rank):
            raise ValueError(f"{op}: {name} must be one integer or {self._rank} of them, got {value}")
        return tuple(as_size(op, name, each) for each in values) * (self._rank // len(values))

    def _borders(self) -> list[int]:
        """The padding as `pad` takes it."""
        if isinstance(self.padding, str):
            reaches = zip(self.kernel_size, self.dilation, strict=True)
            totals = [(size - 1) * step if self.padding == "same" else 0 for size, step in reaches]
        else:
            totals = [2 * width for width in self.padding]
        return [width for total in reversed(totals) for width in (total // 2, total - total // 2)]

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """`forward` with other weights, which subclasses derive from their own."""
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._borders(), self.padding_mode), "valid"
        convolve = functions[_CONVOLVE[self._rank]]
        return convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        none = (0,) * self._rank
        usual = {"padding": none, "dilation": (1,) * self._rank} | ({"output_padding": none} if self.transposed else {})
        settings = self._repr_keywords("kernel_size", "stride", **usual, groups=1, padding_mode="zeros")
        return f"{self.in_channels}, {self.out_channels}, {settings}{', bias=False' if self.bias is None else ''}"


class Conv1d(_ConvNd):
    """`conv1d` of (N, C, L) or (C, L), with a weight of (out_channels, in_channels / groups, kernel_size)."""

    _rank = 1


class Conv2d(_ConvNd):
    """`conv2d` of (N, C, H, W) or (C, H, W), with a weight of (out_channels, in_channels / groups, *kernel_size)."""

    _rank = 2


class Conv3d(_ConvNd):
    """`conv3d` of (N, C, D, H, W) or (C, D, H, W), with a weight like `Conv2d`'s."""

    _rank = 3


class _ConvTransposeNd(_ConvNd):
    transposed = True
    padding: tuple[int, ...]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        output_padding: PerAxis = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: PerAxis = 1,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: DTypeLike = None,
        *,
        weight_init: Fill | None = None,
        bias_init: Fill | None = None,
    ) -> None:
        if padding_mode != "zeros" or isinstance(padding, str):
            raise ValueError(
                f"{type(self).__name__}: padding must be integers and 'zeros', got {padding!r} and {padding_mode!r}"
            )
        options = kernel_size, stride, padding, dilation, groups, bias, padding_mode, device, dtype
        super().__init__(in_channels, out_channels, *options, weight_init=weight_init, bias_init=bias_init)
        self.output_padding = self._per_axis("output_padding", output_padding)

    def _padding_for(self, input: Tensor, output_size: Sequence[int]) -> tuple[int, ...]:
        """A strided convolution maps several sizes to one; the output padding picks among them."""
        op, rank = type(self).__name__, self._rank
        if not rank < as_tensor_operand(op, input).ndim or len(output_size) not in (rank, input.ndim):
            raise ValueError(f"{op}: output_size={output_size} does not fit an input of shape {tuple(input.shape)}")
        axes = zip(input.shape[-rank:], self.stride, self.padding, self.dilation, self.kernel_size, strict=True)
        least = [(n - 1) * stride - 2 * border + gap * (size - 1) + 1 for n, stride, border, gap, size in axes]
        extra = tuple(size - low for size, low in zip(output_size[-rank:], least, strict=True))
        if not all(0 <= width < stride for width, stride in zip(extra, self.stride, strict=True)):
            most = [low + stride - 1 for low, stride in zip(least, self.stride, strict=True)]
            raise ValueError(f"{op}: output_size must be from {least} to {most} for this input, got {output_size}")
        return extra

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = self.output_padding if output_size is None else self._padding_for(input, output_size)
        convolve = functions[_TRANSPOSED[self._rank]]
        return convolve(input, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation)


class ConvTranspose1d(_ConvTransposeNd):
    """`conv_transpose1d` of (N, C, L) or (C, L), with a weight of (in_channels, out_channels / groups, kernel_size)."""

    _rank = 1


class ConvTranspose2d(_ConvTransposeNd):
    """`conv_transpose2d` of (N, C, H, W) or (C, H, W), with a weight like `ConvTranspose1d`'s."""

    _rank = 2


class ConvTranspose3d(_ConvTransposeNd):
    """`conv_transpose3d` of (N, C, D, H, W) or (C, D, H, W), with a weight like `ConvTranspose1d`'s."""

    _rank = 3
