"""Activation layers. Each names its function, and takes that function's options as arguments and attributes."""

from collections.abc import Callable
from inspect import Parameter as Argument
from inspect import Signature, unwrap
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar

from ..._core import OPERATIONS, UPWARD, DeviceLike, DTypeLike, Tensor, as_tensor_operand, empty
from .. import functional as F
from .. import init as initial
from .functions import functions
from .module import Module
from .weights import Fill, Weighted, as_size

__all__ = [
    "CELU", "ELU", "GELU", "GLU", "SELU", "BReLU", "HardSigmoid", "HardSwish", "Hardshrink", "Hardsigmoid",
    "Hardswish", "Hardtanh", "LeakyReLU", "LogSigmoid", "LogSoftmax", "Mish", "PReLU", "RReLU", "ReLU", "ReLU6",
    "STanh", "SiLU", "Sigmoid", "SoftReLU", "Softmax", "Softmax2d", "Softmin", "Softplus", "Softshrink", "Softsign",
    "Swish", "Tanh", "Tanhshrink", "Threshold", "ThresholdedReLU",
]  # fmt: skip

_relu, _unpatched_relu = OPERATIONS["relu"].function(False), F.relu


class Activation(Module):
    """A layer that applies one function. `class ELU(Activation, function=F.elu)` is a whole definition."""

    _options: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(
        cls, function: Callable[..., Tensor] | None = None, omit: tuple[str, ...] = (), **rest: Any
    ) -> None:
        super().__init_subclass__(**rest)
        if function is None:
            return
        options = [option for option in _positional(function)[1:] if option.name not in omit]
        cls._options = tuple(option.name for option in options)
        cls.__init__ = _constructor(cls, function, options)  # type: ignore[method-assign]
        if "forward" not in vars(cls):
            cls.forward = _forward(function, cls._options)

    def extra_repr(self) -> str:
        values = {name: getattr(self, name) for name in self._options}
        return ", ".join(f"{name}={value!r}" for name, value in values.items() if value is not False)

    if TYPE_CHECKING:

        def __init__(self, *values: Any, **named: Any) -> None: ...


def _positional(function: Callable[..., Tensor]) -> list[Argument]:
    """Read from the code, since `inspect.signature` for every layer would slow the import."""
    function = unwrap(function)
    names, defaults = function.__code__.co_varnames[: function.__code__.co_argcount], function.__defaults__ or ()
    padded = (Argument.empty,) * (len(names) - len(defaults)) + defaults
    return [Argument(name, Argument.POSITIONAL_OR_KEYWORD, default=padded[i]) for i, name in enumerate(names)]


def _constructor(layer: type[Activation], function: Callable[..., Tensor], options: list[Argument]) -> Any:
    accepted = Signature([Argument("self", Argument.POSITIONAL_ONLY), *options])

    def __init__(self: Activation, *values: Any, **named: Any) -> None:
        super(layer, self).__init__()
        try:
            given = accepted.bind(self, *values, **named).arguments
        except TypeError as error:
            raise TypeError(f"{layer.__name__}: {error}") from None
        chosen = {option.name: given.get(option.name, option.default) for option in options}
        if "dim" not in chosen:
            # The function knows which values it takes. Asking now reports a bad one at the line that has it.
            function(empty(0), **chosen)
        for name, value in chosen.items():
            setattr(self, name, value)

    __init__.__dict__["__signature__"] = accepted
    return __init__


def _forward(function: Callable[..., Tensor], options: tuple[str, ...]) -> Any:
    """The cheapest method that passes a layer's options, as they are at the time of the call, to its function."""
    name = function.__name__
    table = functions if functions.get(name) is function else {name: function}
    if not options:
        return lambda self, input: table[name](input)
    read = attrgetter(*options)
    if len(options) == 1:
        return lambda self, input: table[name](input, read(self))
    return lambda self, input: table[name](input, *read(self))


class ReLU(Activation, function=F.relu):
    """max(input, 0)."""

    inplace: bool

    def forward(self, input: Tensor) -> Tensor:
        # The commonest layer of all goes straight to the core, unless something is to see the call.
        if type(input) is not Tensor or self.inplace or UPWARD.interceptions or F.relu is not _unpatched_relu:
            return F.relu(input, self.inplace)
        return _relu(input)


class ReLU6(Activation, function=F.relu6):
    """The input, kept between 0 and 6."""


class BReLU(Activation, function=F.brelu):
    """The input, kept between `t_min` and `t_max`."""


class LeakyReLU(Activation, function=F.leaky_relu):
    """The input where it is positive, else input * negative_slope."""


class Threshold(Activation, function=F.threshold):
    """The input where it exceeds `threshold`, else `value`."""


