"""Initializers as objects and as functions. A bare matrix is read as (in, out); a layer's weight knows its own fans."""

import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from .._core import Tensor, address_of, as_tensor_operand, cat, is_complex
from ..autograd.grad_mode import no_grad
from ..random.fills import fill_normal, fill_truncated_normal, fill_uniform, unit_draws
from ..random.generators import Generator
from ..random.parameters import ParameterError, largest_float, mean_and_std, real, truncation, uniform_bounds
from .parameter import UninitializedParameter

__all__ = [
    "Constant",
    "Gaussian",
    "HeNormal",
    "HeUniform",
    "Initializer",
    "LecunNormal",
    "LecunUniform",
    "Normal",
    "Orthogonal",
    "TruncatedNormal",
    "Uniform",
    "Xavier",
    "XavierNormal",
    "XavierUniform",
    "fans_of",
    "gaussian",
    "glorot",
    "he_normal",
    "he_uniform",
    "msra",
    "uniform",
    "xavier",
]


def fans_of(tensor: Tensor) -> tuple[float, float]:
    """How many inputs feed one output, and how many outputs one input feeds.

    A layer's weight says so itself. Otherwise a matrix is (in, out), a filter of 3 to 5 dimensions is
    (out, in, *window), and both fans of anything else are the square root of its size.
    """
    shape = as_tensor_operand("fans_of", tensor).shape
    known: tuple[float, float] | None = getattr(tensor, "fans", None)
    if known is not None:
        return known
    if len(shape) == 2:
        return shape[0], shape[1]
    if 3 <= len(shape) <= 5:
        return shape[1] * math.prod(shape[2:]), shape[0] * math.prod(shape[2:])
    return math.sqrt(tensor.numel()), math.sqrt(tensor.numel())


def fill_in_place(op: str, fill: Callable[[Tensor], object], tensor: Tensor) -> Tensor:
    """Run a user's function, unrecorded. One that only returns new values would leave the tensor as it was."""
    if isinstance(tensor, UninitializedParameter):
        raise ValueError(f"{op}: a lazy layer's parameter has no shape yet; call the layer once first")
    version = as_tensor_operand(op, tensor)._version
    with no_grad():
        result = fill(tensor)
    if isinstance(result, Tensor | np.ndarray) and tensor._version == version and tensor.numel():
        # Writes through `.data` or NumPy do not count as versions, but what they return is the same memory.
        address = address_of(result) if isinstance(result, Tensor) else result.ctypes.data
        if address != address_of(tensor):
            raise ValueError(f"{op} must fill its argument in place, but it returned another {type(result).__name__}")
    return tensor


