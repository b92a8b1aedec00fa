"""The fully connected layers, and the layer that does nothing."""

import math
from typing import Any

from ..._core import DeviceLike, DTypeLike, Tensor
from .. import functional as F
from .. import init
from .module import Module
from .weights import Fill, Weighted, as_size

__all__ = ["Bilinear", "Identity", "Linear"]


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for any layer's class."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Linear(Weighted):
    """input @ weight.T + bias, with a weight of (out_features, in_features)."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
        *,
        weight_init: Fill | None = None,
        bias_init: Fill | None = None,
    ) -> None:
        super().__init__()
        self.in_features = as_size("Linear", "in_features", in_features)
        self.out_features = as_size("Linear", "out_features", out_features)
        fans = self.in_features, self.out_features
        self._add_weight("weight", (out_features, in_features), fans, weight_init, device, dtype)
        self._add_weight("bias", (out_features,) if bias else None, fans, bias_init, device, dtype)
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{self._repr_keywords('in_features', 'out_features')}, bias={self.bias is not None}"


class Bilinear(Weighted):
    """input1 @ weight[k] @ input2 + bias[k], with a weight of (out_features, in1_features, in2_features)."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
        *,
        weight_init: Fill | None = None,
        bias_init: Fill | None = None,
    ) -> None:
        super().__init__()
        self.in1_features = as_size("Bilinear", "in1_features", in1_features)
        self.in2_features = as_size("Bilinear", "in2_features", in2_features)
        self.out_features = as_size("Bilinear", "out_features", out_features)
        fans = self.in1_features * self.in2_features, self.out_features
        self._add_weight("weight", (out_features, in1_features, in2_features), fans, weight_init, device, dtype)
        self._add_weight("bias", (out_features,) if bias else None, fans, bias_init, device, dtype)
        self.reset_parameters()

    def _fill_default(self, name: str, tensor: Tensor) -> None:
        bound = 1 / math.sqrt(self.in1_features) if self.in1_features else 0.0
        init.uniform_(tensor, -bound, bound)

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return F.bilinear(input1, input2, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{self._repr_keywords('in1_features', 'in2_features', 'out_features')}, bias={self.bias is not None}"
