"""Families made of powers: Pareto's two, Weibull's, Kumaraswamy's, the inverse gamma and Fisher and Snedecor's."""

import math
from collections.abc import Sequence

from .. import special
from .._core import FLOAT_FORMATS, Tensor, where
from ..nn.functional import logsigmoid
from ..random.gamma_draws import log_gamma_draws
from . import constraints
from .distribution import Distribution
from .exponential import Exponential
from .gamma import Gamma
from .location_scale import EULER
from .series import expm1_ratio, log1m_exp, log1p_ratio
from .stirling import log_beta_density, log_mean_gap
from .transformed_distribution import TransformedDistribution
from .transforms import AffineTransform, ExpTransform, PowerTransform
from .uniform import Uniform
from .utils import as_parameters, narrowed, open_uniform, weighted


def _positive(draws: Tensor) -> Tensor:
    """Kept off zero and infinity, where there is no density."""
    limits = FLOAT_FORMATS[draws.dtype]
    return draws.clamp(limits.smallest_normal, limits.largest)


def _quotient(top: Tensor, bottom: Tensor, otherwise: float) -> Tensor:
    """A moment that exists only where its divisor is positive."""
    exists = bottom > 0
    return where(exists, top / where(exists, bottom, 1.0), otherwise)


class Pareto(TransformedDistribution):
    """Exceeds x with the probability `(scale / x) ** alpha`, from `scale` up."""

    arg_constraints = {"alpha": constraints.positive, "scale": constraints.positive}

    def __init__(self, scale: Tensor | float, alpha: Tensor | float, validate_args: bool | None = None) -> None:
        self.scale, self.alpha = as_parameters(scale, alpha)
        steps = [ExpTransform(), AffineTransform(0, self.scale)]
        super().__init__(Exponential(self.alpha, validate_args=False), steps, validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.greater_than_eq(self.scale)

    @property
    def mean(self) -> Tensor:
        return _quotient(self.alpha * self.scale, self.alpha - 1, math.inf)

    @property
    def mode(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return _quotient(self.scale.square() * self.alpha, (self.alpha - 1).square() * (self.alpha - 2), math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return super().cdf(value)

    def entropy(self) -> Tensor:
        return (self.scale / self.alpha).log() + 1 + self.alpha.reciprocal()


class GeneralizedPareto(Distribution):
    """Exceeds x with the probability `(1 + concentration * z) ** (-1 / concentration)`, for `z = (x - loc) / scale`."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive, "concentration": constraints.real}
    has_rsample = True

    def __init__(
        self,
        loc: Tensor | float,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.loc, self.scale, self.concentration = as_parameters(loc, scale, concentration)
        super().__init__(self.loc.shape, (), validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.interval(self.loc, self.loc + _quotient(self.scale, -self.concentration, math.inf))

    @property
    def mean(self) -> Tensor:
        return self.loc + _quotient(self.scale, 1 - self.concentration, math.nan)

    @property
    def mode(self) -> Tensor:
        """The upper end, where the density rises."""
        return self.loc + where(self.concentration < -1, _quotient(self.scale, -self.concentration, 0.0), 0.0)

    @property
    def variance(self) -> Tensor:
        xi = self.concentration
        return _quotient(self.scale.square(), (1 - xi).square() * (1 - 2 * xi), math.nan)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = self.icdf(open_uniform(self._extended_shape(sample_shape), self.loc)).to(self.loc.dtype)
        # Rounding can pass the upper end.
        return where(draws > (end := self.support.upper_bound), end, draws)

    def log_survival_function(self, value: Tensor) -> Tensor:
        """The logarithm of `1 - cdf(value)`."""
        self._validate_sample(value)
        z = (value - self.loc) / self.scale
        endless = z == math.inf
        z = z.masked_fill(endless, 0)
        return (-z * log1p_ratio((self.concentration * z).clamp(min=-1))).masked_fill(endless, -math.inf)

    def log_prob(self, value: Tensor) -> Tensor:
        return weighted(1 + self.concentration, self.log_survival_function(value)) - self.scale.log()

    def log_cdf(self, value: Tensor) -> Tensor:
        """The logarithm of `cdf(value)`."""
        return log1m_exp(self.log_survival_function(value))

    def cdf(self, value: Tensor) -> Tensor:
        return -self.log_survival_function(value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        last = value == 1
        hazard = -(-value.masked_fill(last, 0)).log1p()
        inside = self.loc + self.scale * hazard * expm1_ratio(self.concentration * hazard)
        return where(last, self.support.upper_bound, inside)

    def entropy(self) -> Tensor:
        return self.scale.log() + self.concentration + 1


class Weibull(TransformedDistribution):
    """Exceeds x with the probability `exp(-(x / scale) ** concentration)`."""

    arg_constraints = {"scale": constraints.positive, "concentration": constraints.positive}
    support = constraints.positive

    def __init__(self, scale: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None) -> None:
        self.scale, self.concentration = as_parameters(scale, concentration)
        steps = [PowerTransform(self.concentration_reciprocal), AffineTransform(0, self.scale)]
        super().__init__(Exponential(self.scale.new_ones(self.scale.shape), validate_args=False), steps, validate_args)

    @property
    def concentration_reciprocal(self) -> Tensor:
        return self.concentration.reciprocal()

    @property
    def mean(self) -> Tensor:
        return self.scale * (1 + self.concentration_reciprocal).lgamma().exp()

    @property
    def mode(self) -> Tensor:
        inverse = self.concentration_reciprocal
        return self.scale * where(inverse < 1, where(inverse < 1, 1 - inverse, 1.0).pow(inverse), 0.0)

    @property
    def variance(self) -> Tensor:
        inverse = self.concentration.double().reciprocal()
        excess = ((1 + 2 * inverse).lgamma() - 2 * (1 + inverse).lgamma()).expm1()
        return self.mean.square() * excess.to(self.scale.dtype)

    def _transformed(self, x: Tensor) -> Tensor:
        return _positive(super()._transformed(x))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        k, log_z = self.concentration, value.log() - self.scale.log()
        return (k / self.scale).log() + weighted(k - 1, log_z) - (k * log_z).exp()

    def entropy(self) -> Tensor:
        inverse = self.concentration_reciprocal
        return EULER * (1 - inverse) + (self.scale * inverse).log() + 1


class Kumaraswamy(TransformedDistribution):
    """Exceeds x with the probability `(1 - x ** concentration1) ** concentration0`, between 0 and 1."""

    arg_constraints = {"concentration1": constraints.positive, "concentration0": constraints.positive}
    support = constraints.unit_interval
    has_rsample = True

    def __init__(
        self, concentration1: Tensor | float, concentration0: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.concentration1, self.concentration0 = a, b = as_parameters(concentration1, concentration0)
        steps = [PowerTransform(b.reciprocal()), AffineTransform(1.0, -1.0), PowerTransform(a.reciprocal())]
        super().__init__(Uniform(a.new_zeros(a.shape), 1.0, validate_args=False), steps, validate_args)

    def _moment(self, order: int) -> Tensor:
        a, b = 1 + order / self.concentration1.double(), self.concentration0.double()
        return (a.lgamma() + (b + 1).lgamma() - (a + b).lgamma()).exp()

    @property
    def mean(self) -> Tensor:
        return self._moment(1).to(self.concentration1.dtype)

    @property
    def mode(self) -> Tensor:
        """NaN unless the density has a single finite peak."""
        a, b = self.concentration1, self.concentration0
        return ((a - 1) / (a * b - 1)).pow(a.reciprocal()).masked_fill((a < 1) | (b < 1), math.nan)

    @property
    def variance(self) -> Tensor:
        return (self._moment(2) - self._moment(1).square()).to(self.concentration1.dtype)

    def _exceeded_with(self, log_survival: Tensor) -> Tensor:
        return (log1m_exp(log_survival / self.concentration0) / self.concentration1).exp()

    def _transformed(self, x: Tensor) -> Tensor:
        """The same function as the transforms, in logarithms, and kept off 0 and 1."""
        limits = FLOAT_FORMATS[x.dtype]
        draws = self._exceeded_with(x.clamp(min=limits.smallest_normal).log())
        return draws.clamp(limits.smallest_normal, 1 - limits.eps / 2)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        a, b, log_x = self.concentration1, self.concentration0, value.log()
        return a.log() + b.log() + weighted(a - 1, log_x) + weighted(b - 1, log1m_exp(a * log_x))

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return -(self.concentration0 * log1m_exp(self.concentration1 * value.log())).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return self._exceeded_with((-value).log1p())

    def entropy(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return 1 - b.reciprocal() + (1 - a.reciprocal()) * ((b + 1).digamma() + EULER) - a.log() - b.log()


class InverseGamma(TransformedDistribution):
    """The reciprocal of a draw from `Gamma(concentration, rate)`."""

    arg_constraints = Gamma.arg_constraints
    support = constraints.positive
    has_rsample = True
    base_dist: Gamma

    def __init__(self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None) -> None:
        base = Gamma(concentration, rate, validate_args=False)
        super().__init__(base, PowerTransform(base.rate.new_full((), -1.0)), validate_args)

    @property
    def concentration(self) -> Tensor:
        return self.base_dist.concentration

    @property
    def rate(self) -> Tensor:
        return self.base_dist.rate

    @property
    def mean(self) -> Tensor:
        return _quotient(self.rate, self.concentration - 1, math.inf)

    @property
    def mode(self) -> Tensor:
        return self.rate / (self.concentration + 1)

    @property
    def variance(self) -> Tensor:
        return _quotient(self.rate.square(), (self.concentration - 1).square() * (self.concentration - 2), math.inf)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        x = value.double()
        return narrowed(self.base_dist._log_density(x.reciprocal()) - 2 * x.log(), self.rate, value)

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return special.gammaincc(self.concentration, self.rate / value)

    def entropy(self) -> Tensor:
        alpha = self.concentration.double()
        mean_log = log_mean_gap(alpha) + (alpha / self.rate).log()
        return narrowed(self.base_dist._cross_entropy(self.base_dist) - 2 * mean_log, self.concentration, self.rate)


class FisherSnedecor(Distribution):
    """The F distribution: the ratio of two chi-squared draws, each over its degrees of freedom."""

    arg_constraints = {"df1": constraints.positive, "df2": constraints.positive}
    support = constraints.positive
    has_rsample = True

    def __init__(self, df1: Tensor | float, df2: Tensor | float, validate_args: bool | None = None) -> None:
        self.df1, self.df2 = as_parameters(df1, df2)
        super().__init__(self.df1.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return _quotient(self.df2, self.df2 - 2, math.nan)

    @property
    def mode(self) -> Tensor:
        return ((1 - 2 / self.df1) * self.df2 / (self.df2 + 2)).masked_fill(self.df1 <= 2, math.nan)

    @property
    def variance(self) -> Tensor:
        m, n = self.df1, self.df2
        return _quotient(2 * n.square() * (m + n - 2) / m, (n - 2).square() * (n - 4), math.nan)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        top, bottom = (log_gamma_draws(df / 2, shape) - df.double().log() for df in (self.df1, self.df2))
        return _positive((top - bottom).exp().to(self.df1.dtype))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        a, b, x = self.df1.double() / 2, self.df2.double() / 2, value.double()
        # These are the log-odds of a beta draw.
        odds = (a / b).log() + x.log()
        log_p, log_q = logsigmoid(odds), logsigmoid(-odds)
        density = log_beta_density(a, b, log_p.exp(), log_q.exp(), log_p, log_q)
        return narrowed(density + log_p + log_q - x.log(), self.df1, value)
