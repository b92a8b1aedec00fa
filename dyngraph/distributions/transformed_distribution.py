"""The distribution of a function of another one's draws, and the families that are made so."""

from collections.abc import Sequence
from typing import Self

from .._core import Tensor
from ..autograd import no_grad
from . import constraints
from .distribution import Distribution
from .independent import Independent
from .normal import Normal
from .transforms import ComposeTransform, ExpTransform, StickBreakingTransform, Transform
from .utils import _sum_rightmost, lazy_property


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
        needed = whole.domain.event_dim
        if len(shape) < needed:
            raise ValueError(f"{op}: the transforms need {needed} dimensions, got shape {tuple(shape)}")
        result = whole.forward_shape(shape)
        if (wider := whole.inverse_shape(result)) != shape:
            base = base.expand(wider[: len(wider) - dims])
        if needed > dims:
            base = Independent(base, needed - dims)
        self.base_dist = base
        kept = len(result) - (len(base.event_shape) + whole.codomain.event_dim - needed)
        super().__init__(result[:kept], result[kept:], validate_args)

    @lazy_property
    def has_rsample(self) -> bool:
        return self.base_dist.has_rsample

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> constraints.Constraint:
        if not self.transforms:
            return self.base_dist.support  # type: ignore[no-any-return]
        return constraints._with_event_dim(self.transforms[-1].codomain, len(self._event_shape))

    def _transformed(self, x: Tensor) -> Tensor:
        for transform in self.transforms:
            x = transform(x)
        return x

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with no_grad():
            return self._transformed(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._transformed(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        y, dims, stretch = value, len(self._event_shape), []
        for transform in reversed(self.transforms):
            x, dims = transform.inv(y), dims + transform.domain.event_dim - transform.codomain.event_dim
            stretch.append(transform._log_stretch(x, y, dims))
            y = x
        return _sum_rightmost(self.base_dist.log_prob(y), dims - len(self.base_dist.event_shape)) - sum(stretch)

    def _monotonize_cdf(self, p: Tensor) -> Tensor:
        sign = ComposeTransform(self.transforms).sign
        return p * sign + (1 - sign) / 2  # type: ignore[no-any-return]

    def cdf(self, value: Tensor) -> Tensor:
        return self._monotonize_cdf(self.base_dist.cdf(ComposeTransform(self.transforms).inv(value)))

    def icdf(self, value: Tensor) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.icdf(self._monotonize_cdf(value)))

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        result = super().expand(batch_shape, _instance)
        result.base_dist = self.base_dist.expand(batch_shape)
        return result


class LogNormal(TransformedDistribution):
    """The exponential of a draw from `Normal(loc, scale)`."""

    arg_constraints = Normal.arg_constraints
    support = constraints.positive
    has_rsample = True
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


class LogisticNormal(TransformedDistribution):
    """Shares broken off a stick by draws from `Normal(loc, scale)`. There is one more share than there are draws."""

    arg_constraints = Normal.arg_constraints
    support = constraints.simplex
    has_rsample = True

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        base = Normal(loc, scale, validate_args)
        super().__init__(base if base.batch_shape else base.expand((1,)), StickBreakingTransform(), validate_args)

    loc = property(lambda self: self.base_dist.base_dist.loc)
    scale = property(lambda self: self.base_dist.base_dist.scale)
