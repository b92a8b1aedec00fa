"""Layers that learn their input width from the first input, or from a state, and then become the ordinary layer."""

from typing import Any, ClassVar

from ..._core import Tensor, as_tensor_operand
from ..parameter import UninitializedParameter
from .batchnorm import BatchNorm1d, BatchNorm2d, BatchNorm3d
from .conv import Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d
from .linear import Linear
from .weights import Weighted

__all__ = [
    "LazyBatchNorm1d", "LazyBatchNorm2d", "LazyBatchNorm3d", "LazyConv1d", "LazyConv2d", "LazyConv3d",
    "LazyConvTranspose1d", "LazyConvTranspose2d", "LazyConvTranspose3d", "LazyLinear",
]  # fmt: skip


class _Lazy(Weighted):
    """Built with a width of 0. The parameters stay the same objects, so an optimizer may be made first."""

    cls_to_become: ClassVar[Any]
    _width_name: ClassVar[str]
    _width_dim: ClassVar[int]  # of the input

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._arguments: Any = args, kwargs
        self.cls_to_become.__init__(self, 0, *args, **kwargs)
        for parameter in self.parameters(recurse=False):
            parameter.__class__ = UninitializedParameter

    def has_uninitialized_params(self) -> bool:
        """Whether the layer has yet to learn its width."""
        return "_arguments" in vars(self)

    def reset_parameters(self) -> None:
        if not self.has_uninitialized_params():
            super().reset_parameters()

    def _take_width(self, width: int) -> None:
        args, kwargs = self._arguments
        built = self.cls_to_become(width, *args, **kwargs)
        for name, made in built._own_state():
            own = getattr(self, name)
            if isinstance(own, UninitializedParameter):
                own.materialize(made.shape)
                own.fans = made.fans
            own.data = made.detach().to(own.device, own.dtype)
        setattr(self, self._width_name, width)
        del self._arguments
        if self.cls_to_become in type(self).__bases__:
            self.__class__ = self.cls_to_become

    def forward(self, input: Tensor, *args: Any, **kwargs: Any) -> Any:
        become = self.cls_to_become
        if self.has_uninitialized_params():
            shape = as_tensor_operand(type(self).__name__, input).shape
            if not -len(shape) <= self._width_dim < len(shape):
                raise RuntimeError(f"{type(self).__name__}: an input of shape {tuple(shape)} has too few dimensions")
            self._take_width(shape[self._width_dim])
        return become.forward(self, input, *args, **kwargs)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        become = self.cls_to_become
        saved = state_dict.get(f"{prefix}weight", state_dict.get(f"{prefix}running_mean"))
        if self.has_uninitialized_params() and isinstance(saved, Tensor) and saved.ndim and saved.numel():
            inputs_first = saved.ndim == 1 or getattr(self, "transposed", False)
            self._take_width(saved.size(0) if inputs_first else saved.size(1) * getattr(self, "groups", 1))
        become._load_from_state_dict(self, state_dict, prefix, *others)


def _lazy(layer: Any, width: str, dim: int) -> Any:
    members: dict[str, object] = {
        "__doc__": f"`{layer.__name__}` without `{width}`, which the first input or state gives."
    }
    members |= {"cls_to_become": layer, "_width_name": width, "_width_dim": dim, "__module__": __name__}
    return type(f"Lazy{layer.__name__}", (_Lazy, layer), members)


LazyLinear = _lazy(Linear, "in_features", -1)
LazyConv1d, LazyConv2d, LazyConv3d, LazyConvTranspose1d, LazyConvTranspose2d, LazyConvTranspose3d = (
    _lazy(layer, "in_channels", -1 - layer._rank)
    for layer in (Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d)
)
LazyBatchNorm1d, LazyBatchNorm2d, LazyBatchNorm3d = (
    _lazy(layer, "num_features", 1) for layer in (BatchNorm1d, BatchNorm2d, BatchNorm3d)
)
