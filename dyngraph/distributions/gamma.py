"""The gamma distribution."""

from collections.abc import Sequence

from .. import special
from .._core import FLOAT_FORMATS, Tensor
from ..random.gamma_draws import log_gamma_draws
from . import constraints
from .exp_family import ExponentialFamily
from .stirling import log_gamma_density, log_mean_gap
from .utils import as_parameters, narrowed, unexpanded


class Gamma(ExponentialFamily):
    """A density in proportion to `x ** (concentration - 1) * exp(-rate * x)`, for x from 0 up."""

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    _mean_carrier_measure = 0

    def __init__(self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None) -> None:
        self.concentration, self.rate = as_parameters(concentration, rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return (self.concentration - 1).clamp(min=0) / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = log_gamma_draws(self.concentration, self._extended_shape(sample_shape)).exp() / self.rate
        dtype = self.concentration.dtype
        # At zero, the density is zero or infinite.
        return draws.to(dtype).clamp(min=FLOAT_FORMATS[dtype].smallest_normal)

    def _log_density(self, x: Tensor) -> Tensor:
        rate = self.rate.double()
        log_rate = rate.log()
        concentration = unexpanded(self.concentration).double()
        return log_gamma_density(concentration, rate * x, log_rate + x.log()) + log_rate

    def _cross_entropy(self, other: "Gamma") -> Tensor:
        """Minus the mean of the other's log-density, over draws from this one, in float64."""
        alpha = self.concentration.double()
        return (1 - other.concentration.double()) * log_mean_gap(alpha) - other._log_density(alpha / self.rate.double())

    def log_prob(self, value: Tensor | float) -> Tensor:
        x = value if isinstance(value, Tensor) else self.rate.new_full((), value)
        self._validate_sample(x)
        return narrowed(self._log_density(x.double()), self.mean, x)

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return special.gammainc(self.concentration, self.rate * value)

    def entropy(self) -> Tensor:
        return narrowed(self._cross_entropy(self), self.concentration, self.rate)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.concentration - 1, -self.rate

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        return (x + 1).lgamma() - (x + 1) * (-y).log()


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal draws."""

    arg_constraints = {"df": constraints.positive}

    def __init__(self, df: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(df / 2, 0.5, validate_args)

    @property
    def df(self) -> Tensor:
        return self.concentration * 2
