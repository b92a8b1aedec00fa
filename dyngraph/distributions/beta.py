"""The beta distribution."""

from collections.abc import Sequence

from .._core import FLOAT_FORMATS, Tensor, where
from ..random.gamma_draws import log_gamma_draws
from . import constraints
from .exp_family import ExponentialFamily
from .stirling import log_beta_density, log_mean_gap
from .utils import as_parameters, narrowed


class Beta(ExponentialFamily):
    """A density in proportion to `x ** (concentration1 - 1) * (1 - x) ** (concentration0 - 1)`, between 0 and 1."""

    arg_constraints = {"concentration1": constraints.positive, "concentration0": constraints.positive}
    support = constraints.unit_interval
    has_rsample = True

    def __init__(
        self, concentration1: Tensor | float, concentration0: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.concentration1, self.concentration0 = as_parameters(concentration1, concentration0)
        super().__init__(self.concentration1.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration1 / (self.concentration1 + self.concentration0)

    @property
    def mode(self) -> Tensor:
        """NaN for the flat density. Of two infinite ends, the one that has more of the mass."""
        a, b = self.concentration1, self.concentration0
        rise, fall = (a - 1).clamp(min=0), (b - 1).clamp(min=0)
        ends = (a <= 1) & (b <= 1) & (a + b < 2)
        return where(ends, (a > b).to(a.dtype), rise / where(ends, 1.0, rise + fall))

    @property
    def variance(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return self.mean * (b / (a + b)) / (a + b + 1)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """The first of two gamma draws as a share of both, kept off 0 and 1."""
        shape, dtype = self._extended_shape(sample_shape), self.concentration1.dtype
        draws = (log_gamma_draws(self.concentration1, shape) - log_gamma_draws(self.concentration0, shape)).sigmoid()
        limits = FLOAT_FORMATS[dtype]
        return draws.to(dtype).clamp(limits.smallest_normal, 1 - limits.eps / 2)

    def _cross_entropy(self, other: "Beta") -> Tensor:
        """Minus the mean of the other's log-density, over draws from this one, in float64."""
        a, b = self.concentration1.double(), self.concentration0.double()
        c, d = other.concentration1.double(), other.concentration0.double()
        x, y, both = a / (a + b), b / (a + b), log_mean_gap(a + b)
        gaps = (c - 1) * (log_mean_gap(a) - both) + (d - 1) * (log_mean_gap(b) - both)
        return -log_beta_density(c, d, x, y, x.log(), y.log()) - gaps

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        a, b, x = self.concentration1.double(), self.concentration0.double(), value.double()
        return narrowed(log_beta_density(a, b, x, 1 - x, x.log(), (-x).log1p()), self.mean, value)

    def entropy(self) -> Tensor:
        return narrowed(self._cross_entropy(self), self.concentration1, self.concentration0)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.concentration1, self.concentration0

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        return x.lgamma() + y.lgamma() - (x + y).lgamma()
