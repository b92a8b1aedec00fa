"""Norms without running statistics, and the scale and shift that all norms share."""

import math
from collections.abc import Sequence

from ..._core import DeviceLike, DTypeLike, Tensor
from .. import functional as F
from .. import init
from .module import Module
from .weights import Fill, Weighted, as_size

__all__ = ["GroupNorm", "LayerNorm", "LocalResponseNorm", "RMSNorm"]


def _as_shape(op: str, sizes: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(as_size(op, "normalized_shape", size) for size in (sizes if isinstance(sizes, Sequence) else (sizes,)))


class Affine(Weighted):
    """A norm, whose weight starts as ones and whose bias starts as zeros."""

    def _fill_default(self, name: str, tensor: Tensor) -> None:
        (init.ones_ if name == "weight" else init.zeros_)(tensor)


class LayerNorm(Affine):
    """Standardises over the last dimensions, which have `normalized_shape`; then scales and shifts each element."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
        *,
        weight_init: Fill | None = None,
        bias_init: Fill | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = _as_shape("LayerNorm", normalized_shape)
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        shape, width = self.normalized_shape if elementwise_affine else None, math.prod(self.normalized_shape)
        self._add_weight("weight", shape, (width, width), weight_init, device, dtype)
        self._add_weight("bias", shape if bias else None, (width, width), bias_init, device, dtype)
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return (
            f"{self.normalized_shape}, {self._repr_keywords('eps', 'elementwise_affine')}, bias={self.bias is not None}"
        )


class RMSNorm(Affine):
    """Divides by the root mean square over the last dimensions, which have `normalized_shape`; then scales."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
        *,
        weight_init: Fill | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = _as_shape("RMSNorm", normalized_shape)
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        shape, width = self.normalized_shape if elementwise_affine else None, math.prod(self.normalized_shape)
        self._add_weight("weight", shape, (width, width), weight_init, device, dtype)
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.rms_norm(input, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, {self._repr_keywords('eps', 'elementwise_affine')}"


class GroupNorm(Affine):
    """Standardises each group of channels in each sample of (N, C, ...); then scales and shifts each channel."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
        *,
        bias: bool = True,
        weight_init: Fill | None = None,
        bias_init: Fill | None = None,
    ) -> None:
        super().__init__()
        self.num_groups = as_size("GroupNorm", "num_groups", num_groups)
        self.num_channels = width = as_size("GroupNorm", "num_channels", num_channels)
        if not num_groups or width % num_groups:
            raise ValueError(f"GroupNorm: num_groups={num_groups} must divide num_channels={width}")
        self.eps = eps
        self.affine = affine
        self._add_weight("weight", (width,) if affine else None, (width, width), weight_init, device, dtype)
        self._add_weight("bias", (width,) if affine and bias else None, (width, width), bias_init, device, dtype)
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        settings = self._repr_keywords("eps", "affine")
        return f"{self.num_groups}, {self.num_channels}, {settings}, bias={self.bias is not None}"


class LocalResponseNorm(Module):
    """`local_response_norm` as a module."""

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size = size
        self.alpha = alpha
        self.beta = beta
        self.k = k

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(input, self.size, self.alpha, self.beta, self.k)

    def extra_repr(self) -> str:
        return f"{self.size}, {self._repr_keywords('alpha', 'beta', 'k')}"
