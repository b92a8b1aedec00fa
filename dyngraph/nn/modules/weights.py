"""How layers make and fill their weights."""

import math
import operator
import pickle
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias

from ..._core import DeviceLike, DTypeLike, Tensor, zeros
from ...autograd.grad_mode import no_grad
from .. import init
from ..initializer import fill_in_place
from ..parameter import Parameter
from .module import Module

Fill: TypeAlias = Callable[[Tensor], object]


def as_size(op: str, name: str, value: Any) -> int:
    """A layer's width as a Python integer."""
    if not hasattr(value, "__index__"):
        raise TypeError(f"{op}: {name} must be an integer, got {value!r}")
    if value < 0:
        raise RuntimeError(f"{op}: {name} must not be negative, got {value}")
    return operator.index(value)


def as_depth(op: str, num_layers: Any) -> int:
    """A number of layers. One that no machine could hold is refused before the building starts."""
    if (depth := as_size(op, "num_layers", num_layers)) >= 1 << 20:
        raise ValueError(f"{op}: num_layers must be below {1 << 20}, got {depth}")
    return depth


class GivenFill:
    """A caller's `weight_init` or `bias_init`. One that cannot be pickled must not keep a model from being saved."""

    def __init__(self, label: str, fill: Fill | None) -> None:
        self.label, self.fill = label, fill

    def __call__(self, tensor: Tensor) -> None:
        if self.fill is None:
            raise RuntimeError(f"{self.label} could not be pickled with the layer, so it cannot be applied again")
        fill_in_place(self.label, self.fill, tensor)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            pickle.dumps(self.fill)
        except (pickle.PicklingError, AttributeError, TypeError):
            return GivenFill, (self.label, None)
        return GivenFill, (self.label, self.fill)


class Weighted(Module):
    """A layer with a `weight` and perhaps a `bias`, which the caller's initializers fill, or else the layer's own."""

    weight: Parameter
    bias: Parameter | None

    def __init__(self) -> None:
        super().__init__()
        self._fills: dict[str, GivenFill | None] = {}

    def _add_weight(
        self,
        name: str,
        shape: Sequence[int] | None,
        fans: tuple[int, int],
        fill: Fill | None,
        device: DeviceLike,
        dtype: DTypeLike,
    ) -> None:
        """Register a parameter for `reset_parameters` to fill. Without a shape it is None."""
        label = f"{type(self).__name__}: {'bias' if 'bias' in name else 'weight'}_init"
        if fill is not None and (isinstance(fill, type) or not callable(fill)):
            raise TypeError(f"{label} must be an initializer object or a function that fills a tensor, got {fill!r}")
        if shape is None:
            if fill is not None:
                raise ValueError(f"{label} was given, but the layer has no {name}")
            self.register_parameter(name, None)
            return
        parameter = Parameter(zeros(shape, device=device, dtype=dtype))
        parameter.fans = fans
        self.register_parameter(name, parameter)
        self._fills[name] = None if fill is None else GivenFill(label, fill)

    def _fill_default(self, name: str, tensor: Tensor) -> None:
        """Uniform within 1 / sqrt(fan_in), which suits a weight of (out, in, ...) and its bias."""
        if name == "weight":
            init.kaiming_uniform_(tensor, a=math.sqrt(5))  # The same bound, by the function that programs patch.
            return
        fan_in = math.prod(self.weight.shape[1:])
        bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
        init.uniform_(tensor, -bound, bound)

    def reset_parameters(self) -> None:
        """Fill the parameters afresh, as the constructor did."""
        with no_grad():
            for name, fill in self._fills.items():
                if (tensor := getattr(self, name)) is None:
                    continue
                if fill is None:
                    self._fill_default(name, tensor)
                else:
                    fill(tensor)
