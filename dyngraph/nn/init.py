"""PyTorch's initializing functions. Fans come from the shape alone, which is read as (out, in, *window)."""

import math
import warnings
from collections.abc import Callable
from typing import Any

from .._core import Tensor, as_tensor_operand, empty_like
from .._core import eye as identity_matrix
from ..autograd.grad_mode import no_grad
from ..random.generators import Generator
from ..random.parameters import integer, real
from ..random.permutations import permutations
from .initializer import (
    Constant,
    HeNormal,
    HeUniform,
    Normal,
    Orthogonal,
    TruncatedNormal,
    Uniform,
    XavierNormal,
    XavierUniform,
)

_GAINS = {"linear": 1.0, "sigmoid": 1.0, "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4} | {
    f"{kind}{rank}d": 1.0 for kind in ("conv", "conv_transpose") for rank in (1, 2, 3)
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The gain that makes up for a nonlinearity. `param` is the slope of "leaky_relu"; the others have none."""
    if nonlinearity in _GAINS:
        return _GAINS[nonlinearity]
    if nonlinearity != "leaky_relu":
        raise ValueError(
            f"calculate_gain: unknown nonlinearity {nonlinearity!r}; choose from {[*_GAINS, 'leaky_relu']}"
        )
    if param is None:
        param = 0.01
    if isinstance(param, bool) or not hasattr(param, "__float__"):
        raise ValueError(f"calculate_gain: the slope of leaky_relu must be a number, got {param!r}")
    return math.sqrt(2 / (1 + float(param) * float(param)))


def _calculate_fan_in_and_fan_out(tensor: Tensor, op: str = "fans") -> tuple[int, int]:
    """Private in PyTorch too, but many programs call it by this name."""
    shape = as_tensor_operand(op, tensor).shape
    if len(shape) < 2:
        raise ValueError(f"{op}: fans need at least 2 dimensions, got shape {tuple(shape)}")
    return shape[1] * math.prod(shape[2:]), shape[0] * math.prod(shape[2:])


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"fans: mode must be 'fan_in' or 'fan_out', got {mode!r}")
    return _calculate_fan_in_and_fan_out(tensor)[mode.lower() == "fan_out"]


def _fans(op: str, tensor: Tensor) -> dict[str, Any]:
    fan_in, fan_out = _calculate_fan_in_and_fan_out(tensor, op)
    return {"fan_in": max(fan_in, 1), "fan_out": max(fan_out, 1)}


def _kaiming_options(op: str, tensor: Tensor, a: float, mode: str, nonlinearity: str) -> dict[str, Any]:
    if not isinstance(mode, str) or mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"{op}: mode must be 'fan_in' or 'fan_out', got {mode!r}")
    return {"gain": calculate_gain(nonlinearity, a), "mode": mode.lower(), **_fans(op, tensor)}


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill uniformly from [a, b)."""
    return Uniform(a, b, generator=generator)(tensor)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill from a normal distribution."""
    return Normal(mean, std, generator=generator)(tensor)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Fill from a normal distribution cut to [a, b]. The bounds are values, not counts of deviations."""
    return TruncatedNormal(mean, std, a, b, generator=generator)(tensor)


def constant_(tensor: Tensor, val: complex) -> Tensor:
    """Fill with one value."""
    return Constant(val)(tensor)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return Constant(1)(tensor)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return Constant(0)(tensor)


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill uniformly within gain * sqrt(6 / (fan_in + fan_out)) of zero."""
    return XavierUniform(gain=gain, generator=generator, **_fans("xavier_uniform_", tensor))(tensor)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill from a normal distribution with deviation gain * sqrt(2 / (fan_in + fan_out))."""
    return XavierNormal(gain=gain, generator=generator, **_fans("xavier_normal_", tensor))(tensor)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Fill uniformly within calculate_gain(nonlinearity, a) * sqrt(3 / fan) of zero."""
    return HeUniform(generator=generator, **_kaiming_options("kaiming_uniform_", tensor, a, mode, nonlinearity))(tensor)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Fill from a normal distribution with deviation calculate_gain(nonlinearity, a) / sqrt(fan)."""
    return HeNormal(generator=generator, **_kaiming_options("kaiming_normal_", tensor, a, mode, nonlinearity))(tensor)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Fill with `gain` times a random matrix of orthonormal rows or columns. Later dimensions are flattened."""
    return Orthogonal(gain, generator=generator)(tensor)


def _matrix_shape(op: str, tensor: Tensor) -> tuple[int, int]:
    if as_tensor_operand(op, tensor).ndim != 2:
        raise ValueError(f"{op}: expected a matrix, got shape {tuple(tensor.shape)}")
    return tensor.shape[0], tensor.shape[1]


def eye_(tensor: Tensor) -> Tensor:
    """Fill a matrix with ones on the diagonal and zeros elsewhere."""
    with no_grad():
        return tensor.copy_(identity_matrix(*_matrix_shape("eye_", tensor), dtype=tensor.dtype, device=tensor.device))


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Fill a filter so that its convolution passes on as many channels of each group as it can, unchanged."""
    if as_tensor_operand("dirac_", tensor).ndim not in (3, 4, 5):
        raise ValueError(f"dirac_: expected a filter of 3, 4 or 5 dimensions, got shape {tuple(tensor.shape)}")
    outputs, inputs, *window = tensor.shape
    if integer("dirac_", "groups", groups) < 1 or outputs % groups:
        raise ValueError(f"dirac_: {outputs} output channels cannot be divided into {groups} groups")
    with no_grad():
        tensor.zero_()
        if tensor.numel():
            identity = identity_matrix(outputs // groups, inputs, dtype=tensor.dtype, device=tensor.device)
            tensor[:, :, *(size // 2 for size in window)] = identity.repeat(groups, 1)
    return tensor


def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None) -> Tensor:
    """Fill a matrix from a normal distribution, then zero the fraction `sparsity`, rounded up, of each column."""
    rows, _ = _matrix_shape("sparse_", tensor)
    if not 0 <= real("sparse_", "sparsity", sparsity) <= 1:
        raise ValueError(f"sparse_: sparsity must be between 0 and 1, got {sparsity}")
    normal_(tensor, 0.0, std, generator)
    ranks = permutations("sparse_", empty_like(tensor, dtype="int64"), generator)
    with no_grad():
        return tensor.masked_fill_(ranks < math.ceil(sparsity * rows), 0)


def _former_name(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    name = function.__name__.removesuffix("_")

    def former(*args: Any, **kwargs: Any) -> Tensor:
        warnings.warn(f"nn.init.{name} is deprecated; use nn.init.{name}_", FutureWarning, stacklevel=2)
        return function(*args, **kwargs)

    former.__name__ = former.__qualname__ = name
    former.__doc__ = f"The deprecated name of `{name}_`."
    return former


uniform = _former_name(uniform_)
normal = _former_name(normal_)
constant = _former_name(constant_)
eye = _former_name(eye_)
dirac = _former_name(dirac_)
xavier_uniform = _former_name(xavier_uniform_)
xavier_normal = _former_name(xavier_normal_)
kaiming_uniform = _former_name(kaiming_uniform_)
kaiming_normal = _former_name(kaiming_normal_)
orthogonal = _former_name(orthogonal_)
sparse = _former_name(sparse_)
