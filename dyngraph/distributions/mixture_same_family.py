"""Mixtures of distributions of one class."""

from collections.abc import Sequence
from typing import Self

from .._core import Tensor, broadcast_shapes
from . import constraints
from .categorical import Categorical
from .distribution import Distribution


class MixtureSameFamily(Distribution):
    """A draw from the component that a `Categorical` picks. The components are the last batch dimension."""

    def __init__(
        self, mixture_distribution: Categorical, component_distribution: Distribution, validate_args: bool | None = None
    ) -> None:
        choice, parts = mixture_distribution, component_distribution
        if not isinstance(choice, Categorical) or not isinstance(parts, Distribution):
            raise ValueError(f"MixtureSameFamily: expected a Categorical and a distribution, got {choice} and {parts}")
        try:
            batch = broadcast_shapes(choice.batch_shape, parts.batch_shape[:-1])
        except RuntimeError:
            batch = None
        if batch is None or parts.batch_shape[-1:] != (choice._num_events,):
            raise ValueError(
                f"MixtureSameFamily: weights of shape {tuple(choice.probs.shape)} do not fit components of batch "
                f"shape {tuple(parts.batch_shape)}"
            )
        self.mixture_distribution, self.component_distribution = choice, parts
        self._dim = -1 - len(parts.event_shape)
        super().__init__(batch, parts.event_shape, validate_args)

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        return constraints.MixtureSameFamilyConstraint(self.component_distribution.support)

    def _averaged(self, values: Tensor) -> Tensor:
        weights = self.mixture_distribution.probs
        return (weights.reshape(*weights.shape, *[1] * len(self._event_shape)) * values).sum(self._dim)

    @property
    def mean(self) -> Tensor:
        return self._averaged(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        parts = self.component_distribution
        return self._averaged(parts.variance + (parts.mean - self.mean.unsqueeze(self._dim)).square())

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        whole = self.expand(self._batch_shape)
        chosen = whole.mixture_distribution.sample(sample_shape)
        index = chosen.view(*chosen.shape, *[1] * -self._dim).expand(*chosen.shape, 1, *self._event_shape)
        return whole.component_distribution.sample(sample_shape).gather(self._dim, index).squeeze(self._dim)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        logs = self.component_distribution.log_prob(value.unsqueeze(self._dim))
        return (logs + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        return (self.component_distribution.cdf(value.unsqueeze(self._dim)) * self.mixture_distribution.probs).sum(-1)

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        result = super().expand(batch_shape, _instance)
        parts = self.component_distribution
        result.mixture_distribution = self.mixture_distribution.expand(batch_shape)
        if parts.batch_shape[:-1] != result._batch_shape:
            result.component_distribution = parts.expand((*batch_shape, parts.batch_shape[-1]))
        return result

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.mixture_distribution}, {self.component_distribution})"
