"""The continuous Bernoulli distribution."""

from collections.abc import Sequence

from .._core import Tensor, where
from . import constraints
from .bernoulli import Trials
from .exp_family import ExponentialFamily
from .series import expm1_ratio, log1p_ratio, patched
from .utils import narrowed, open_uniform

_MEAN = 1 / 2, 1 / 12, 0, -1 / 720, 0, 1 / 30240
_VARIANCE = 1 / 12, 0, -1 / 240, 0, 1 / 6048, 0, -1 / 172800


def _split(logits: Tensor) -> tuple[Tensor, Tensor]:
    """max(logits, 0) and -abs(logits), whose gradients at zero are those of the same side."""
    rising = logits > 0
    return where(rising, logits, 0.0), where(rising, -logits, logits)


class ContinuousBernoulli(Trials, ExponentialFamily):
    """A density in proportion to `exp(logits * x)`, between 0 and 1.

    `lims` tells PyTorch where to approximate. Here the results are accurate everywhere, so it changes nothing.
    """

    support = constraints.unit_interval
    has_rsample = True
    _mean_carrier_measure = 0

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        self._lims = lims
        super().__init__(probs, logits, validate_args)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.logits,)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        rise, fall = _split(x)
        return rise + expm1_ratio(fall).log()

    def _wide_mean(self) -> Tensor:
        return patched(lambda x: 0.5 + 0.5 / (x / 2).tanh() - 1 / x, _MEAN, self.logits.double())

    @property
    def mean(self) -> Tensor:
        return self._wide_mean().to(self.logits.dtype)

    @property
    def variance(self) -> Tensor:
        _, fall = _split(self.logits.double())
        return patched(lambda x: x.pow(-2) - x.exp() / x.expm1().square(), _VARIANCE, fall).to(self.logits.dtype)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(open_uniform(self._extended_shape(sample_shape), self.logits)).to(self.logits.dtype)

    def _log_density(self, x: Tensor) -> Tensor:
        logits = self.logits.double()
        return logits * x - self._log_normalizer(logits)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return narrowed(self._log_density(value.double()), self.logits, value)

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        x, (rise, fall) = value.double().clamp(0, 1), _split(self.logits.double())
        return narrowed(x * expm1_ratio(fall * x) / expm1_ratio(fall) * (rise * (x - 1)).exp(), self.logits, value)

    def icdf(self, value: Tensor) -> Tensor:
        # A rising density is the mirror image of a falling one.
        rising, (_, fall) = self.logits > 0, _split(self.logits.double())
        p = where(rising, 1 - value.double(), value.double())
        x = (p * expm1_ratio(fall) * log1p_ratio(p * fall.expm1())).clamp(0, 1)
        return narrowed(where(rising, 1 - x, x), self.logits, value)

    def entropy(self) -> Tensor:
        return -self._log_density(self._wide_mean()).to(self.logits.dtype)
