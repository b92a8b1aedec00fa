"""Pooling layers in one to three dimensions."""

from collections.abc import Sequence
from typing import Any

from ..._core import Tensor
from ..functional.operands import PerAxis
from ..functional.pooling import OutputSize
from .functions import functions
from .module import Module

__all__ = [
    "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d", "AdaptiveMaxPool2d", "AdaptiveMaxPool3d",
    "AvgPool1d", "AvgPool2d", "AvgPool3d",
    "FractionalMaxPool2d", "FractionalMaxPool3d",
    "LPPool1d", "LPPool2d", "LPPool3d",
    "MaxPool1d", "MaxPool2d", "MaxPool3d",
    "MaxUnpool1d", "MaxUnpool2d", "MaxUnpool3d",
]  # fmt: skip


class _MaxPoolNd(Module):
    _pool: str

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding = padding
        self.dilation = dilation
        self.return_indices = return_indices
        self.ceil_mode = ceil_mode

    def forward(self, input: Tensor) -> Any:
        return functions[self._pool](
            input, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode, self.return_indices
        )

    def extra_repr(self) -> str:
        return self._repr_keywords("kernel_size", "stride", "padding", "dilation", "ceil_mode", return_indices=False)


class _AvgPoolNd(Module):
    _pool: str

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding = padding
        self.ceil_mode = ceil_mode
        self.count_include_pad = count_include_pad
        self.divisor_override = divisor_override

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return functions[self._pool](input, *window, self.count_include_pad, self.divisor_override)

    def extra_repr(self) -> str:
        return self._repr_keywords(
            "kernel_size", "stride", "padding", ceil_mode=False, count_include_pad=True, divisor_override=None
        )


class _AdaptiveMaxPoolNd(Module):
    _pool: str

    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        super().__init__()
        self.output_size = output_size
        self.return_indices = return_indices

    def forward(self, input: Tensor) -> Any:
        return functions[self._pool](input, self.output_size, self.return_indices)

    def extra_repr(self) -> str:
        return self._repr_keywords("output_size", return_indices=False)


class _AdaptiveAvgPoolNd(Module):
    _pool: str

    def __init__(self, output_size: OutputSize) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        return functions[self._pool](input, self.output_size)

    def extra_repr(self) -> str:
        return self._repr_keywords("output_size")


class _FractionalMaxPoolNd(Module):
    _pool: str
    _random_samples: Tensor | None

    def __init__(
        self,
        kernel_size: PerAxis,
        output_size: PerAxis | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> None:
        super().__init__()
        op = type(self).__name__
        if (output_size is None) == (output_ratio is None):
            raise ValueError(f"{op}: give either output_size or output_ratio, got {output_size} and {output_ratio}")
        ratios = output_ratio if isinstance(output_ratio, Sequence) else [output_ratio]
        if not all(ratio is None or 0 < ratio < 1 for ratio in ratios):
            raise ValueError(f"{op}: output_ratio must lie between 0 and 1, got {output_ratio}")
        self.kernel_size = kernel_size
        self.output_size = output_size
        self.output_ratio = output_ratio
        self.return_indices = return_indices
        self.register_buffer("_random_samples", _random_samples)

    def forward(self, input: Tensor) -> Any:
        return functions[self._pool](
            input, self.kernel_size, self.output_size, self.output_ratio, self.return_indices, self._random_samples
        )

    def extra_repr(self) -> str:
        return self._repr_keywords("kernel_size", output_size=None, output_ratio=None, return_indices=False)


class _LPPoolNd(Module):
    _pool: str

    def __init__(
        self, norm_type: float, kernel_size: PerAxis, stride: PerAxis | None = None, ceil_mode: bool = False
    ) -> None:
        super().__init__()
        self.norm_type = norm_type
        self.kernel_size = kernel_size
        self.stride = stride
        self.ceil_mode = ceil_mode

    def forward(self, input: Tensor) -> Tensor:
        return functions[self._pool](input, float(self.norm_type), self.kernel_size, self.stride, self.ceil_mode)

    def extra_repr(self) -> str:
        return self._repr_keywords("norm_type", "kernel_size", "stride", "ceil_mode")


class _MaxUnpoolNd(Module):
    _pool: str

    def __init__(self, kernel_size: PerAxis, stride: PerAxis | None = None, padding: PerAxis = 0) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding = padding

    def forward(self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        return functions[self._pool](input, indices, self.kernel_size, self.stride, self.padding, output_size)

    def extra_repr(self) -> str:
        return self._repr_keywords("kernel_size", "stride", "padding")


class MaxPool1d(_MaxPoolNd):
    """`max_pool1d` as a layer."""

    _pool = "max_pool1d"


class MaxPool2d(_MaxPoolNd):
    """`max_pool2d` as a layer."""

    _pool = "max_pool2d"


class MaxPool3d(_MaxPoolNd):
    """`max_pool3d` as a layer."""

    _pool = "max_pool3d"


class AvgPool1d(_AvgPoolNd):
    """`avg_pool1d` as a layer."""

    _pool = "avg_pool1d"


class AvgPool2d(_AvgPoolNd):
    """`avg_pool2d` as a layer."""

    _pool = "avg_pool2d"


class AvgPool3d(_AvgPoolNd):
    """`avg_pool3d` as a layer."""

    _pool = "avg_pool3d"


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """`adaptive_max_pool1d` as a layer."""

    _pool = "adaptive_max_pool1d"


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    """`adaptive_max_pool2d` as a layer."""

    _pool = "adaptive_max_pool2d"


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    """`adaptive_max_pool3d` as a layer."""

    _pool = "adaptive_max_pool3d"


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """`adaptive_avg_pool1d` as a layer."""

    _pool = "adaptive_avg_pool1d"


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """`adaptive_avg_pool2d` as a layer."""

    _pool = "adaptive_avg_pool2d"


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """`adaptive_avg_pool3d` as a layer."""

    _pool = "adaptive_avg_pool3d"


class FractionalMaxPool2d(_FractionalMaxPoolNd):
    """`fractional_max_pool2d` as a layer."""

    _pool = "fractional_max_pool2d"


class FractionalMaxPool3d(_FractionalMaxPoolNd):
    """`fractional_max_pool3d` as a layer."""

    _pool = "fractional_max_pool3d"


class LPPool1d(_LPPoolNd):
    """`lp_pool1d` as a layer."""

    _pool = "lp_pool1d"


class LPPool2d(_LPPoolNd):
    """`lp_pool2d` as a layer."""

    _pool = "lp_pool2d"


class LPPool3d(_LPPoolNd):
    """`lp_pool3d` as a layer."""

    _pool = "lp_pool3d"


class MaxUnpool1d(_MaxUnpoolNd):
    """`max_unpool1d` as a layer."""

    _pool = "max_unpool1d"


class MaxUnpool2d(_MaxUnpoolNd):
    """`max_unpool2d` as a layer."""

    _pool = "max_unpool2d"


class MaxUnpool3d(_MaxUnpoolNd):
    """`max_unpool3d` as a layer."""

    _pool = "max_unpool3d"
