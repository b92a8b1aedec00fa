"""Independent parts as one distribution."""

import copy
from collections.abc import Sequence
from typing import Self

from .._core import Size, Tensor
from . import constraints
from .distribution import Distribution
from .utils import sum_last


class Independent(Distribution):
    """A distribution with its last batch dimensions counted as one event, so that `log_prob` sums over them."""

    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        batch, dims = base_distribution.batch_shape, reinterpreted_batch_ndims
        if not 0 <= dims <= len(batch):
            raise ValueError(f"Independent: cannot take {dims} dimensions from batch shape {tuple(batch)}")
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, dims
        self.has_rsample = base_distribution.has_rsample
        kept = len(batch) - dims
        super().__init__(batch[:kept], (*batch[kept:], *base_distribution.event_shape), validate_args)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.independent(self.base_dist.support, self.reinterpreted_batch_ndims)

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return sum_last(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return sum_last(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def expand(self, batch_shape: Sequence[int]) -> Self:
        result = copy.copy(self)
        result._batch_shape = Size(batch_shape)
        result.base_dist = self.base_dist.expand((*batch_shape, *self._event_shape[: self.reinterpreted_batch_ndims]))
        return result

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"
