"""The Bernoulli distribution."""

import math
from collections.abc import Sequence

from .._core import Size, Tensor, arange
from ..nn.functional import logsigmoid
from . import constraints
from .distribution import Distribution
from .exp_family import ExponentialFamily
from .utils import as_parameters, enumerated, lazy_property, probs_to_logits, the_one_given, weighted


class Trials(Distribution):
    """Built on trials that succeed with probability `probs`, which is `sigmoid(logits)`. One of the two is given."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, given = the_one_given(type(self).__name__, probs=probs, logits=logits)
        (given,) = as_parameters(given)
        self._given = name
        setattr(self, name, given)
        super().__init__(given.shape, (), validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        return self.logits.sigmoid()

    @lazy_property
    def logits(self) -> Tensor:
        return probs_to_logits(self.probs, is_binary=True)

    @property
    def _param(self) -> Tensor:
        return self.probs if self._given == "probs" else self.logits

    @property
    def param_shape(self) -> Size:
        return self._param.shape

    @property
    def _is_logits(self) -> bool:
        return self._given == "logits"

    def _log_outcomes(self) -> tuple[Tensor, Tensor]:
        """The logarithms of success's and failure's probabilities, in float64. Many trials would multiply a clamp."""
        given = self._param.double()
        return (given.log(), (-given).log1p()) if self._given == "probs" else (logsigmoid(given), logsigmoid(-given))


class Bernoulli(Trials, ExponentialFamily):
    """1 with probability `probs`, which is `sigmoid(logits)`, and otherwise 0."""

    support = constraints.boolean
    has_enumerate_support = True
    _mean_carrier_measure = 0

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.probs.detach().expand(self._extended_shape(sample_shape)).bernoulli()

    def _expected_log_prob(self, ones: Tensor) -> Tensor:
        """The mean log-probability of values of which this share is 1."""
        return weighted(ones, logsigmoid(self.logits)) + weighted(1 - ones, logsigmoid(-self.logits))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._expected_log_prob(value.to(self.logits.dtype))

    def entropy(self) -> Tensor:
        return -self._expected_log_prob(self.probs)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return enumerated(arange(2, dtype=self.probs.dtype, device=self.probs.device), self._batch_shape, expand)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.logits,)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return -logsigmoid(-x)
