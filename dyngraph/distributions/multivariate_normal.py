"""The multivariate normal distribution, and the three ways to give a covariance."""

from collections.abc import Sequence
from typing import Any

from .._core import Tensor, broadcast_shapes, eye
from ..linalg import LinAlgError, cholesky, solve_triangular
from ..random import randn
from . import constraints
from .distribution import Distribution
from .normal import HALF_LOG_TAU
from .utils import as_parameters, lazy_property, the_one_given


def _inverse(lower: Tensor) -> Tensor:
    return solve_triangular(lower, eye(lower.size(-1), dtype=lower.dtype, device=lower.device), upper=False)


def _half_log_det(lower: Tensor) -> Tensor:
    return lower.diagonal(0, -2, -1).log().sum(-1)


def _precision_to_scale_tril(precision: Tensor) -> Tensor:
    # In reverse order, the factor is an upper one: precision = U @ U.mT, so L is the inverse of U.mT.
    return _inverse(cholesky(precision.flip(-2, -1)).flip(-2, -1).mT)


def _batch_mv(matrix: Tensor, vector: Tensor) -> Tensor:
    return (vector.unsqueeze(-2) @ matrix.mT).squeeze(-2)


def _batch_mahalanobis(lower: Tensor, offset: Tensor) -> Tensor:
    """The squared length of each offset, in the standard deviations of the covariance `lower @ lower.mT`."""
    if lower.ndim > 2:
        return solve_triangular(lower, offset.unsqueeze(-1), upper=False).square().sum((-2, -1))
    columns = offset.reshape(-1, offset.size(-1)).T
    return solve_triangular(lower, columns, upper=False).square().sum(0).view(offset.shape[:-1])


class Covariance(Distribution):
    """Built on a covariance, its inverse, or L with `L @ L.mT` as the covariance. One of the three is given."""

    arg_constraints = {
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }

    def _factorize(self, name: str, matrix: Tensor) -> None:
        try:
            if name != "scale_tril":
                matrix = cholesky(matrix) if name == "covariance_matrix" else _precision_to_scale_tril(matrix)
        except LinAlgError as error:
            raise ValueError(f"{type(self).__name__}: {name} must be positive definite") from error
        # Not broadcast, so a matrix that the batch shares is worked on once.
        self._unbroadcasted_scale_tril = matrix

    def _require(self, name: str, value: Tensor, constraint: constraints.Constraint) -> None:
        factorized = name in Covariance.arg_constraints and constraint is constraints.positive_definite
        super()._require(name, value, constraints.symmetric if factorized else constraint)

    def _for_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand((*self._batch_shape, -1, -1))

    @lazy_property
    def scale_tril(self) -> Tensor:
        return self._for_batch(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        return self._for_batch(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        inverse = _inverse(self._unbroadcasted_scale_tril)
        return self._for_batch(inverse.mT @ inverse)


class MultivariateNormal(Covariance):
    """A Gaussian over vectors, from its covariance, the inverse of that, or L with `L @ L.mT` as the covariance."""

    arg_constraints = {"loc": constraints.real_vector, **Covariance.arg_constraints}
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
        (loc,), (matrix,) = as_parameters(loc), as_parameters(given)
        if loc.ndim == 0 or matrix.shape[-2:] != (loc.size(-1),) * 2:
            raise ValueError(f"{op}: {name} of shape {tuple(matrix.shape)} does not fit loc of {tuple(loc.shape)}")
        batch = broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand((*batch, -1))
        setattr(self, name, matrix.expand((*batch, -1, -1)))
        super().__init__(batch, loc.shape[-1:], validate_args)
        self._factorize(name, matrix)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._unbroadcasted_scale_tril.square().sum(-1).expand(self.loc.shape)

    def _half_log_det(self) -> Tensor:
        return _half_log_det(self._unbroadcasted_scale_tril)

    def _squared_distance(self, value: Tensor) -> Tensor:
        """From the mean, in standard deviations."""
        return _batch_mahalanobis(self._unbroadcasted_scale_tril, value - self.loc)

    def _precision_trace(self, root: Tensor) -> Tensor:
        """The trace of `precision_matrix @ root @ root.mT`."""
        return solve_triangular(self._unbroadcasted_scale_tril, root, upper=False).square().sum((-2, -1))

    def _precision_diagonal(self) -> Tensor:
        return _inverse(self._unbroadcasted_scale_tril).square().sum(-2)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = randn(self._extended_shape(sample_shape), dtype=self.loc.dtype, device=self.loc.device)
        return self.loc + _batch_mv(self._unbroadcasted_scale_tril, noise)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._squared_distance(value) * -0.5 - self._half_log_det() - self._event_shape[0] * HALF_LOG_TAU

    def entropy(self) -> Tensor:
        return (self._half_log_det() + self._event_shape[0] * (HALF_LOG_TAU + 0.5)).expand(self._batch_shape)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_lower" in state:  # Stored by 8471a21.
            self._unbroadcasted_scale_tril = vars(self).pop("_lower")
