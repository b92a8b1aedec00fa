"""Kullback and Leibler's divergence: a closed form for each pair of classes."""

import functools
import itertools
import math
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from .._core import Tensor, broadcast_shapes, named, require, where
from .bernoulli import Bernoulli
from .beta import Beta
from .categorical import Categorical
from .continuous_bernoulli import ContinuousBernoulli
from .counts import Binomial, Geometric, Poisson
from .dirichlet import Dirichlet
from .distribution import Distribution
from .exp_family import ExponentialFamily
from .exponential import Exponential
from .gamma import Gamma
from .half_normal import HalfNormal
from .independent import Independent
from .location_scale import EULER, Cauchy, Gumbel, Laplace
from .lowrank_multivariate_normal import LowRankMultivariateNormal
from .multivariate_normal import MultivariateNormal
from .normal import HALF_LOG_TAU, Normal
from .one_hot_categorical import OneHotCategorical
from .power_laws import Pareto
from .series import expm1_ratio
from .stirling import deviance
from .transformed_distribution import TransformedDistribution
from .uniform import Uniform
from .utils import _sum_rightmost, narrowed, weighted

Rule = TypeVar("Rule", bound=Callable[[Any, Any], Tensor])

_KL_REGISTRY: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


def register_kl(type_p: type[Distribution], type_q: type[Distribution]) -> Callable[[Rule], Rule]:
    """A decorator that makes a function of (p, q) the divergence between these classes and their subclasses."""
    if not isinstance(type_p, type) or not isinstance(type_q, type):
        raise TypeError(f"register_kl: expected two classes of distributions, got {type_p!r} and {type_q!r}")

    def register(rule: Rule) -> Rule:
        _KL_REGISTRY[type_p, type_q] = rule
        _dispatch_kl.cache_clear()
        return rule

    return register


@functools.cache
def _dispatch_kl(type_p: type, type_q: type) -> Any:
    """The rule that is nearest to the first class, and then to the second; or else NotImplemented."""
    pairs = [(a, b) for a in type_p.__mro__ for b in type_q.__mro__ if (a, b) in _KL_REGISTRY]
    if not pairs:
        return NotImplemented
    chosen, rival = pairs[0], min(pairs, key=lambda pair: type_q.__mro__.index(pair[1]))
    if _KL_REGISTRY[chosen] is not _KL_REGISTRY[rival]:
        names = f"{chosen[0].__name__}, {rival[1].__name__}"
        warnings.warn(f"kl_divergence: two rules fit; settle it with register_kl({names})", RuntimeWarning, 3)
    return _KL_REGISTRY[chosen]


def _no_rule(p: Distribution, q: Distribution) -> NotImplementedError:
    names = f"{type(p).__name__} and {type(q).__name__}"
    return NotImplementedError(f"kl_divergence: there is no rule for {names}; add one with register_kl")


def _between(firsts: tuple[type[Distribution], ...], *seconds: type[Distribution]) -> Callable[[Rule], Rule]:
    """`register_kl` for every pair."""

    def register(rule: Rule) -> Rule:
        for first, second in itertools.product(firsts, seconds):
            register_kl(first, second)(rule)
        return rule

    return register


