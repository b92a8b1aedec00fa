"""Families that shift and stretch one standard shape: Laplace, Cauchy, Gumbel and Student's t."""

import math
from collections.abc import Sequence

from .._core import Tensor, where
from ..random import randn
from ..random.gamma_draws import log_gamma_draws
from . import constraints
from .distribution import Distribution
from .normal import HALF_LOG_TAU
from .stirling import log_gamma_density, log_mean_gap
from .utils import as_parameters, narrowed, open_uniform, unexpanded

EULER = 0.5772156649015329


class _LocationScale(Distribution):
    """`loc + scale * z`. A subclass describes z by the private methods and by its mean and variance."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True
    _moments: tuple[float, float]

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.scale = as_parameters(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)

    def _log_density(self, z: Tensor) -> Tensor:
        raise self._lacks("log_prob")

    def _cdf(self, z: Tensor) -> Tensor:
        raise self._lacks("cdf")

    def _quantile(self, p: Tensor) -> Tensor:
        raise self._lacks("icdf")

    def _entropy(self) -> Tensor | float:
        raise self._lacks("entropy")

    def _draws(self, shape: Sequence[int]) -> Tensor:
        return self._quantile(open_uniform(shape, self.loc))

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale * self._moments[0]

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * self._moments[1]

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.loc + self.scale * self._draws(self._extended_shape(sample_shape)).to(self.loc.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._log_density((value - self.loc) / self.scale) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._cdf((value - self.loc) / self.scale)

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * self._quantile(value)

    def entropy(self) -> Tensor:
        return self.scale.log() + self._entropy()


class Laplace(_LocationScale):
    """A density in proportion to `exp(-abs(x - loc) / scale)`."""

    _moments = 0, 2

    def _log_density(self, z: Tensor) -> Tensor:
        return -z.abs() - math.log(2)

    def _cdf(self, z: Tensor) -> Tensor:
        tail = where(z < 0, z, -z).exp() / 2
        return where(z < 0, tail, 1 - tail)

    def _quantile(self, p: Tensor) -> Tensor:
        return where(p < 0.5, (2 * p).log(), -(2 - 2 * p).log())

    def _entropy(self) -> float:
        return 1 + math.log(2)


class Cauchy(_LocationScale):
    """A density in proportion to `1 / (1 + ((x - loc) / scale) ** 2)`. It has no mean."""

    _moments = math.nan, math.inf

    def _log_density(self, z: Tensor) -> Tensor:
        return -z.square().log1p() - math.log(math.pi)

    def _cdf(self, z: Tensor) -> Tensor:
        return z.atan() / math.pi + 0.5

    def _quantile(self, p: Tensor) -> Tensor:
        return (math.pi * (p - 0.5)).tan()

    def _entropy(self) -> float:
        return math.log(4 * math.pi)


class Gumbel(_LocationScale):
    """The distribution of maxima, with the cdf `exp(-exp(-(x - loc) / scale))`."""

    _moments = EULER, math.pi**2 / 6

    def _log_density(self, z: Tensor) -> Tensor:
        return -z - (-z).exp()

    def _cdf(self, z: Tensor) -> Tensor:
        return (-(-z).exp()).exp()

    def _quantile(self, p: Tensor) -> Tensor:
        return -(-p.log()).log()

    def _entropy(self) -> float:
        return 1 + EULER


class StudentT(_LocationScale):
    """Student's t with `df` degrees of freedom."""

    arg_constraints = {"df": constraints.positive, **_LocationScale.arg_constraints}

    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self.df, loc, scale = as_parameters(df, loc, scale)
        super().__init__(loc, scale, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc.masked_fill(self.df <= 1, math.nan)

    @property
    def variance(self) -> Tensor:
        finite = self.scale.square() * self.df / (self.df - 2)
        return finite.masked_fill(self.df <= 2, math.inf).masked_fill(self.df <= 1, math.nan)

    @staticmethod
    def _log_normalizer(half: Tensor) -> Tensor:
        """log(2 pi half) / 2 + lgamma(half) - lgamma(half + 1/2), for half of `df`."""
        log = half.log()
        return HALF_LOG_TAU + log_gamma_density(half + 0.5, half, log) - log_gamma_density(half, half, log)

    def _log_density(self, z: Tensor) -> Tensor:
        df = unexpanded(self.df).double()
        wide = -(df + 1) / 2 * (z.double().square() / df).log1p() - self._log_normalizer(df / 2)
        return narrowed(wide, self.df, z)

    def _entropy(self) -> Tensor:
        half = self.df.double() / 2
        digammas = (0.5 / half).log1p() + log_mean_gap(half + 0.5) - log_mean_gap(half)
        return ((half + 0.5) * digammas + self._log_normalizer(half)).to(self.df.dtype)

    def _draws(self, shape: Sequence[int]) -> Tensor:
        spread = (((self.df / 2).log() - log_gamma_draws(self.df / 2, shape)) / 2).exp()
        return randn(shape, dtype=spread.dtype, device=spread.device) * spread
