"""Lewandowski, Kurowicka and Joe's distribution of correlation matrices."""

import math
from collections.abc import Sequence

from .._core import FLOAT_FORMATS, Tensor, arange
from . import constraints
from .distribution import Distribution
from .utils import as_parameters, narrowed
from .wishart import bartlett_draws


class LKJCholesky(Distribution):
    """Cholesky factors of correlation matrices whose density is in proportion to `det ** (concentration - 1)`."""

    arg_constraints = {"concentration": constraints.positive}
    support = constraints.corr_cholesky

    def __init__(self, dim: int, concentration: Tensor | float = 1.0, validate_args: bool | None = None) -> None:
        if dim < 2:
            raise ValueError(f"LKJCholesky: dim must be at least 2, got {dim}")
        self.dim = dim
        (self.concentration,) = as_parameters(concentration)
        super().__init__(self.concentration.shape, (dim, dim), validate_args)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """These are the correlations of a Wishart draw."""
        dtype, df = self.concentration.dtype, 2 * self.concentration.detach().double() + (self.dim - 1)
        lower = bartlett_draws(df, self._extended_shape(sample_shape))
        lower = (lower / lower.square().sum(-1, True).sqrt()).to(dtype)
        lower.diagonal(0, -2, -1).clamp_(min=FLOAT_FORMATS[dtype].smallest_normal)
        return lower

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        # Row i has i free elements, in the unit ball, with a density in proportion to (1 - |x|**2) ** (b - 1).
        half = arange(1, self.dim, dtype="float64", device=self.concentration.device) / 2
        total = self.concentration.double().unsqueeze(-1) + (self.dim - 1) / 2
        b, logs = total - half, value.diagonal(0, -2, -1)[..., 1:].double().log()
        rows = 2 * (b - 1) * logs + total.lgamma() - b.lgamma() - half * math.log(math.pi)
        return narrowed(rows.sum(-1), self.concentration, value)
