"""Convolution layers in one to three dimensions."""

import math
from collections.abc import Callable, Iterable
from typing import ClassVar

from ..._core.ops.convolution import conv1d, conv2d, conv3d
from ..._core.ops.factories import DeviceLike, DTypeLike
from ..._core.tensor import Tensor
from ..functional.padding import pad
from ..functional.pooling import PerAxis
from .weights import Fill, Weighted, as_size

__all__ = ["Conv1d", "Conv2d", "Conv3d"]

_CONVOLVE: dict[int, Callable[..., Tensor]] = {1: conv1d, 2: conv2d, 3: conv3d}
_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Weighted):
    _rank: ClassVar[int]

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

        shape = (self.out_channels, self.in_channels // groups, *self.kernel_size)
        fans = math.prod(shape[1:]), self.out_channels * math.prod(self.kernel_size)
        self._add_weight("weight", shape, fans, weight_init, device, dtype)
        self._add_weight("bias", shape[:1] if bias else None, fans, bias_init, device, dtype)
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

    def forward(self, input: Tensor) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = pad(input, self._borders(), self.padding_mode), "valid"
        return _CONVOLVE[self._rank](input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)

    def extra_repr(self) -> str:
        usual = {"padding": (0,) * self._rank, "dilation": (1,) * self._rank, "groups": 1, "padding_mode": "zeros"}
        settings = self._repr_keywords("kernel_size", "stride", **usual)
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
