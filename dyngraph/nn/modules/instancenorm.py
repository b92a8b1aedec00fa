"""Instance norm layers."""

import warnings
from typing import ClassVar

from ..._core import DeviceLike, DTypeLike, Tensor, as_tensor_operand
from .. import functional as F
from .batchnorm import ChannelNorm
from .weights import Fill

__all__ = ["InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d"]


class _InstanceNorm(ChannelNorm):
    """With `momentum=None`, the running statistics stay as they are."""

    _rank: ClassVar[int]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
        *,
        bias: bool = True,
        weight_init: Fill | None = None,
        bias_init: Fill | None = None,
    ) -> None:
        options = eps, momentum, affine, track_running_stats, device, dtype
        super().__init__(num_features, *options, bias=bias, weight_init=weight_init, bias_init=bias_init)

    def forward(self, input: Tensor) -> Tensor:
        op, rank = type(self).__name__, self._rank
        if as_tensor_operand(op, input).ndim - rank not in (1, 2):
            raise ValueError(f"{op}: expected a {rank + 1}-d or {rank + 2}-d input, got shape {tuple(input.shape)}")
        batch = input if input.ndim == rank + 2 else input.unsqueeze(0)
        if batch.size(1) != self.num_features:
            problem = f"{op}: expected {self.num_features} channels, got shape {tuple(input.shape)}"
            if self.affine:
                raise ValueError(problem)
            warnings.warn(problem, stacklevel=2)
        own = self.training or not self.track_running_stats
        result = F.instance_norm(
            batch, self.running_mean, self.running_var, self.weight, self.bias, own, self.momentum or 0, self.eps
        )
        return result if batch is input else result.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """`instance_norm` of (N, C, L) or (C, L). By default it has no weights and no running statistics."""

    _rank = 1


class InstanceNorm2d(_InstanceNorm):
    """`instance_norm` of (N, C, H, W) or (C, H, W). By default it has no weights and no running statistics."""

    _rank = 2


class InstanceNorm3d(_InstanceNorm):
    """`instance_norm` of (N, C, D, H, W) or (C, D, H, W). By default it has no weights and no running statistics."""

    _rank = 3