class ThresholdedReLU(Activation, function=F.thresholded_relu):
    """The input where it exceeds `threshold`, else 0."""


class ELU(Activation, function=F.elu):
    """The input where it is positive, else alpha * (exp(input) - 1)."""


class CELU(Activation, function=F.celu):
    """The input where it is positive, else alpha * (exp(input / alpha) - 1)."""


class SELU(Activation, function=F.selu):
    """The self-normalising scaled ELU."""


class GELU(Activation, function=F.gelu):
    """input * P(Z < input) for a standard normal Z, exactly or by the "tanh" formula."""


class SiLU(Activation, function=F.silu):
    """input * sigmoid(input)."""


class Swish(Activation, function=F.swish):
    """input * sigmoid(beta * input)."""


class Mish(Activation, function=F.mish):
    """input * tanh(softplus(input))."""


class GLU(Activation, function=F.glu):
    """The first half of the input along `dim`, times the sigmoid of the second half."""


class Softplus(Activation, function=F.softplus):
    """log(1 + exp(beta * input)) / beta; the input itself where beta * input exceeds `threshold`."""


class SoftReLU(Activation, function=F.soft_relu):
    """softplus of the input, which is first kept within `threshold` of zero."""


class Sigmoid(Activation, function=F.sigmoid):
    """1 / (1 + exp(-input))."""

    forward = staticmethod(F.sigmoid)


class LogSigmoid(Activation, function=F.logsigmoid):
    """log(sigmoid(input))."""


class Tanh(Activation, function=F.tanh):
    """The hyperbolic tangent."""

    forward = staticmethod(F.tanh)


class STanh(Activation, function=F.stanh):
    """scale_b * tanh(scale_a * input)."""


class Softsign(Activation, function=F.softsign):
    """input / (1 + |input|)."""


class Hardtanh(Activation, function=F.hardtanh):
    """The input, kept between `min_val` and `max_val`."""


class Hardsigmoid(Activation, function=F.hardsigmoid):
    """relu6(input + 3) / 6."""


class HardSigmoid(Activation, function=F.hard_sigmoid):
    """slope * input + offset, kept between 0 and 1."""


class Hardswish(Activation, function=F.hardswish):
    """input * relu6(input + 3) / 6."""


class HardSwish(Activation, function=F.hard_swish):
    """input * clamp(input + offset, 0, threshold) / scale."""


class Hardshrink(Activation, function=F.hardshrink):
    """The input where its magnitude exceeds `lambd`, else 0."""


class Softshrink(Activation, function=F.softshrink):
    """The input, moved toward zero by at most `lambd`."""


class Tanhshrink(Activation, function=F.tanhshrink):
    """input - tanh(input)."""


class Softmax(Activation, function=F.softmax, omit=("_stacklevel", "dtype")):
    """exp(input), scaled to add up to one along `dim`."""


class Softmin(Activation, function=F.softmin, omit=("_stacklevel", "dtype")):
    """softmax(-input)."""


class LogSoftmax(Activation, function=F.log_softmax, omit=("_stacklevel", "dtype")):
    """log(softmax(input))."""


class Softmax2d(Activation):
    """Softmax over the channels at each place of a (C, H, W) image or an (N, C, H, W) batch."""

    def forward(self, input: Tensor) -> Tensor:
        if as_tensor_operand("Softmax2d", input).ndim not in (3, 4):
            raise ValueError(f"Softmax2d: expected a 3-d or 4-d input, got shape {tuple(input.shape)}")
        return F.softmax(input, -3)


class RReLU(Activation, function=F.rrelu, omit=("training",)):
    """A leaky ReLU whose slopes are drawn between `lower` and `upper` in training, and are their mean otherwise."""

    lower: float
    upper: float
    inplace: bool

    def forward(self, input: Tensor) -> Tensor:
        return F.rrelu(input, self.lower, self.upper, self.training, self.inplace)


class PReLU(Weighted):
    """A leaky ReLU that learns its slope: one for all, or one a channel. It starts at `init`, or by `weight_init`."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
        *,
        weight_init: Fill | None = None,
    ) -> None:
        super().__init__()
        if weight_init is not None and init != 0.25:
            raise ValueError(f"PReLU: give init or weight_init, not both; got init={init}")
        self.num_parameters = as_size("PReLU", "num_parameters", num_parameters)
        self.init = init
        # Each output depends on one input.
        self._add_weight("weight", (self.num_parameters,), (1, 1), weight_init, device, dtype)
        self.reset_parameters()

    def _fill_default(self, name: str, tensor: Tensor) -> None:
        initial.constant_(tensor, self.init)

    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)

    def extra_repr(self) -> str:
        return f"num_parameters={self.num_parameters}"
