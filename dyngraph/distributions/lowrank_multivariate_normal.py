"""A multivariate normal distribution whose work grows with the size of its vectors, not with the square of that."""

from collections.abc import Sequence

from .._core import Tensor, broadcast_shapes, eye
from ..linalg import cholesky, solve_triangular
from ..random import randn
from . import constraints
from .distribution import Distribution
from .multivariate_normal import _batch_mahalanobis, _batch_mv, _half_log_det
from .normal import HALF_LOG_TAU
from .utils import as_parameters, lazy_property


def _plus_identity(matrix: Tensor) -> Tensor:
    return matrix + eye(matrix.size(-1), dtype=matrix.dtype, device=matrix.device)


class LowRankMultivariateNormal(Distribution):
    """A Gaussian with the covariance `cov_factor @ cov_factor.mT + diag(cov_diag)`."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }
    support = constraints.real_vector
    has_rsample = True

    def __init__(self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None) -> None:
        (loc,), (factor,), (diagonal,) = map(as_parameters, (loc, cov_factor, cov_diag))
        try:
            batch = broadcast_shapes(loc.shape[:-1], factor.shape[:-2], diagonal.shape[:-1])
        except RuntimeError:
            batch = None
        if batch is None or loc.ndim == 0 or not loc.shape[-1:] == factor.shape[-2:-1] == diagonal.shape[-1:]:
            raise ValueError(
                f"LowRankMultivariateNormal: cov_factor of shape {tuple(factor.shape)} and cov_diag of "
                f"{tuple(diagonal.shape)} do not fit loc of {tuple(loc.shape)}"
            )
        self.loc, self.cov_diag = loc.expand((*batch, -1)), diagonal.expand((*batch, -1))
        self.cov_factor = factor.expand((*batch, -1, -1))
        super().__init__(batch, loc.shape[-1:], validate_args)
        self._unbroadcasted_cov_factor, self._unbroadcasted_cov_diag = factor, diagonal
        # By Woodbury's identity, only this small matrix is ever factorized.
        self._capacitance_tril = cholesky(_plus_identity(self._weighted_factor() @ factor))

    def _weighted_factor(self) -> Tensor:
        return self._unbroadcasted_cov_factor.mT / self._unbroadcasted_cov_diag.unsqueeze(-2)

    def _correction(self) -> Tensor:
        """C such that the precision is `diag(1 / cov_diag) - C.mT @ C`."""
        return solve_triangular(self._capacitance_tril, self._weighted_factor(), upper=False)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return (self._unbroadcasted_cov_factor.square().sum(-1) + self._unbroadcasted_cov_diag).expand(self.loc.shape)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        factor = self._unbroadcasted_cov_factor
        return (factor @ factor.mT + self._unbroadcasted_cov_diag.diag_embed()).expand((*self._batch_shape, -1, -1))

    @lazy_property
    def precision_matrix(self) -> Tensor:
        correction, diagonal = self._correction(), self._unbroadcasted_cov_diag.reciprocal().diag_embed()
        return (diagonal - correction.mT @ correction).expand((*self._batch_shape, -1, -1))

    @lazy_property
    def scale_tril(self) -> Tensor:
        # Scaled so, the matrix has no eigenvalue below 1.
        scale = self._unbroadcasted_cov_diag.sqrt().unsqueeze(-1)
        factor = self._unbroadcasted_cov_factor / scale
        return (scale * cholesky(_plus_identity(factor @ factor.mT))).expand((*self._batch_shape, -1, -1))

    def _half_log_det(self) -> Tensor:
        return _half_log_det(self._capacitance_tril) + self._unbroadcasted_cov_diag.log().sum(-1) / 2

    def _squared_distance(self, value: Tensor) -> Tensor:
        offset = value - self.loc
        explained = _batch_mahalanobis(self._capacitance_tril, _batch_mv(self._weighted_factor(), offset))
        return (offset.square() / self._unbroadcasted_cov_diag).sum(-1) - explained

    def _precision_trace(self, root: Tensor) -> Tensor:
        plain = (root.square().sum(-1) / self._unbroadcasted_cov_diag).sum(-1)
        return plain - (self._correction() @ root).square().sum((-2, -1))

    def _precision_diagonal(self) -> Tensor:
        return self._unbroadcasted_cov_diag.reciprocal() - self._correction().square().sum(-2)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, factor = self._extended_shape(sample_shape), self._unbroadcasted_cov_factor
        shared = randn((*shape[:-1], factor.size(-1)), dtype=self.loc.dtype, device=self.loc.device)
        own = randn(shape, dtype=self.loc.dtype, device=self.loc.device)
        return self.loc + _batch_mv(factor, shared) + self._unbroadcasted_cov_diag.sqrt() * own

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._squared_distance(value) * -0.5 - self._half_log_det() - self._event_shape[0] * HALF_LOG_TAU

    def entropy(self) -> Tensor:
        return (self._half_log_det() + self._event_shape[0] * (HALF_LOG_TAU + 0.5)).expand(self._batch_shape)
