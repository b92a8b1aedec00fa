"""The von Mises distribution."""

import math
from collections.abc import Sequence

from .. import special
from .._core import Tensor, where
from ..random import rand
from . import constraints
from .distribution import Distribution
from .utils import as_parameters

# A proposal is rejected with a probability below 0.35, so all of these are with one below 2**-48.
_PROPOSALS = 32


class VonMises(Distribution):
    """Angles with a density in proportion to `exp(concentration * cos(x - loc))`. Draws lie between -pi and pi."""

    arg_constraints = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real

    def __init__(self, loc: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.concentration = as_parameters(loc, concentration)
        super().__init__(self.loc.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        """The circular mean."""
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        """The circular variance, `1 - mean(cos(x - loc))`."""
        kappa = self.concentration.double()
        return (1 - special.i1e(kappa) / special.i0e(kappa)).to(self.concentration.dtype)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Best and Fisher's rejection from a wrapped Cauchy distribution, in the tangent of half the angle."""
        shape, twice = self._extended_shape(sample_shape), 2 * self.concentration.detach().double()
        least = (1 + 1 / ((1 + twice.square()).sqrt() + twice)) / 2
        width, kept = (least / (least + twice)).sqrt(), twice.new_zeros(())
        for _ in range(_PROPOSALS):
            place, height = rand((2, *shape), dtype=twice.dtype, device=twice.device)
            tangent = width * (math.pi * (place - 0.5)).tan()
            c = least + twice / (1 + tangent.square().reciprocal())
            kept = where(height < c * (1 - c).exp(), tangent, kept)
        return ((2 * kept.atan() + self.loc.detach() + math.pi) % math.tau - math.pi).to(self.loc.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        kappa = self.concentration
        return -2 * kappa * ((value - self.loc) / 2).sin().square() - (math.tau * special.i0e(kappa)).log()
