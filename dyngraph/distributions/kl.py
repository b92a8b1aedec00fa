"""Kullback and Leibler's divergence: a closed form for each pair of classes."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from .._core import Tensor, named, where
from ..linalg import solve_triangular
from .bernoulli import Bernoulli
from .beta import Beta
from .categorical import Categorical
from .counts import Geometric, Poisson
from .dirichlet import Dirichlet
from .distribution import Distribution
from .exponential import Exponential
from .gamma import Gamma
from .half_normal import HalfNormal
from .independent import Independent
from .location_scale import EULER, Cauchy, Gumbel, Laplace
from .multivariate_normal import MultivariateNormal
from .normal import HALF_LOG_TAU, Normal
from .one_hot_categorical import OneHotCategorical
from .stirling import deviance
from .transformed_distribution import TransformedDistribution
from .uniform import Uniform
from .utils import narrowed, sum_last

Rule = TypeVar("Rule", bound=Callable[[Any, Any], Tensor])

_RULES: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


def register_kl(type_p: type[Distribution], type_q: type[Distribution]) -> Callable[[Rule], Rule]:
    """A decorator that makes a function of (p, q) the divergence between these classes and their subclasses."""

    def register(rule: Rule) -> Rule:
        _RULES[type_p, type_q] = rule
        return rule

    return register


@named
def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean of `p.log_prob(x) - q.log_prob(x)` over draws from p, for each member of the batch."""
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if rule := _RULES.get((first, second)):
                return rule(p, q)
    names = f"{type(p).__name__} and {type(q).__name__}"
    raise NotImplementedError(f"kl_divergence: there is no rule for {names}; add one with register_kl")


def _require_same(what: str, first: object, second: object) -> None:
    if first != second:
        raise ValueError(f"kl_divergence: the distributions differ in {what}: {first} and {second}")


@register_kl(Normal, Normal)
def _normals(p: Normal, q: Normal) -> Tensor:
    ratio = p.scale / q.scale
    return (ratio.square() + ((p.loc - q.loc) / q.scale).square() - 1) / 2 - ratio.log()


@register_kl(Beta, Normal)
@register_kl(Exponential, Normal)
@register_kl(Gamma, Normal)
@register_kl(Gumbel, Normal)
@register_kl(Laplace, Normal)
@register_kl(Uniform, Normal)
def _to_normal(p: Distribution, q: Normal) -> Tensor:
    return (p.variance + (p.mean - q.loc).square()) / (2 * q.variance) + q.scale.log() + HALF_LOG_TAU - p.entropy()


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normals(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    _require_same("size", p.event_shape[0], q.event_shape[0])
    trace = solve_triangular(q._lower, p._lower, upper=False).square().sum((-2, -1))
    return (trace + q._squared_distance(p.loc) - p.event_shape[0]) / 2 + q._half_log_det() - p._half_log_det()


@register_kl(Uniform, Uniform)
def _uniforms(p: Uniform, q: Uniform) -> Tensor:
    return where((p.low < q.low) | (p.high > q.high), math.inf, q.entropy() - p.entropy())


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
    return sum_last(kl_divergence(p.base_dist, q.base_dist), dims)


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
