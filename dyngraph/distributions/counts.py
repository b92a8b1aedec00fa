"""Distributions of counts: Poisson, and those of repeated yes-or-no trials."""

from collections.abc import Sequence

from .._core import FLOAT_FORMATS, Tensor, arange, where
from ..random.count_draws import binomial_draws, poisson_draws
from ..random.gamma_draws import log_gamma_draws
from . import constraints
from .bernoulli import Trials
from .exp_family import ExponentialFamily
from .stirling import log_beta_density, log_gamma_density
from .utils import as_parameters, enumerated, finite_logs, open_uniform, the_one_given, weighted


class Poisson(ExponentialFamily):
    """The number of independent events that come `rate` at a time on average."""

    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = as_parameters(rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def mode(self) -> Tensor:
        return self.rate.floor()

    @property
    def variance(self) -> Tensor:
        return self.rate

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return poisson_draws(self.rate, self._extended_shape(sample_shape)).to(self.rate.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        rate = self.rate.double()
        return log_gamma_density(value.double() + 1, rate, rate.log()).to(self.rate.dtype)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.rate.log(),)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return x.exp()


class Geometric(Trials):
    """The number of failures before the first success, which has the probability `probs`."""

    support = constraints.nonnegative_integer

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(probs, logits, validate_args)
        if self._validate_args and probs is not None:
            self._require("probs", self.probs, constraints.positive)

    @property
    def mean(self) -> Tensor:
        return self.probs.reciprocal() - 1

    @property
    def mode(self) -> Tensor:
        return self.probs.new_zeros(self._batch_shape)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        probs = self.probs.detach()
        draws = open_uniform(self._extended_shape(sample_shape), probs)
        return (draws.log() / (-probs).log1p()).floor().to(probs.dtype)

    def _log_prob(self, count: Tensor) -> Tensor:
        success, failure = self._log_outcomes()
        return weighted(count, failure) + success

    def _cross_entropy(self, other: "Geometric") -> Tensor:
        """Minus the mean of the other's log-probability, over draws from this one, in float64."""
        given = self._param.double()
        return -other._log_prob((1 - given) / given if self._given == "probs" else (-given).exp())

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._log_prob(value.double()).to(self._param.dtype)

    def entropy(self) -> Tensor:
        return self._cross_entropy(self).to(self._param.dtype)


class _Repeated(Trials):
    # What `total_count` lost when it took the dtype of the other parameter.
    _rounding: Tensor | float = 0.0

    def __init__(
        self,
        total_count: Tensor | float = 1,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, given = the_one_given(type(self).__name__, probs=probs, logits=logits)
        given, count = as_parameters(given, total_count)
        self.total_count = count.to(given.dtype)
        if isinstance(total_count, Tensor):
            if total_count.dtype is not given.dtype:
                self._rounding = (total_count.double() - self.total_count.double()).detach()
        elif total_count > 1 / FLOAT_FORMATS[given.dtype].eps:
            self._rounding = float(total_count) - self.total_count.double()
        super().__init__(**{name: given}, validate_args=validate_args)

    def _log_beta(self, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        """The beta log-density at the probability of success, and the logarithm of that of failure."""
        given, (success, failure) = self._param, self._log_outcomes()
        if self._given == "probs":
            p = given.double()
            q, success, failure = 1 - p, finite_logs(success, given), finite_logs(failure, given)
        else:
            p, q = success.exp(), failure.exp()
        return log_beta_density(a, b, p, q, success, failure), failure


class Binomial(_Repeated):
    """The number of successes in `total_count` trials."""

    arg_constraints = {"total_count": constraints.nonnegative_integer, **Trials.arg_constraints}
    has_enumerate_support = True

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return ((self.total_count + 1) * self.probs).floor().minimum(self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return binomial_draws(self.total_count, self.probs, self._extended_shape(sample_shape)).to(self.probs.dtype)

    def _log_prob(self, value: Tensor) -> Tensor:
        n, k = self.total_count.double() + self._rounding, value.double()
        if isinstance(self._rounding, Tensor) and value.dtype is self.total_count.dtype:
            # A count of every trial was rounded as the total was.
            k = k + where(value == self.total_count, self._rounding, 0)
        return self._log_beta(k + 1, n - k + 1)[0] - n.log1p()

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._log_prob(value).to(self.total_count.dtype)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        n = self.total_count
        if n.min() != n.max():
            raise NotImplementedError("Binomial: the support can be listed only if all of total_count are equal")
        return enumerated(arange(int(n.max()) + 1, dtype=n.dtype, device=n.device), self._batch_shape, expand)

    def entropy(self) -> Tensor:
        logs = self._log_prob(self.enumerate_support(False))
        return -weighted(logs.exp(), logs).sum(0).to(self.total_count.dtype)


class NegativeBinomial(_Repeated):
    """The number of successes before `total_count` failures."""

    arg_constraints = {
        "total_count": constraints.nonnegative,
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer

    @property
    def _odds(self) -> Tensor:
        return self.probs / (1 - self.probs) if self._given == "probs" else self.logits.exp()

    @property
    def mean(self) -> Tensor:
        return self.total_count * self._odds

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self._odds).floor().clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 + self._odds)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, n = self._extended_shape(sample_shape), self.total_count.detach()
        given = self._param.detach()
        logits = given.log() - (-given).log1p() if self._given == "probs" else given
        rate = (log_gamma_draws(n.masked_fill(n == 0, 1), shape) + logits).exp()
        return poisson_draws(rate.masked_fill(n == 0, 0), shape).to(n.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        n, k = self.total_count.double() + self._rounding, value.double()
        density, failure = self._log_beta(k + 1, n)
        return where(n + k == 0, 0, density + failure - (n + k).log()).to(self.total_count.dtype)
