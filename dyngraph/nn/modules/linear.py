"""The fully connected layer, and the layer that does nothing."""

from typing import Any

from ..._core.ops.factories import DeviceLike, DTypeLike
from ..._core.ops.products import linear
from ..._core.tensor import Tensor
from .module import Module
from .weights import Fill, Weighted, as_size

__all__ = ["Identity", "Linear"]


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
        return linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{self._repr_keywords('in_features', 'out_features')}, bias={self.bias is not None}"
