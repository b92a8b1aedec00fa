"""The Dirichlet distribution."""

from collections.abc import Sequence

from .._core import FLOAT_FORMATS, Tensor, where
from ..nn.functional import one_hot
from ..random.gamma_draws import log_gamma_draws
from . import constraints
from .exp_family import ExponentialFamily
from .stirling import log_dirichlet_density, log_mean_gap
from .utils import as_parameters, narrowed


class Dirichlet(ExponentialFamily):
    """Shares that add up to 1, with a density in proportion to the product of `x ** (concentration - 1)`."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    has_rsample = True

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        (self.concentration,) = as_parameters(concentration)
        if not (shape := self.concentration.shape):
            raise ValueError("Dirichlet: concentration needs a last dimension of categories, got shape ()")
        super().__init__(shape[:-1], shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, True)

    @property
    def mode(self) -> Tensor:
        """Where every corner is infinite, the one that has most of the mass."""
        alpha = self.concentration
        rise, corners = (alpha - 1).clamp(min=0), (alpha < 1).all(-1, True)
        return where(corners, one_hot(alpha.argmax(-1), alpha.size(-1)).to(alpha.dtype), rise / rise.sum(-1, True))

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, True) + 1)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Gamma draws as shares of their sum, kept off 0 and 1."""
        dtype = self.concentration.dtype
        limits = FLOAT_FORMATS[dtype]
        draws = log_gamma_draws(self.concentration, self._extended_shape(sample_shape)).softmax(-1)
        return draws.to(dtype).clamp(limits.smallest_normal, 1 - limits.eps / 2)

    def _cross_entropy(self, other: "Dirichlet") -> Tensor:
        """Minus the mean of the other's log-density, over draws from this one, in float64."""
        alpha, beta = self.concentration.double(), other.concentration.double()
        total = alpha.sum(-1, True)
        mean, gaps = alpha / total, log_mean_gap(alpha) - log_mean_gap(total)
        return -log_dirichlet_density(beta, mean, mean.log()) - ((beta - 1) * gaps).sum(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        alpha, x = self.concentration.double(), value.double()
        # Rounded shares do not quite add up to 1.
        excess = alpha.detach().sum(-1) * (x.sum(-1) - 1)
        return narrowed(log_dirichlet_density(alpha, x, x.log()) + excess, self.concentration, value)

    def entropy(self) -> Tensor:
        return self._cross_entropy(self).to(self.concentration.dtype)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.concentration,)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return x.lgamma().sum(-1) - x.sum(-1).lgamma()
