"""The table of optimizer updates, each compiled to one pass over a parameter, its gradient and its state.

A rule takes the parameter `p`, the gradient `g` and its state tensors, then scalar coefficients by keyword. It returns
the new parameter and the new state. Every rule first passes `g` through `effective`.
"""

from typing import NamedTuple

from .symbols import Expression, Formula, argument_names, trace
from .symbols import Symbol as S


class Update(NamedTuple):
    arrays: tuple[str, ...]  # p, g and the state
    coefficients: tuple[str, ...]
    results: tuple[Expression, ...]  # the new p and the new state
    kernel: int


UPDATES: dict[str, Update] = {}


def update(rule: Formula) -> Formula:
    names = argument_names(rule)
    count = rule.__code__.co_argcount
    UPDATES[rule.__name__] = Update(names[:count], names[count:], trace(rule), len(UPDATES))
    return rule


def effective(p: S, g: S, sign: S, decay: S) -> S:
    """The gradient with `maximize` (a sign of -1) and L2 weight decay applied."""
    return sign * g + decay.chain(p)


def with_square(v: S, g: S, keep: S, rate: S) -> S:
    """A running sum or mean of squares. Once it has overflowed it stays infinite, and never becomes NaN."""
    return keep * v + rate * g * g


@update
def sgd(p: S, g: S, *, sign: S, decay: S, lr: S) -> tuple[S, ...]:
    return (p - lr * effective(p, g, sign, decay),)


@update
def momentum(p: S, g: S, velocity: S, *, sign: S, decay: S, lr: S, mu: S, gain: S, ahead: S, look: S) -> tuple[S, ...]:
    """`gain` weighs the gradient in the velocity. The step is `ahead * g + look * velocity`: (0, 1) unless Nesterov."""
    g = effective(p, g, sign, decay)
    velocity = mu * velocity + gain * g
    return p - lr * (ahead.chain(g) + look * velocity), velocity


@update
def adam(
    p: S, g: S, m: S, v: S,
    *, sign: S, decay: S, shrink: S, rate1: S, beta2: S, rate2: S, lr: S, ahead: S, unbias: S, eps: S,
) -> tuple[S, ...]:  # fmt: skip
    """The rates are 1 - beta, and `shrink` is decoupled decay. `ahead` gives NAdam; `unbias` 0, RAdam's first steps."""
    g = effective(p, g, sign, decay)
    m = m.lerp(g, rate1)
    v = with_square(v, g, beta2, rate2)
    return p * shrink - (lr * m + ahead.chain(g)) / (unbias.chain(v.sqrt()) + eps), m, v


@update
def amsgrad(
    p: S, g: S, m: S, v: S, peak: S,
    *, sign: S, decay: S, shrink: S, rate1: S, beta2: S, rate2: S, lr: S, unbias: S, eps: S,
) -> tuple[S, ...]:  # fmt: skip
    g = effective(p, g, sign, decay)
    m = m.lerp(g, rate1)
    v = with_square(v, g, beta2, rate2)
    peak = peak.maximum(v)
    return p * shrink - lr * m / (peak.sqrt() * unbias + eps), m, v, peak


@update
def adamax(p: S, g: S, m: S, peak: S, *, sign: S, decay: S, rate1: S, beta2: S, lr: S, eps: S) -> tuple[S, ...]:
    g = effective(p, g, sign, decay)
    m = m.lerp(g, rate1)
    peak = (beta2 * peak).maximum(g.abs() + eps)
    return p - lr * m / peak, m, peak


@update
def adadelta(p: S, g: S, v: S, u: S, *, sign: S, decay: S, keep: S, rate: S, lr: S, eps: S) -> tuple[S, ...]:
    g = effective(p, g, sign, decay)
    v = with_square(v, g, keep, rate)
    delta = (u + eps).sqrt() / (v + eps).sqrt() * g
    return p - lr * delta, v, with_square(u, delta, keep, rate)


@update
def rms(p: S, g: S, v: S, *, sign: S, decay: S, keep: S, rate: S, lr: S, inner_eps: S, eps: S) -> tuple[S, ...]:
    """RMSprop, and with `keep` and `rate` at 1, Adagrad. `inner_eps` goes under the root and `eps` beside it."""
    g = effective(p, g, sign, decay)
    v = with_square(v, g, keep, rate)
    return p - lr * (g / ((v + inner_eps).sqrt() + eps)), v


@update
def rms_momentum(
    p: S, g: S, v: S, velocity: S, *, sign: S, decay: S, keep: S, rate: S, lr: S, eps: S, mu: S
) -> tuple[S, ...]:
    g = effective(p, g, sign, decay)
    v = with_square(v, g, keep, rate)
    velocity = mu * velocity + g / (v.sqrt() + eps)
    return p - lr * velocity, v, velocity


@update
def rms_centered(p: S, g: S, v: S, mean: S, *, sign: S, decay: S, keep: S, rate: S, lr: S, eps: S) -> tuple[S, ...]:
    """RMSprop with the variance in place of the mean square."""
    g = effective(p, g, sign, decay)
    v = with_square(v, g, keep, rate)
    mean = mean.lerp(g, rate)
    return p - lr * (g / ((v - mean * mean).sqrt() + eps)), v, mean


@update
def rms_centered_momentum(
    p: S, g: S, v: S, mean: S, velocity: S, *, sign: S, decay: S, keep: S, rate: S, lr: S, eps: S, mu: S
) -> tuple[S, ...]:
    g = effective(p, g, sign, decay)
    v = with_square(v, g, keep, rate)
    mean = mean.lerp(g, rate)
    velocity = mu * velocity + g / ((v - mean * mean).sqrt() + eps)
    return p - lr * velocity, v, mean, velocity
