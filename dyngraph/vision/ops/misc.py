"""Blocks that image models share. Their members have torchvision's names, so its weights fit."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from ... import nn
from ..._core import Tensor, full

__all__ = [
    "MLP", "Conv2dNormActivation", "Conv3dNormActivation", "FrozenBatchNorm2d", "Permute", "SqueezeExcitation",
    "StochasticDepth", "stochastic_depth",
]  # fmt: skip

Layer = Callable[..., nn.Module]
Sizes = int | Sequence[int]


class FrozenBatchNorm2d(nn.Module):
    """Batch normalisation whose statistics, weight and bias are all buffers, which training leaves alone."""

    def __init__(self, num_features: int, eps: float = 1e-5) -> None:
        super().__init__()
        self.eps = eps
        for name, start in (("weight", 1.0), ("bias", 0.0), ("running_mean", 0.0), ("running_var", 1.0)):
            self.register_buffer(name, full((num_features,), start))

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any) -> None:
        state_dict.pop(f"{prefix}num_batches_tracked", None)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def forward(self, x: Tensor) -> Tensor:
        scale: Tensor = self.weight * (self.running_var + self.eps).rsqrt()
        return (self.bias - self.running_mean * scale).view(-1, 1, 1).addcmul(x, scale.view(-1, 1, 1))  # type: ignore[no-any-return]

    def extra_repr(self) -> str:
        return f"{len(self.weight)}, eps={self.eps}"


def _activation(layer: Layer, inplace: bool | None, *args: Any) -> nn.Module:
    return layer(*args) if inplace is None else layer(*args, inplace=inplace)


class _ConvNormActivation(nn.Sequential):
    _layers: ClassVar[tuple[Layer, Layer]]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes = 3,
        stride: Sizes = 1,
        padding: Sizes | str | None = None,
        groups: int = 1,
        norm_layer: Any = ...,
        activation_layer: Layer | None = nn.ReLU,
        dilation: Sizes = 1,
        inplace: bool | None = True,
        bias: bool | None = None,
    ) -> None:
        convolution, norm = self._layers[0], self._layers[1] if norm_layer is ... else norm_layer
        biased = norm is None if bias is None else bias
        first = convolution(in_channels, out_channels, kernel_size, stride, padding or 0, dilation, groups, biased)
        if padding is None:
            first.padding = tuple((n - 1) // 2 * gap for n, gap in zip(first.kernel_size, first.dilation, strict=True))
        super().__init__(first)
        if norm is not None:
            self.append(norm(out_channels))
        if activation_layer is not None:
            self.append(_activation(activation_layer, inplace))
        self.out_channels = out_channels


class Conv2dNormActivation(_ConvNormActivation):
    """A convolution that keeps the size, `BatchNorm2d` and `ReLU`. None leaves out either of the last two."""

    _layers = nn.Conv2d, nn.BatchNorm2d


class Conv3dNormActivation(_ConvNormActivation):
    """The same for volumes."""

    _layers = nn.Conv3d, nn.BatchNorm3d


class SqueezeExcitation(nn.Module):
    """Scale each channel by what a small network makes of the channels' means."""

    def __init__(
        self,
        input_channels: int,
        squeeze_channels: int,
        activation: Layer = nn.ReLU,
        scale_activation: Layer = nn.Sigmoid,
    ) -> None:
        super().__init__()
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.fc1 = nn.Conv2d(input_channels, squeeze_channels, 1)
        self.fc2 = nn.Conv2d(squeeze_channels, input_channels, 1)
        self.activation, self.scale_activation = activation(), scale_activation()

    def forward(self, input: Tensor) -> Tensor:
        scale: Tensor = self.scale_activation(self.fc2(self.activation(self.fc1(self.avgpool(input)))))
        return input * scale


class MLP(nn.Sequential):
    """Linear layers with dropout. All but the last have a norm, if one is given, and an activation."""

    def __init__(
        self,
        in_channels: int,
        hidden_channels: Sequence[int],
        norm_layer: Layer | None = None,
        activation_layer: Layer = nn.ReLU,
        inplace: bool | None = None,
        bias: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        for count, (before, after) in enumerate(zip([in_channels, *hidden_channels], hidden_channels, strict=False), 1):
            self.append(nn.Linear(before, after, bias))
            if count < len(hidden_channels):
                self.extend([norm_layer(after)] if norm_layer else [])
                self.append(_activation(activation_layer, inplace))
            self.append(_activation(nn.Dropout, inplace, dropout))


class Permute(nn.Module):
    """`x.permute(dims)`"""

    def __init__(self, dims: Sequence[int]) -> None:
        super().__init__()
        self.dims = dims

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(self.dims)


def stochastic_depth(input: Tensor, p: float, mode: str, training: bool = True) -> Tensor:
    """Dropout of a whole 'batch', or of each 'row' of it."""
    if not 0 <= p <= 1 or mode not in ("batch", "row"):
        raise ValueError(f"stochastic_depth: expected p in [0, 1] and the mode 'batch' or 'row', got {p} and {mode!r}")
    if not training or p == 0:
        return input
    return input * nn.functional.dropout(input.new_ones(len(input) if mode == "row" else 1, *[1] * (input.ndim - 1)), p)


class StochasticDepth(nn.Module):
    """`stochastic_depth` in training."""

    def __init__(self, p: float, mode: str) -> None:
        super().__init__()
        self.p, self.mode = p, mode

    def forward(self, input: Tensor) -> Tensor:
        return stochastic_depth(input, self.p, self.mode, self.training)

    def extra_repr(self) -> str:
        return f"p={self.p}, mode={self.mode}"
