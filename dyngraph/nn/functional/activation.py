"""Activations. Most come straight from the pointwise table; those with more to them than a row are defined here."""

import inspect
import math
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..._core import (
    OPERATIONS,
    ROWS,
    DType,
    Operation,
    Tensor,
    arange,
    as_float_operand,
    as_tensor_operand,
    cast_by_rule,
    op,
    promote_types,
)
from ..._core import log_softmax as log_softmax_along
from ..._core import relu6 as bounded_relu
from ..._core import softmax as softmax_along

if TYPE_CHECKING:
    from ...random import Generator


_GELUS = {
    "none": OPERATIONS["gelu"].function(False),
    "tanh": Operation(ROWS["gelu_tanh"], "gelu").function(False),
}
_bounded_relu: Callable[..., Tensor] = inspect.unwrap(bounded_relu)
_PRELU = OPERATIONS["prelu"]
_RRELU = Operation(ROWS["prelu"], "rrelu")


@op(at="nn.functional")
def relu6(input: Tensor, inplace: bool = False, *, threshold: float = 6.0) -> Tensor:
    """The input, kept between 0 and `threshold`."""
    # Other libraries take the threshold second, and here it would silently overwrite the input.
    if inplace not in (False, True) or type(inplace) is float:
        raise TypeError(f"relu6: inplace must be a bool, got {inplace!r}; pass a threshold by keyword")
    return _bounded_relu(input, threshold, inplace)


@op(at="nn.functional", out=True)
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """input * P(Z < input) for a standard normal Z, exactly or, with `approximate="tanh"`, by the tanh formula."""
    if approximate not in _GELUS:
        raise RuntimeError(f"gelu: approximate must be 'none' or 'tanh', got {approximate!r}")
    return _GELUS[approximate](input)


@op(at="nn.functional dyngraph Tensor", autocast="low")
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """The input where it is positive, else input * weight: one weight for all, or one a channel (dimension 1)."""
    ndim = as_float_operand("prelu", input).ndim
    channels = input.size(1) if ndim > 1 else 1
    if as_tensor_operand("prelu", weight).ndim > 1 or weight.numel() not in (1, channels):
        raise RuntimeError(
            f"prelu: an input of shape {tuple(input.shape)} takes one weight, or one for each of its {channels} "
            f"channels, got shape {tuple(weight.shape)}"
        )
    if weight.dtype is not input.dtype:
        raise RuntimeError(f"prelu: the input is {input.dtype.name} but the weight is {weight.dtype.name}")
    if ndim > 2:
        weight = weight.reshape((weight.numel(),) + (1,) * (ndim - 2))
    return _PRELU.run(input, weight if ndim else weight.reshape(()))


@op(at="nn.functional dyngraph")
def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
    *,
    generator: "Generator | None" = None,
) -> Tensor:
    """A leaky ReLU whose slopes are drawn between the bounds in training, and are their mean otherwise."""
    as_float_operand("rrelu", input)
    if not -math.inf < lower <= upper < math.inf:
        raise RuntimeError(f"rrelu: expected finite bounds with lower <= upper, got lower={lower}, upper={upper}")
    slope = (
        input.new_empty(input.shape).uniform_(lower, upper, generator=generator) if training else (lower + upper) / 2
    )
    return _RRELU.run(input, slope, None, (), inplace)


@op(at="nn.functional dyngraph")
def rrelu_(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    *,
    generator: "Generator | None" = None,
) -> Tensor:
    """`rrelu`, in place."""
    return rrelu(input, lower, upper, training, True, generator=generator)


def _length_along(op: str, input: Tensor, dim: int) -> int:
    """The size of a floating-point input along `dim`. As in PyTorch, a 0-d tensor has the dimensions 0 and -1."""
    shape = as_float_operand(op, input).shape or (1,)
    if not -len(shape) <= dim < len(shape):
        raise IndexError(f"{op}: dimension {dim} is out of range; expected {-len(shape)} to {len(shape) - 1}")
    return shape[dim]


@op(at="nn.functional")
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half of the input along `dim`, times the sigmoid of the second half."""
    half, odd = divmod(_length_along("glu", input, dim), 2)
    if odd:
        raise RuntimeError(f"glu: cannot halve dimension {dim} of shape {tuple(input.shape)}")
    return input.narrow(dim, 0, half) * input.narrow(dim, half, half).sigmoid()


def _implicit_dim(op: str, input: Tensor, stacklevel: int) -> int:
    """The dimension that PyTorch guesses: the channels of an image or of a batch."""
    dim = 0 if as_tensor_operand(op, input).ndim in (0, 1, 3) else 1
    warnings.warn(f"{op}: no dim was given, so {dim} is used; pass one", stacklevel=stacklevel)
    return dim


@op(at="nn.functional", autocast="float32 on cuda", complex=True)
def softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | str | None = None) -> Tensor:
    """exp(input), scaled to add up to one along `dim`. With `dtype`, the input is cast first."""
    return softmax_along(input, _implicit_dim("softmax", input, _stacklevel) if dim is None else dim, dtype)


@op(at="nn.functional", autocast="float32 on cuda", complex=True)
def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | str | None = None
) -> Tensor:
    """log(softmax(input)), computed without overflow or underflow."""
    return log_softmax_along(input, _implicit_dim("log_softmax", input, _stacklevel) if dim is None else dim, dtype)


@op(at="nn.functional", complex=True)
def softmin(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | str | None = None) -> Tensor:
    """softmax(-input)."""
    if dtype is not None:
        input = as_tensor_operand("softmin", input).to(dtype)
    if dim is None:
        dim = _implicit_dim("softmin", input, _stacklevel)
    _length_along("softmin", input, dim)
    return softmax_along(-input, dim)


@op(at="nn.functional")
def gumbel_softmax(
    logits: Tensor,
    tau: float = 1,
    hard: bool = False,
    eps: float = 1e-10,
    dim: int = -1,
    *,
    generator: "Generator | None" = None,
) -> Tensor:
    """A differentiable sample from the categorical distribution along `dim`, at the temperature `tau`.

    With `hard` the result is one-hot and its gradient is that of the soft sample. `eps` is the least exponential draw,
    which keeps the noise finite.
    """
    classes = _length_along("gumbel_softmax", logits, dim)
    if not tau > 0:
        raise ValueError(f"gumbel_softmax: expected tau > 0, got tau={tau}")
    # Noise in half precision would be too coarse to give each class its probability.
    precise = promote_types(logits.dtype, "float32")
    draws = logits.new_empty(logits.shape, dtype=precise).exponential_(generator=generator)
    scores = logits - draws.clamp_(min=eps).log_()
    soft = softmax_along(scores / tau, dim).to(cast_by_rule("float32 on cuda", logits).dtype)
    if not hard or classes <= 1:
        return soft
    later_dims = logits.ndim - 1 - dim % logits.ndim
    places = arange(classes, device=logits.device).reshape((classes,) + (1,) * later_dims)
    return (places == scores.argmax(dim, keepdim=True)) + (soft - soft.detach())
