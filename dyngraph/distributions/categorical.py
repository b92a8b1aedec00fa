"""The categorical distribution."""

import math
from collections.abc import Sequence

from .._core import Size, Tensor, arange, broadcast_shapes
from . import constraints
from .distribution import Distribution
from .utils import as_parameters, clamp_probs, enumerated, lazy_property, the_one_given, weighted


class Categorical(Distribution):
    """An index into the last dimension, in proportion to `probs` or to `exp(logits)`. Both are kept normalised."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    has_enumerate_support = True

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        name, given = the_one_given("Categorical", probs=probs, logits=logits)
        (given,) = as_parameters(given)
        if given.ndim == 0 or given.size(-1) == 0:
            raise ValueError(
                f"Categorical: {name} needs a last dimension of categories, got shape {tuple(given.shape)}"
            )
        self._given = name
        setattr(self, name, given.log_softmax(-1) if probs is None else given / given.sum(-1, keepdim=True))
        self._num_events: int = given.size(-1)
        super().__init__(given.shape[:-1], (), validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        return self.logits.exp()

    @lazy_property
    def logits(self) -> Tensor:
        return clamp_probs(self.probs).log()

    @property
    def _param(self) -> Tensor:
        return self.probs if self._given == "probs" else self.logits

    @property
    def param_shape(self) -> Size:
        return Size((*self._batch_shape, self._num_events))

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        """NaN, like the variance, since categories are not quantities."""
        return self.probs.new_full(self._batch_shape, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.mean

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, rows = self._extended_shape(sample_shape), self.probs.detach().reshape(-1, self._num_events)
        if 0 in shape:
            return rows.new_empty(shape, dtype="int64")
        return rows.multinomial(math.prod(sample_shape), True).T.contiguous().view(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        logits, index = self.logits, value.long()
        if index.shape != self._batch_shape:
            shape = broadcast_shapes(index.shape, self._batch_shape)
            logits, index = logits.expand((*shape, self._num_events)), index.expand(shape)
        return logits.gather(-1, index.unsqueeze(-1)).squeeze(-1)

    def entropy(self) -> Tensor:
        return -weighted(self.probs, self.logits).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return enumerated(arange(self._num_events, device=self.probs.device), self._batch_shape, expand)
