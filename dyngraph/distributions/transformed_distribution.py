"""The distribution of a function of another one's draws, and the families that are made so."""

import copy
from collections.abc import Sequence
from typing import Self

from .._core import Size, Tensor
from ..autograd import no_grad
from . import constraints
from .distribution import Distribution
from .independent import Independent
from .normal import Normal
from .transforms import ComposeTransform, ExpTransform, Transform
from .utils import sum_last


class TransformedDistribution(Distribution):
    """Draws of `base_distribution`, sent through one transform or through several in turn."""

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | Sequence[Transform],
        validate_args: bool | None = None,
    ) -> None:
        op, base = type(self).__name__, base_distribution
        self.transforms = list(transforms) if isinstance(transforms, Sequence) else [transforms]
        if not all(isinstance(each, Transform) for each in self.transforms):
            raise ValueError(f"{op}: expected a transform or a list of them, got {transforms!r}")
        whole, shape, dims = ComposeTransform(self.transforms), base._extended_shape(), len(base.event_shape)
        if len(shape) < whole.event_dim:
            raise ValueError(f"{op}: the transforms need {whole.event_dim} dimensions, got shape {tuple(shape)}")
        result = whole.forward_shape(shape)
        if (wider := whole.inverse_shape(result)) != shape:
            base = base.expand(wider[: len(wider) - dims])
        if whole.event_dim > dims:
            base = Independent(base, whole.event_dim - dims)
        self.base_dist, self.has_rsample = base, base.has_rsample
        kept = len(result) - (len(base.event_shape) + whole.codomain.event_dim - whole.event_dim)
        super().__init__(result[:kept], result[kept:], validate_args)

    @property
    def support(self) -> constraints.Constraint:
        if not self.transforms:
            return self.base_dist.support
        last = self.transforms[-1].codomain
        return constraints.independent(last, len(self._event_shape) - last.event_dim)

    def _forward(self, x: Tensor) -> Tensor:
        for transform in self.transforms:
            x = transform(x)
        return x

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with no_grad():
            return self._forward(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._forward(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        y, dims, stretch = value, len(self._event_shape), []
        for transform in reversed(self.transforms):
            x, dims = transform.inv(y), dims + transform.domain.event_dim - transform.codomain.event_dim
            stretch.append(sum_last(transform.log_abs_det_jacobian(x, y), dims - transform.domain.event_dim))
            y = x
        return self.base_dist.log_prob(y) - sum(stretch)

    def _oriented(self, p: Tensor) -> Tensor:
        sign = ComposeTransform(self.transforms).sign
        return p * sign + (1 - sign) / 2  # type: ignore[no-any-return]

    def cdf(self, value: Tensor) -> Tensor:
        return self._oriented(self.base_dist.cdf(ComposeTransform(self.transforms).inv(value)))

    def icdf(self, value: Tensor) -> Tensor:
        return self._forward(self.base_dist.icdf(self._oriented(value)))

    def expand(self, batch_shape: Sequence[int]) -> Self:
        result = copy.copy(self)
        result._batch_shape, result.base_dist = Size(batch_shape), self.base_dist.expand(batch_shape)
        return result


class LogNormal(TransformedDistribution):
    """The exponential of a draw from `Normal(loc, scale)`."""

    arg_constraints = Normal.arg_constraints
    base_dist: Normal

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(Normal(loc, scale, validate_args), ExpTransform(), validate_args)

    @property
    def loc(self) -> Tensor:
        return self.base_dist.loc

    @property
    def scale(self) -> Tensor:
        return self.base_dist.scale

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self.scale.square()).exp()

    @property
    def variance(self) -> Tensor:
        return self.scale.square().expm1() * self.mean.square()

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc
