"""A Bernoulli draw that has a gradient."""

from collections.abc import Sequence

from .._core import Tensor
from . import constraints
from .bernoulli import Trials
from .transforms import SigmoidTransform
from .utils import broadcast_all, open_uniform, the_one_given

_SIGMOID = SigmoidTransform()


class RelaxedBernoulli(Trials):
    """The sigmoid of the logits plus logistic noise, over a `temperature`. Cold draws are near 0 or 1."""

    arg_constraints = {"temperature": constraints.positive, **Trials.arg_constraints}
    support = constraints.unit_interval
    has_rsample = True

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, given = the_one_given("RelaxedBernoulli", probs=probs, logits=logits)
        given, temperature = broadcast_all(given, temperature)
        self.temperature = temperature.to(given.device, given.dtype)
        super().__init__(**{name: given}, validate_args=validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = open_uniform(self._extended_shape(sample_shape), self.logits).logit()
        return _SIGMOID(((self.logits + noise) / self.temperature).to(self.logits.dtype))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        x = _SIGMOID.inv(value)
        noise = x * self.temperature - self.logits
        # The logistic density is the sigmoid's slope.
        log_slope = _SIGMOID.log_abs_det_jacobian
        return log_slope(noise, noise.sigmoid()) + self.temperature.log() - log_slope(x, value)
