"""The Wishart distribution."""

import math
from collections.abc import Sequence

from .. import special
from .._core import FLOAT_FORMATS, Tensor, arange, broadcast_shapes, where
from ..linalg import cholesky_ex, slogdet, solve_triangular
from ..random import randn
from ..random.gamma_draws import log_gamma_draws
from . import constraints
from .exp_family import ExponentialFamily
from .multivariate_normal import Covariance, _half_log_det
from .utils import as_parameters, narrowed, the_one_given


def _half_dfs(df: Tensor, size: int) -> Tensor:
    return (df.unsqueeze(-1) - arange(size, dtype=df.dtype, device=df.device)) / 2


def bartlett_draws(df: Tensor, shape: Sequence[int]) -> Tensor:
    """Cholesky factors, in float64, of Wishart draws whose scale is the identity."""
    diagonal = ((log_gamma_draws(_half_dfs(df.double(), shape[-1]), shape[:-1]) + math.log(2)) / 2).exp()
    diagonal = diagonal.clamp(min=FLOAT_FORMATS[diagonal.dtype].smallest_normal)
    return randn(shape, dtype=diagonal.dtype, device=diagonal.device).tril(-1) + diagonal.diag_embed()


class Wishart(Covariance, ExponentialFamily):
    """The sum of `df` outer products of centred normal vectors, which have this covariance, precision or factor."""

    support = constraints.positive_definite
    has_rsample = True
    _mean_carrier_measure = 0

    def __init__(
        self,
        df: Tensor | float,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, given = the_one_given(
            "Wishart", covariance_matrix=covariance_matrix, precision_matrix=precision_matrix, scale_tril=scale_tril
        )
        (matrix,) = as_parameters(given)
        if matrix.ndim < 2 or matrix.size(-2) != matrix.size(-1):
            raise ValueError(f"Wishart: {name} must be a square matrix, got shape {tuple(matrix.shape)}")
        df, _ = as_parameters(df, matrix.new_zeros(()))
        batch = broadcast_shapes(df.shape, matrix.shape[:-2])
        self.df = df.to(matrix.device).expand(batch)
        setattr(self, name, matrix.expand((*batch, -1, -1)))
        super().__init__(batch, matrix.shape[-2:], validate_args)
        self._factorize(name, matrix)
        if not self._validate_args:
            self._require("df", self.df, self.arg_constraints["df"])

    @property
    def arg_constraints(self) -> dict[str, constraints.Constraint]:  # type: ignore[override]
        return {**Covariance.arg_constraints, "df": constraints.greater_than(self._event_shape[-1] - 1)}

    @property
    def mean(self) -> Tensor:
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Tensor:
        factor = self.df - self._event_shape[-1] - 1
        return factor.masked_fill(factor <= 0, math.nan)[..., None, None] * self.covariance_matrix

    @property
    def variance(self) -> Tensor:
        diagonal = self.covariance_matrix.diagonal(0, -2, -1)
        products = diagonal.unsqueeze(-1) * diagonal.unsqueeze(-2)
        return self.df[..., None, None] * (self.covariance_matrix.square() + products)

    def rsample(self, sample_shape: Sequence[int] = (), max_try_correction: int | None = None) -> Tensor:
        """A draw that rounds to a singular matrix is replaced, up to `max_try_correction` times if that is given."""
        lower = self._unbroadcasted_scale_tril
        root = lower.double() @ bartlett_draws(self.df, self._extended_shape(sample_shape))
        product = root @ root.mT
        draws = ((product + product.mT) / 2).to(lower.dtype)
        for _ in range(max_try_correction or 0):
            draws = where(self.support.check(draws)[..., None, None], draws, self.rsample(sample_shape))
        return draws

    def _log_partition(self) -> Tensor:
        size, df = self._event_shape[-1], self.df.double()
        half_log_det = _half_log_det(self._unbroadcasted_scale_tril.double())
        return df * (half_log_det + size * math.log(2) / 2) + special.multigammaln(df / 2, size)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        # Unlike `cholesky`, this does not wait for a GPU.
        root, lower = cholesky_ex(value.double(), check_errors=True).L, self._unbroadcasted_scale_tril
        power = (self.df.double() - self._event_shape[-1] - 1) * _half_log_det(root)
        trace = solve_triangular(lower.double(), root, upper=False).square().sum((-2, -1))
        return narrowed(power - trace / 2 - self._log_partition(), lower, value)

    def entropy(self) -> Tensor:
        size, df, lower = self._event_shape[-1], self.df.double(), self._unbroadcasted_scale_tril
        mean_log_det = _half_dfs(df, size).digamma().sum(-1) + size * math.log(2) + 2 * _half_log_det(lower.double())
        return (self._log_partition() - (df - size - 1) / 2 * mean_log_det + df * size / 2).to(lower.dtype)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return -self.precision_matrix / 2, (self.df - self._event_shape[-1] - 1) / 2

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        size = self._event_shape[-1]
        half_df = y + (size + 1) / 2
        return special.multigammaln(half_df, size) - half_df * slogdet(-x)[1]
