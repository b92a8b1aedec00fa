"""Layer norm, and the scale and shift that all norms share."""

import math
from collections.abc import Sequence

from ..._core.ops.factories import DeviceLike, DTypeLike
from ..._core.tensor import Tensor
from ..functional.normalization import layer_norm
from .weights import Fill, Weighted, as_size

__all__ = ["LayerNorm"]


class Affine(Weighted):
    """A norm, whose weight starts as ones and whose bias starts as zeros."""

    def _fill_default(self, name: str, tensor: Tensor) -> None:
        tensor.fill_(1 if name == "weight" else 0)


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
        sizes = normalized_shape if isinstance(normalized_shape, Sequence) else (normalized_shape,)
        self.normalized_shape = tuple(as_size("LayerNorm", "normalized_shape", size) for size in sizes)
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        shape, width = self.normalized_shape if elementwise_affine else None, math.prod(self.normalized_shape)
        self._add_weight("weight", shape, (width, width), weight_init, device, dtype)
        self._add_weight("bias", shape if bias else None, (width, width), bias_init, device, dtype)
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return (
            f"{self.normalized_shape}, {self._repr_keywords('eps', 'elementwise_affine')}, bias={self.bias is not None}"
        )