def _unrecorded(fill: Callable[..., object]) -> Callable[..., Tensor]:
    @functools.wraps(fill)
    def wrapper(self: "Initializer", tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return fill_in_place(self._name, lambda target: fill(self, target, *args, **kwargs), tensor)

    return wrapper


class Initializer:
    """`init(tensor)` and `init.fill(tensor)` fill a tensor in place, unrecorded, and return it.

    A subclass defines `fill` and only has to write into the tensor: the rest is added for it.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "fill" in vars(cls):
            cls.fill = _unrecorded(cls.fill)  # type: ignore[method-assign]

    def fill(self, tensor: Tensor) -> Tensor:
        """Overwrite the tensor's elements."""
        raise NotImplementedError(f"{self._name}: an initializer must define fill(self, tensor)")

    def __call__(self, tensor: Tensor) -> Tensor:
        return self.fill(tensor)

    @property
    def _name(self) -> str:
        return type(self).__name__

    def __repr__(self) -> str:
        settings = (f"{name}={value!r}" for name, value in vars(self).items() if value is not None)
        return f"{self._name}({', '.join(settings)})"


class Constant(Initializer):
    """One value everywhere."""

    def __init__(self, value: complex = 0.0) -> None:
        real(self._name, "value", abs(value) if is_complex(value) else value)
        self.value = value

    def fill(self, tensor: Tensor) -> Tensor:
        return tensor.fill_(self.value)


class Uniform(Initializer):
    """Uniform draws from [low, high)."""

    def __init__(self, low: float = -1.0, high: float = 1.0, *, generator: Generator | None = None) -> None:
        self.low, self.high = uniform_bounds(self._name, low, high)
        self.generator = generator

    def fill(self, tensor: Tensor) -> Tensor:
        return fill_uniform(self._name, tensor, self.low, self.high, self.generator)


class Normal(Initializer):
    """Normal draws."""

    def __init__(self, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None) -> None:
        self.mean, self.std = mean_and_std(self._name, mean, std)
        self.generator = generator

    def fill(self, tensor: Tensor) -> Tensor:
        return fill_normal(self._name, tensor, self.mean, self.std, self.generator)


class TruncatedNormal(Initializer):
    """Normal draws that lie in [a, b], by default within two deviations of the mean.

    `mean` and `std` describe the distribution before the cut. `a` and `b` are values, and may be infinite.
    """

    def __init__(
        self,
        mean: float = 0.0,
        std: float = 1.0,
        a: float | None = None,
        b: float | None = None,
        *,
        generator: Generator | None = None,
    ) -> None:
        self.mean, self.std = mean_and_std(self._name, mean, std)
        self.a = self.mean - 2 * self.std if a is None else real(self._name, "a", a)
        self.b = self.mean + 2 * self.std if b is None else real(self._name, "b", b)
        self.generator = generator
        truncation(self._name, self.mean, self.std, self.a, self.b)

    def fill(self, tensor: Tensor) -> Tensor:
        return fill_truncated_normal(self._name, tensor, self.mean, self.std, self.a, self.b, self.generator)


class _FanScaled(Initializer):
    """Draws of mean 0 and deviation gain / sqrt(fan), where `mode` picks the fan. Explicit fans beat the tensor's."""

    _GAIN: ClassVar[float] = 1.0
    _MODE: ClassVar[str] = "fan_in"
    _UNIFORM: ClassVar[bool] = False

    def __init__(
        self,
        *,
        gain: float | None = None,
        mode: str | None = None,
        fan_in: float | None = None,
        fan_out: float | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.gain = self._GAIN if gain is None else real(self._name, "gain", gain)
        self.mode = self._MODE if mode is None else mode
        self.fan_in, self.fan_out, self.generator = fan_in, fan_out, generator
        if not 0 <= self.gain < math.inf:
            raise ParameterError(f"{self._name}: gain must be finite and at least 0, got {gain}")
        if self.mode not in ("fan_in", "fan_out", "fan_avg"):
            raise ValueError(f"{self._name}: mode must be 'fan_in', 'fan_out' or 'fan_avg', got {mode!r}")
        for name, fan in (("fan_in", fan_in), ("fan_out", fan_out)):
            if fan is not None and not 0 < real(self._name, name, fan) < math.inf:
                raise ValueError(f"{self._name}: {name} must be positive and finite, got {fan}")
        if (fan_in is None) != (fan_out is None) and self.mode == ("fan_in" if fan_in is None else "fan_out"):
            raise ValueError(f"{self._name}: mode={self.mode!r} has no use for the one fan that was given")

    def fill(self, tensor: Tensor) -> Tensor:
        fan_in, fan_out = fans_of(tensor)
        fan_in, fan_out = self.fan_in or fan_in, self.fan_out or fan_out
        fan = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}[self.mode]
        # Only an empty tensor has a fan of zero.
        std = self.gain / math.sqrt(fan or 1)
        if self._UNIFORM:
            return fill_uniform(self._name, tensor, -math.sqrt(3) * std, math.sqrt(3) * std, self.generator)
        return fill_normal(self._name, tensor, 0.0, std, self.generator)


class XavierUniform(_FanScaled):
    """Uniform within gain * sqrt(6 / (fan_in + fan_out)) of zero (Glorot and Bengio, 2010)."""

    _MODE, _UNIFORM = "fan_avg", True


class XavierNormal(_FanScaled):
    """Normal with deviation gain * sqrt(2 / (fan_in + fan_out)) (Glorot and Bengio, 2010)."""

    _MODE = "fan_avg"


class HeUniform(_FanScaled):
    """Uniform within gain * sqrt(3 / fan_in) of zero; the default gain, sqrt(2), suits ReLU (He et al., 2015)."""

    _GAIN, _UNIFORM = math.sqrt(2), True


class HeNormal(_FanScaled):
    """Normal with deviation gain / sqrt(fan_in); the default gain, sqrt(2), suits ReLU (He et al., 2015)."""

    _GAIN = math.sqrt(2)


class LecunUniform(_FanScaled):
    """Uniform within gain * sqrt(3 / fan_in) of zero (LeCun et al., 1998)."""

    _UNIFORM = True


class LecunNormal(_FanScaled):
    """Normal with deviation gain / sqrt(fan_in) (LeCun et al., 1998)."""


class Orthogonal(Initializer):
    """`gain` times a random matrix whose rows or columns, whichever are fewer, are orthonormal (Saxe et al., 2014).

    Dimensions after the first are flattened.
    """

    def __init__(self, gain: float = 1.0, *, generator: Generator | None = None) -> None:
        self.gain, self.generator = real(self._name, "gain", gain), generator
        if not math.isfinite(self.gain):
            raise ValueError(f"{self._name}: gain must be finite, got {gain}")

    def fill(self, tensor: Tensor) -> Tensor:
        if abs(self.gain) > largest_float(self._name, tensor.dtype):
            raise ParameterError(f"{self._name}: a gain of {self.gain} overflows {tensor.dtype.name}")
        if tensor.ndim < 2:
            raise ValueError(f"{self._name}: expected at least 2 dimensions, got shape {tuple(tensor.shape)}")
        rows, columns = tensor.shape[0], math.prod(tensor.shape[1:])
        noise = unit_draws(self._name, "normal", (max(rows, columns), min(rows, columns)), tensor, self.generator)
        if tensor.numel() == 0:
            return tensor
        q = _orthonormal(noise) * self.gain
        return tensor.copy_((q.t() if rows < columns else q).reshape(tensor.shape))


def _orthonormal(columns: Tensor) -> Tensor:
    """Gram-Schmidt by halves. It gives the Q whose R has a positive diagonal, which is uniformly distributed."""
    half = columns.size(1) // 2
    if half == 0:
        return columns / columns.norm()
    left, right = _orthonormal(columns[:, :half]), columns[:, half:]
    # The second pass takes off what rounding left of the first.
    for _ in range(2):
        right = right - left @ (left.t() @ right)
    return cat([left, _orthonormal(right)], 1)


Gaussian = Normal
Xavier = XavierUniform


def uniform(tensor: Tensor, low: float = 0.0, high: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill with `Uniform`, by default from [0, 1)."""
    return Uniform(low, high, generator=generator)(tensor)


def gaussian(tensor: Tensor, mean: float = 0.0, std: float = 0.01, *, generator: Generator | None = None) -> Tensor:
    """Fill with `Normal`, by default with a deviation of 0.01."""
    return Normal(mean, std, generator=generator)(tensor)


def he_uniform(tensor: Tensor, **options: Any) -> Tensor:
    """Fill with `HeUniform(**options)`."""
    return HeUniform(**options)(tensor)


def he_normal(tensor: Tensor, **options: Any) -> Tensor:
    """Fill with `HeNormal(**options)`."""
    return HeNormal(**options)(tensor)


def xavier(tensor: Tensor, **options: Any) -> Tensor:
    """Fill with `XavierUniform(**options)`."""
    return XavierUniform(**options)(tensor)


def glorot(tensor: Tensor, **options: Any) -> Tensor:
    """Fill with `XavierNormal(**options)`."""
    return XavierNormal(**options)(tensor)


msra = he_normal
