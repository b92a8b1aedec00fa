"""Categorical draws as vectors: one-hot, counted, or relaxed so that they have a gradient."""

import math
from collections.abc import Sequence
from typing import Any, Self

from .._core import FLOAT_FORMATS, Size, Tensor, arange
from ..nn.functional import one_hot
from . import constraints
from .categorical import Categorical
from .counts import Binomial
from .distribution import Distribution
from .stirling import log_gamma_density
from .transformed_distribution import TransformedDistribution
from .transforms import ExpTransform
from .utils import as_parameters, finite_logs, open_uniform


class _OfCategories(Distribution):
    """Events with an element for each category."""

    arg_constraints = Categorical.arg_constraints

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        self._categorical = Categorical(probs, logits, validate_args=False)
        super().__init__(self._categorical.batch_shape, (self._categorical._num_events,), validate_args)

    @property
    def probs(self) -> Tensor:
        return self._categorical.probs

    @property
    def logits(self) -> Tensor:
        return self._categorical.logits

    @property
    def _param(self) -> Tensor:
        return self._categorical._param

    @property
    def param_shape(self) -> Size:
        return self._categorical.param_shape

    def _arguments(self) -> dict[str, Any]:
        return self._categorical._arguments()

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        result = super().expand(batch_shape, _instance)
        result._categorical = self._categorical.expand(batch_shape)
        return result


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

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> constraints.Constraint:
        return constraints.multinomial(self.total_count)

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

    def entropy(self) -> Tensor:
        """From each category's count alone, which is binomial."""
        n, shares = self.total_count, self._wide or self._categorical
        counts = Binomial(n, shares.probs.double(), validate_args=False)
        k = arange(n + 1, dtype="float64", device=self.probs.device).view(-1, *[1] * shares.probs.ndim)
        mean_log_factorials = (counts.log_prob(k).exp() * (k + 1).lgamma()).sum((0, -1))
        total = n * shares.entropy().double() - math.lgamma(n + 1) + mean_log_factorials
        return total.to(self.probs.dtype).expand(self._batch_shape)


class ExpRelaxedCategorical(_OfCategories):
    """The logarithm of a draw from `RelaxedOneHotCategorical`, which does not underflow when that is cold."""

    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(probs, logits, validate_args)
        self.temperature = as_parameters(temperature)[0].to(self.logits.device)
        if self._validate_args:
            self._require("temperature", self.temperature, constraints.positive)

    def _scores(self, sample_shape: Sequence[int]) -> Tensor:
        noise = -(-open_uniform(self._extended_shape(sample_shape), self.logits).log()).log()
        return (self.logits + noise) / self.temperature

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._scores(sample_shape).log_softmax(-1).to(self.logits.dtype)

    def _log_density(self, logs: Tensor, stretch: Tensor | float) -> Tensor:
        n, shares = self._event_shape[0], (self.logits - self.temperature * logs).log_softmax(-1)
        return (shares - stretch).sum(-1) + (n - 1) * self.temperature.log() + math.lgamma(n)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._log_density(value, 0.0)


class RelaxedOneHotCategorical(TransformedDistribution):
    """The softmax of the logits plus Gumbel noise, over a `temperature`. Cold draws are nearly one-hot."""

    arg_constraints = Categorical.arg_constraints
    support = constraints.simplex
    has_rsample = True
    base_dist: ExpRelaxedCategorical

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = ExpRelaxedCategorical(temperature, probs, logits, validate_args)
        super().__init__(base, ExpTransform(), validate_args)

    temperature = property(lambda self: self.base_dist.temperature)
    probs = property(lambda self: self.base_dist.probs)
    logits = property(lambda self: self.base_dist.logits)

    def _arguments(self) -> dict[str, Any]:
        return self.base_dist._arguments()

    sample = Distribution.sample

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        dtype = self.logits.dtype
        return (
            self.base_dist._scores(sample_shape).softmax(-1).to(dtype).clamp(min=FLOAT_FORMATS[dtype].smallest_normal)
        )

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        logs = value.log()
        return self.base_dist._log_density(logs, logs)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "base_dist" not in state:  # Stored by 8471a21, with what its base now has.
            base = ExpRelaxedCategorical.__new__(ExpRelaxedCategorical)
            vars(base).update(state)
            state = {**state, "base_dist": base, "transforms": [ExpTransform()]}
        vars(self).update(state)
