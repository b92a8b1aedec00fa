"""A line search for a step that meets the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6)."""

from collections.abc import Callable
from math import copysign, isfinite, sqrt
from typing import NamedTuple

from .._core import Tensor

DECREASE = 1e-4  # the share of the promised decrease that a step must deliver
CURVATURE = 0.9  # the share of the first slope that may remain
RESOLUTION = 1e-9  # the smallest change to a parameter that is worth another trial


class Point(NamedTuple):
    """The loss, its slope along the line, and its gradient, at `t` times the direction from the start."""

    t: float
    loss: float
    slope: float
    grad: Tensor


def _cubic_minimum(a: Point, b: Point, low: float, high: float) -> float:
    """Where the cubic with the values and slopes of two points is least, within bounds; failing that, their middle."""
    if a.t != b.t:
        d1 = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.t - b.t)
        discriminant = d1 * d1 - a.slope * b.slope
        if discriminant >= 0 and isfinite(discriminant):
            d2 = copysign(sqrt(discriminant), b.t - a.t)
            numerator, denominator = b.slope + d2 - d1, b.slope - a.slope + 2 * d2
            if denominator != 0:
                return min(max(b.t - (b.t - a.t) * (numerator / denominator), low), high)
    return (low + high) / 2


def _overshoots(start: Point, trial: Point) -> bool:
    """Written so that a loss of NaN counts as too far."""
    return not trial.loss <= start.loss + DECREASE * trial.t * start.slope


def _is_flat(start: Point, trial: Point) -> bool:
    return abs(trial.slope) <= -CURVATURE * start.slope


def _best_first(a: Point, b: Point) -> tuple[Point, Point]:
    return (b, a) if b.loss < a.loss else (a, b)


def strong_wolfe(probe: Callable[[float], Point], start: Point, t: float, reach: float, retries: int) -> Point:
    """Try `t`, then at most `retries` other steps, and return the best. `reach` is the direction's largest element."""
    previous, trial = start, probe(t)
    for used in range(retries):
        if _overshoots(start, trial) or (used > 1 and trial.loss >= previous.loss):
            return _zoom(probe, start, previous, trial, reach, retries - used)
        if _is_flat(start, trial):
            return trial
        if trial.slope >= 0:
            return _zoom(probe, start, previous, trial, reach, retries - used)
        further = _cubic_minimum(previous, trial, trial.t + 0.01 * (trial.t - previous.t), 10 * trial.t)
        previous, trial = trial, probe(further)
    return _best_first(start, trial)[0]


def _zoom(probe: Callable[[float], Point], start: Point, a: Point, b: Point, reach: float, retries: int) -> Point:
    """Narrow an interval that holds an acceptable step."""
    best, other = _best_first(a, b)
    was_near_end = False
    for _ in range(retries):
        low, high = sorted((best.t, other.t))
        if (high - low) * reach < RESOLUTION:
            break
        t, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        # A trial near an end barely narrows the interval, so two in a row are not allowed, nor one on an end.
        near_end = min(high - t, t - low) < margin
        if near_end and (was_near_end or not low < t < high):
            t = high - margin if high - t < t - low else low + margin
            near_end = False
        was_near_end = near_end
        trial = probe(t)
        if _overshoots(start, trial) or trial.loss >= best.loss:
            best, other = _best_first(best, trial)
        elif _is_flat(start, trial):
            return trial
        else:
            best, other = trial, best if trial.slope * (other.t - best.t) >= 0 else other
    return best
