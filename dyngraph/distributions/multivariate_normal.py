"""The multivariate normal distribution."""

from collections.abc import Sequence

from .._core import Tensor, broadcast_shapes, eye
from ..linalg import LinAlgError, cholesky, solve_triangular
from ..random import randn
from . import constraints
from .distribution import Distribution
from .normal import HALF_LOG_TAU
from .utils import broadcast_all, lazy_property, the_one_given


def _inverse(lower: Tensor) -> Tensor:
    return solve_triangular(lower, eye(lower.size(-1), dtype=lower.dtype, device=lower.device), upper=False)


def _factor(name: str, matrix: Tensor) -> Tensor:
    try:
        return cholesky(matrix)
    except LinAlgError as error:
        raise ValueError(f"MultivariateNormal: {name} must be positive definite") from error


class MultivariateNormal(Distribution):
    """A Gaussian over vectors, from its covariance, the inverse of that, or L with `L @ L.mT` as the covariance."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.symmetric,
        "precision_matrix": constraints.symmetric,
        "scale_tril": constraints.lower_cholesky,
    }
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        op = "MultivariateNormal"
        name, given = the_one_given(
            op, covariance_matrix=covariance_matrix, precision_matrix=precision_matrix, scale_tril=scale_tril
        )
        (loc,), (matrix,) = broadcast_all(loc), broadcast_all(given)
        if loc.ndim == 0 or matrix.shape[-2:] != (loc.size(-1),) * 2:
            raise ValueError(f"{op}: {name} of shape {tuple(matrix.shape)} does not fit loc of {tuple(loc.shape)}")
        batch = broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand((*batch, -1))
        setattr(self, name, matrix.expand((*batch, -1, -1)))
        super().__init__(batch, loc.shape[-1:], validate_args)
        # Not broadcast, so a matrix that the batch shares is worked on once.
        self._lower = matrix
        if covariance_matrix is not None:
            self._lower = _factor(name, matrix)
        elif precision_matrix is not None:
            # In reverse order, the factor is an upper one: precision = U @ U.mT, so L is the inverse of U.mT.
            self._lower = _inverse(_factor(name, matrix.flip(-2, -1)).flip(-2, -1).mT)

    def _for_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand((*self._batch_shape, -1, -1))

    @lazy_property
    def scale_tril(self) -> Tensor:
        return self._for_batch(self._lower)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        return self._for_batch(self._lower @ self._lower.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        inverse = _inverse(self._lower)
        return self._for_batch(inverse.mT @ inverse)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._lower.square().sum(-1).expand(self.loc.shape)

    def _half_log_det(self) -> Tensor:
        return self._lower.diagonal(0, -2, -1).log().sum(-1)

    def _squared_distance(self, value: Tensor) -> Tensor:
        """From the mean, in standard deviations."""
        offset = value - self.loc
        if self._lower.ndim > 2:
            return solve_triangular(self._lower, offset.unsqueeze(-1), upper=False).square().sum((-2, -1))
        columns = offset.reshape(-1, offset.size(-1)).T
        return solve_triangular(self._lower, columns, upper=False).square().sum(0).view(offset.shape[:-1])

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = randn(self._extended_shape(sample_shape), dtype=self.loc.dtype, device=self.loc.device)
        return self.loc + (noise.unsqueeze(-2) @ self._lower.mT).squeeze(-2)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._squared_distance(value) * -0.5 - self._half_log_det() - self._event_shape[0] * HALF_LOG_TAU

    def entropy(self) -> Tensor:
        return (self._half_log_det() + self._event_shape[0] * (HALF_LOG_TAU + 0.5)).expand(self._batch_shape)
