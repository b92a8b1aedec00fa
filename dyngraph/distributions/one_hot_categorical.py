"""Categorical draws as vectors: one-hot, counted, or relaxed so that they have a gradient."""

import copy
import math
from collections.abc import Sequence
from typing import Self

from .._core import FLOAT_FORMATS, Size, Tensor
from ..nn.functional.sparse import one_hot
from . import constraints
from .categorical import Categorical
from .distribution import Distribution
from .stirling import log_gamma_density
from .utils import broadcast_all, finite_logs, open_uniform


class _OfCategories(Distribution):
    """Events with an element for each category."""

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        self._categorical = Categorical(probs, logits, validate_args)
        super().__init__(self._categorical.batch_shape, (self._categorical._num_events,), validate_args)

    @property
    def probs(self) -> Tensor:
        return self._categorical.probs

    @property
    def logits(self) -> Tensor:
        return self._categorical.logits

    def expand(self, batch_shape: Sequence[int]) -> Self:
        result = copy.copy(self)
        result._batch_shape, result._categorical = Size(batch_shape), self._categorical.expand(batch_shape)
        return result

    def __repr__(self) -> str:
        return type(self).__name__ + repr(self._categorical).removeprefix("Categorical")


class OneHotCategorical(_OfCategories):
    """`Categorical`, with each draw as a vector that is 1 at its index."""

    support = constraints.one_hot
    has_enumerate_support = True

    def _vectors(self, indices: Tensor) -> Tensor:
        return one_hot(indices, self._event_shape[0]).to(self.probs.dtype)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._vectors(self._categorical.mode)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._vectors(self._categorical.sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._categorical.log_prob(value.argmax(-1))

    def entropy(self) -> Tensor:
        return self._categorical.entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._vectors(self._categorical.enumerate_support(expand))


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """`OneHotCategorical` whose `rsample` has the gradient of `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())


class Multinomial(_OfCategories):
    """How often each category comes in `total_count` draws. `log_prob` goes by each value's own total."""

    _wide: Categorical | None = None

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError(f"Multinomial: total_count must be one integer, got {total_count!r}")
        self.total_count = total_count
        super().__init__(probs, logits, validate_args)
        # Large counts would multiply the rounding of shares that were normalised in float32.
        probs, logits = (None if each is None else each.double() for each in (probs, logits))
        self._wide = Categorical(probs, logits, validate_args=False)

    @property
    def support(self) -> constraints.Constraint:
        description = f"counts of at most {self.total_count} in all"
        return constraints.Constraint(description, lambda x: (x >= 0).all(-1) & (x.sum(-1) <= self.total_count), 1)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = self._categorical.sample((self.total_count, *sample_shape)).movedim(0, -1)
        counts = draws.new_zeros(self._extended_shape(sample_shape))
        return counts.scatter_add(-1, draws, draws.new_ones(draws.shape)).to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        shares = self._wide or self._categorical
        if shares._given == "probs":
            given, probs = self.probs, shares.probs.double()
            logs = finite_logs(probs.log(), given)
        else:
            given, logs = self.logits, shares.logits.double()
            probs = logs.exp()
        # These are Poisson counts, given their total. Any rate will do, and this one is near the peak of each.
        counts = value.double()
        total = counts.sum(-1, True)
        rate = total.detach().clamp(min=1)
        log_rate = rate.log()
        parts = log_gamma_density(counts + 1, rate * probs.expand(given.shape), log_rate + logs).sum(-1)
        return (parts - log_gamma_density(total + 1, rate, log_rate).squeeze(-1)).to(given.dtype)


class RelaxedOneHotCategorical(_OfCategories):
    """The softmax of the logits plus Gumbel noise, over a `temperature`. Cold draws are nearly one-hot."""

    support = constraints.simplex
    has_rsample = True

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(probs, logits, validate_args)
        self.temperature = broadcast_all(temperature)[0].to(self.logits.device)
        if self._validate_args:
            self._require("temperature", self.temperature, constraints.positive)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise, dtype = -(-open_uniform(self._extended_shape(sample_shape), self.logits).log()).log(), self.logits.dtype
        return (
            ((self.logits + noise) / self.temperature)
            .softmax(-1)
            .to(dtype)
            .clamp(min=FLOAT_FORMATS[dtype].smallest_normal)
        )

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        n, logs = self._event_shape[0], value.log()
        shares = (self.logits - self.temperature * logs).log_softmax(-1)
        return (shares - logs).sum(-1) + (n - 1) * self.temperature.log() + math.lgamma(n)
