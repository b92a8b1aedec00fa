"""Log-densities made of gamma functions, in float64 and free of cancellation.

With a parameter n, their terms grow as n log n and their sum only as log n. So each density is written in terms of the
gamma density near its peak, where Stirling's series lets the large terms cancel on paper (Loader's method).
"""

from .._core import Tensor, of_all_examples, where
from .normal import HALF_LOG_TAU
from .utils import weighted

# Below this the plain formulas keep ten decimals, and above it two terms of the series are exact.
LARGE = 1e4


def _may_be_large(shape: Tensor) -> bool:
    """To look would make a GPU wait."""
    return not shape.is_cpu or bool(of_all_examples(shape > LARGE).any())


def deviance(k: Tensor, mean: Tensor, log_mean: Tensor) -> Tensor:
    """k log(k / mean) + mean - k."""
    excess, divisor = mean - k, where(k > 0, k, 1)
    near = excess.abs() < k / 2
    return excess - weighted(k, where(near, (where(near, excess, 0) / divisor).log1p(), log_mean - divisor.log()))


def log_gamma_density(shape: Tensor, x: Tensor, log_x: Tensor) -> Tensor:
    """(shape - 1) log x - x - lgamma(shape). The logarithm is given apart, since x may have underflowed."""
    plain = weighted(shape - 1, log_x) - x - shape.lgamma()
    if not _may_be_large(shape):
        return plain
    k = shape.clamp(min=LARGE) - 1
    series = k.log() / 2 + HALF_LOG_TAU + (1 - 1 / (30 * k * k)) / (12 * k)
    return where(shape > LARGE, -deviance(k, x, log_x) - series, plain)


def log_beta_density(a: Tensor, b: Tensor, x: Tensor, y: Tensor, log_x: Tensor, log_y: Tensor) -> Tensor:
    """At x, where y is 1 - x."""
    total = a + b
    if not _may_be_large(total):
        return _plain_beta(a, b, total, log_x, log_y)
    # Any scale gives the same sum. This one is near the peak of all three terms.
    scale = total.detach()
    log_scale = scale.log()
    parts = log_gamma_density(a, scale * x, log_scale + log_x) + log_gamma_density(b, scale * y, log_scale + log_y)
    large = parts - log_gamma_density(total, scale, log_scale) + log_scale
    return where(total > LARGE, large, _plain_beta(a, b, total, log_x, log_y))


def _plain_beta(a: Tensor, b: Tensor, total: Tensor, log_x: Tensor, log_y: Tensor) -> Tensor:
    return weighted(a - 1, log_x) + weighted(b - 1, log_y) + total.lgamma() - a.lgamma() - b.lgamma()


def log_dirichlet_density(alpha: Tensor, x: Tensor, log_x: Tensor) -> Tensor:
    """Less `sum(alpha) * (sum(x) - 1)`, with that factor constant. This undoes the rounding of x to first order."""
    total = alpha.sum(-1, True)
    scale = total.detach()
    log_scale = scale.log()
    parts = log_gamma_density(alpha, scale * x, log_scale + log_x).sum(-1, True)
    return (parts - log_gamma_density(total, scale, log_scale) + (alpha.size(-1) - 1) * log_scale).squeeze(-1)


def log_mean_gap(shape: Tensor) -> Tensor:
    """digamma(shape) - log(shape): the mean logarithm of a gamma draw, less the logarithm of its mean."""
    plain = shape.digamma() - shape.log()
    if not _may_be_large(shape):
        return plain
    inverse = shape.clamp(min=LARGE).reciprocal()
    return where(shape > LARGE, -inverse * (0.5 + inverse * (1 / 12 - inverse.square() / 120)), plain)
