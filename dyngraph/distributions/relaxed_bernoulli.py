"""A Bernoulli draw that has a gradient."""

from collections.abc import Sequence
from typing import Any

from .._core import Tensor
from ..nn.functional import logsigmoid
from . import constraints
from .bernoulli import Trials
from .transformed_distribution import TransformedDistribution
from .transforms import SigmoidTransform
from .utils import as_parameters, open_uniform, the_one_given


class LogitRelaxedBernoulli(Trials):
    """The logits plus logistic noise, over a `temperature`: the logit of a draw from `RelaxedBernoulli`."""

    support = constraints.real
    has_rsample = True

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, given = the_one_given(type(self).__name__, probs=probs, logits=logits)
        given, _ = as_parameters(given, temperature)
        self.temperature = as_parameters(temperature, given.new_zeros(()))[0].to(given.device, given.dtype)
        super().__init__(**{name: given}, validate_args=validate_args)
        if self._validate_args:
            self._require("temperature", self.temperature, constraints.positive)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = open_uniform(self._extended_shape(sample_shape), self.logits).logit()
        return ((self.logits + noise) / self.temperature).to(self.logits.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        noise = value * self.temperature - self.logits
        return logsigmoid(noise) + logsigmoid(-noise) + self.temperature.log()


class RelaxedBernoulli(TransformedDistribution):
    """The sigmoid of the logits plus logistic noise, over a `temperature`. Cold draws are near 0 or 1."""

    arg_constraints = Trials.arg_constraints
    support = constraints.unit_interval
    has_rsample = True
    base_dist: LogitRelaxedBernoulli

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = LogitRelaxedBernoulli(temperature, probs, logits, validate_args)
        super().__init__(base, SigmoidTransform(), validate_args)

    temperature = property(lambda self: self.base_dist.temperature)
    probs = property(lambda self: self.base_dist.probs)
    logits = property(lambda self: self.base_dist.logits)

    def _arguments(self) -> dict[str, Any]:
        return self.base_dist._arguments()

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "base_dist" not in state:  # Stored by 8471a21.
            given = {state["_given"]: state[state["_given"]], "validate_args": state.get("_validate_args")}
            state = vars(RelaxedBernoulli(state["temperature"], **given)) | state
        vars(self).update(state)