@named
def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean of `p.log_prob(x) - q.log_prob(x)` over draws from p, for each member of the batch."""
    if (rule := _dispatch_kl(type(p), type(q))) is NotImplemented:  # type: ignore[arg-type]
        raise _no_rule(p, q)
    return rule(p, q)  # type: ignore[no-any-return]


def _require_same(what: str, first: object, second: object) -> None:
    if first != second:
        raise ValueError(f"kl_divergence: the distributions differ in {what}: {first} and {second}")


@register_kl(Normal, Normal)
def _normals(p: Normal, q: Normal) -> Tensor:
    ratio = p.scale / q.scale
    return (ratio.square() + ((p.loc - q.loc) / q.scale).square() - 1) / 2 - ratio.log()


@_between((Beta, ContinuousBernoulli, Exponential, Gamma, Gumbel, Laplace, Pareto, Uniform), Normal)
def _to_normal(p: Distribution, q: Normal) -> Tensor:
    return (p.variance + (p.mean - q.loc).square()) / (2 * q.variance) + q.scale.log() + HALF_LOG_TAU - p.entropy()


@_between((MultivariateNormal, LowRankMultivariateNormal), MultivariateNormal, LowRankMultivariateNormal)
def _multivariate_normals(p: Any, q: Any) -> Tensor:
    _require_same("size", p.event_shape[0], q.event_shape[0])
    if isinstance(p, MultivariateNormal):
        trace = q._precision_trace(p._unbroadcasted_scale_tril)
    else:
        diagonal = (q._precision_diagonal() * p._unbroadcasted_cov_diag).sum(-1)
        trace = q._precision_trace(p._unbroadcasted_cov_factor) + diagonal
    return (trace + q._squared_distance(p.loc) - p.event_shape[0]) / 2 + q._half_log_det() - p._half_log_det()  # type: ignore[no-any-return]


@_between((Beta, ContinuousBernoulli, Uniform), Uniform)
def _to_uniform(p: Distribution, q: Uniform) -> Tensor:
    outside = (q.low > p.support.lower_bound) | (q.high < p.support.upper_bound)
    return where(outside, math.inf, q.entropy() - p.entropy())


@register_kl(Bernoulli, Bernoulli)
def _bernoullis(p: Bernoulli, q: Bernoulli) -> Tensor:
    divergence = -q._expected_log_prob(p.probs) - p.entropy()
    if q._given == "logits":
        return divergence
    # A given probability of 0 or 1 is exact, though its logit is clamped.
    return where((p.probs != q.probs) & (q.variance == 0), math.inf, divergence)


@register_kl(Categorical, Categorical)
def _categoricals(p: Categorical, q: Categorical) -> Tensor:
    _require_same("the number of categories", p._num_events, q._num_events)
    possible = p.probs > 0
    terms = p.probs * where(possible, p.logits - q.logits, 0.0)
    if q._given == "probs":
        terms = where(possible & (q.probs == 0), math.inf, terms)
    return terms.sum(-1)


@register_kl(Beta, Beta)
@register_kl(Dirichlet, Dirichlet)
@register_kl(Gamma, Gamma)
@register_kl(Geometric, Geometric)
def _by_cross_entropy(p: Any, q: Any) -> Tensor:
    _require_same("event shape", p.event_shape, q.event_shape)
    return narrowed(p._cross_entropy(q) - p._cross_entropy(p), p.mean, q.mean)


@register_kl(Independent, Independent)
def _independents(p: Independent, q: Independent) -> Tensor:
    dims, other = p.reinterpreted_batch_ndims, q.reinterpreted_batch_ndims
    if dims != other:
        raise NotImplementedError(f"kl_divergence: the events have {dims} and {other} independent dimensions")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), dims)


@register_kl(Exponential, Exponential)
def _exponentials(p: Exponential, q: Exponential) -> Tensor:
    ratio = q.rate / p.rate
    return ratio - ratio.log() - 1


@register_kl(Laplace, Laplace)
def _laplaces(p: Laplace, q: Laplace) -> Tensor:
    ratio, gap = p.scale / q.scale, (p.loc - q.loc).abs()
    return ratio * (-gap / p.scale).exp() + gap / q.scale - ratio.log() - 1


@register_kl(Cauchy, Cauchy)
def _cauchys(p: Cauchy, q: Cauchy) -> Tensor:
    return (((p.scale + q.scale).square() + (p.loc - q.loc).square()) / (4 * p.scale * q.scale)).log()


@register_kl(Gumbel, Gumbel)
def _gumbels(p: Gumbel, q: Gumbel) -> Tensor:
    ratio, gap = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return gap + EULER * (ratio - 1) + ((1 + ratio).lgamma() - gap).exp() - ratio.log() - 1


@register_kl(HalfNormal, HalfNormal)
def _half_normals(p: HalfNormal, q: HalfNormal) -> Tensor:
    return _normals(p.base_dist, q.base_dist)


@register_kl(Poisson, Poisson)
def _poissons(p: Poisson, q: Poisson) -> Tensor:
    rate = q.rate.double()
    return narrowed(deviance(p.rate.double(), rate, rate.log()), p.rate, q.rate)


@register_kl(OneHotCategorical, OneHotCategorical)
def _one_hots(p: OneHotCategorical, q: OneHotCategorical) -> Tensor:
    return _categoricals(p._categorical, q._categorical)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.transforms != q.transforms or p.event_shape != q.event_shape:
        raise NotImplementedError(f"kl_divergence: the transforms or events differ: {p.transforms} and {q.transforms}")
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(ExponentialFamily, ExponentialFamily)
def _bregman(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise _no_rule(p, q)
    _require_same("event shape", p.event_shape, q.event_shape)
    theta = q._natural_params
    return q._log_normalizer(*theta) - p._tangent(theta)


@register_kl(Binomial, Binomial)
def _binomials(p: Binomial, q: Binomial) -> Tensor:
    n, m = p.total_count.double() + p._rounding, q.total_count.double() + q._rounding
    require(n >= m, NotImplementedError, "kl_divergence: there is no rule for a Binomial to one with more trials")
    each: Any = 0
    for own, other in zip(p._log_outcomes(), q._log_outcomes(), strict=True):
        possible = own > -math.inf
        each = each + own.exp() * where(possible, own - other, 0.0)
    return narrowed(where(n > m, math.inf, weighted(n, each)), p._param, q._param)


@register_kl(Bernoulli, Poisson)
def _bernoulli_to_poisson(p: Bernoulli, q: Poisson) -> Tensor:
    return q.rate - weighted(p.probs, q.rate.log()) - p.entropy()


@register_kl(Normal, Laplace)
def _normal_to_laplace(p: Normal, q: Laplace) -> Tensor:
    z = (p.loc - q.loc) / (p.scale * math.sqrt(2))
    distance = p.scale * math.sqrt(2) * ((-z.square()).exp() / math.sqrt(math.pi) + z * z.erf())
    return distance / q.scale + (2 * q.scale).log() - p.entropy()


@_between((Exponential, Gamma, Gumbel, Laplace, Normal, Pareto), Beta, ContinuousBernoulli, Uniform)
@_between((Beta, ContinuousBernoulli, Exponential, Gamma, Gumbel, Laplace, Normal), Pareto)
@_between((Gumbel, Laplace, Normal), Exponential, Gamma)
@_between((Poisson,), Bernoulli, Binomial)
def _infinite(p: Distribution, q: Distribution) -> Tensor:
    """Some draws from p are impossible under q."""
    return p.mean.new_full(broadcast_shapes(p.batch_shape, q.batch_shape), math.inf)


# The rules below are the mean of -log q under p, less the entropy of p. Each q needs only a mean or two of p's.


def _unless_outside(p: Distribution, low: Tensor | float, high: float, cross_entropy: Tensor) -> Tensor:
    """The divergence to a distribution that lies between these bounds."""
    divergence, support = cross_entropy - p.entropy(), p.support
    outside = (support.lower_bound < low) | (getattr(support, "upper_bound", math.inf) > high)
    return where(outside, math.inf, divergence) if isinstance(outside, Tensor) else divergence


def _mean_log_between(low: Tensor, high: Tensor) -> Tensor:
    """Of a uniform draw. Where that can be negative the result is of no use, but finite."""
    inside = low > 0
    ratio = where(inside, (high - low) / where(inside, low, 1.0), 1.0)
    return where(high > 0, high, 1.0).log() - 1 + where(inside, ratio.log1p() / ratio, 0.0)


def _mean_log(p: Beta | Exponential | Pareto | Uniform) -> Tensor:
    if isinstance(p, Beta):
        return p.concentration1.digamma() - (p.concentration1 + p.concentration0).digamma()
    if isinstance(p, Exponential):
        return -EULER - p.rate.log()
    return p.scale.log() + 1 / p.alpha if isinstance(p, Pareto) else _mean_log_between(p.low, p.high)


def _log_mean_exp(p: Exponential | Gamma | Normal | Uniform, rate: Tensor) -> Tensor:
    """The logarithm of the mean of exp(-rate * x)."""
    if isinstance(p, Normal):
        return (rate * p.scale).square() / 2 - rate * p.loc
    if isinstance(p, Uniform):
        return expm1_ratio(-rate * p._width).log() - rate * p.low
    return -(p.concentration if isinstance(p, Gamma) else 1) * (rate / p.rate).log1p()


@_between((Beta, ContinuousBernoulli, Gamma, Pareto, Uniform), Exponential)
def _to_exponential(p: Distribution, q: Exponential) -> Tensor:
    return _unless_outside(p, 0, math.inf, q.rate * p.mean - q.rate.log())


@_between((Beta, Exponential, Pareto, Uniform), Gamma)
def _to_gamma(p: Beta | Exponential | Pareto | Uniform, q: Gamma) -> Tensor:
    alpha = q.concentration
    return _unless_outside(
        p, 0, math.inf, alpha.lgamma() - alpha * q.rate.log() - (alpha - 1) * _mean_log(p) + q.rate * p.mean
    )


@_between((Exponential, Gamma, Normal, Uniform), Gumbel)
def _to_gumbel(p: Exponential | Gamma | Normal | Uniform, q: Gumbel) -> Tensor:
    tail = (_log_mean_exp(p, q.scale.reciprocal()) + q.loc / q.scale).exp()
    return q.scale.log() + (p.mean - q.loc) / q.scale + tail - p.entropy()


@_between((Beta, ContinuousBernoulli, Uniform), ContinuousBernoulli)
def _to_continuous_bernoulli(p: Distribution, q: ContinuousBernoulli) -> Tensor:
    return _unless_outside(p, 0, 1, narrowed(-q._log_density(p.mean.double()), p.mean, q.logits))


@_between((Pareto, Uniform), Pareto)
def _to_pareto(p: Pareto | Uniform, q: Pareto) -> Tensor:
    return _unless_outside(p, q.scale, math.inf, (q.alpha + 1) * _mean_log(p) - q.alpha * q.scale.log() - q.alpha.log())


@register_kl(Uniform, Beta)
def _uniform_to_beta(p: Uniform, q: Beta) -> Tensor:
    a, b = q.concentration1, q.concentration0
    powers = (a - 1) * _mean_log(p) + (b - 1) * _mean_log_between(1 - p.high, 1 - p.low)
    return _unless_outside(p, 0, 1, q._log_normalizer(a, b) - powers)
