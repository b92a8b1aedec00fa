"""Distances between tensors, and between the rows of two matrices."""

import math
from typing import Any

from ...layout import broadcast_shapes, normalize_dim
from ...tensor import Tensor, is_recording, is_tracked
from ..define import op
from ..define.checks import as_float_operand, as_inexact_operand, as_tensor_operand, check_same_dtype, widened
from ..pointwise.operation import evaluate_row
from ..pointwise.where import where
from ..shape.cat import cat
from ..tape.function import record_function
from .axes import Axes
from .norm import is_sound, norm_from_powers

IF_NECESSARY, ALWAYS, NEVER = MODES = (
    "use_mm_for_euclid_dist_if_necessary",
    "use_mm_for_euclid_dist",
    "donot_use_mm_for_euclid_dist",
)
FEW_ROWS, FEW_FEATURES = 25, 8
MOST_DIFFERENCES = 2**24


@op(autocast="float32 on cuda", complex=True)
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The p-norm of input - other."""
    return as_inexact_operand("dist", as_tensor_operand("dist", input) - as_tensor_operand("dist", other)).norm(p)


def _by_products(a: Tensor, b: Tensor) -> Tensor:
    """|a|^2 + |b|^2 - 2 a.b cancels for near points, so it is taken in float64, and its rounding noise counts as 0."""
    a, b = a.double(), b.double()
    lengths = a.square().sum(-1, True) + b.square().sum(-1).unsqueeze(-2)
    squares = lengths.sub(a @ b.mT, alpha=2)
    coincide = squares < lengths.detach() * (2.0**-51 * (1 + math.sqrt(a.size(-1)))) + 2.0**-1022
    return where(coincide, 0, where(coincide, 1, squares).sqrt())


def _lengths(axes: Axes, a: Tensor, b: Tensor, p: float) -> Tensor:
    if p == 0:
        return axes.fold_row("sum", "ne", (a, b), a.dtype)
    if p == 1:
        return axes.fold_row("sum_of_magnitudes", "sub", (a, b))
    if p == 2:
        lengths = axes.fold_row("sum_of_squares", "sub", (a, b), None, 1, True)
        # Rows that are equal are common, and their zero is no underflow.
        if is_sound(lengths, True) or is_sound(lengths + axes.fold_row("minimum", "eq", (a, b)), True):
            return lengths
    peak = axes.fold_row("maximum", "distance_size", (a, b))
    if p == math.inf:
        return peak
    return norm_from_powers(peak, p, lambda scale: axes.fold_row("sum", "distance_power", (a, b, scale), param=p))


def _all_pairs(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """As (row of a, feature, row of b), so that vectors run along the rows of `b`, however few the features."""
    return a.unsqueeze(-1), b.mT.contiguous().unsqueeze(-3)


def _pulls(a: Tensor, b: Tensor, distances: Tensor, g: Tensor, p: float) -> Tensor:
    """The gradient for the rows of `a`."""
    (a, b), distances, g = _all_pairs(a, b), distances.contiguous().unsqueeze(-2), g.contiguous().unsqueeze(-2)
    pairs = distances.expand(*distances.shape[:-2], a.size(-2), -1)
    if p == math.inf:
        g = g / Axes("cdist", pairs, -2, True).fold_row("sum", "is_farthest", (a, b, distances))
    name = {1: "l1", 2: "l2", math.inf: "farthest"}.get(p, "lp") + "_distance_gradient"
    if is_recording():
        return evaluate_row(name, (a, b, distances, g), p).sum(-1)
    axes = Axes("cdist", pairs, -1, False)
    return axes.finished(axes.fold_row("sum", name, (a, b, distances, g), param=p))


def _by_differences(a: Tensor, b: Tensor, p: float) -> Tensor:
    """The differences are never stored, except for a second derivative."""
    rows, others = _all_pairs(a.detach(), b.detach())
    axes = Axes("cdist", rows.expand(broadcast_shapes(rows.shape, others.shape)), -2, False)
    result = axes.finished(_lengths(axes, rows, others, p if axes.count or not p else 1))

    def backward(gradients: list[Any], saved: list[Any]) -> tuple[Tensor | None, ...]:
        (g,), (a, b, distances) = gradients, saved
        return (
            _pulls(a, b, distances, g, p) if wanted[0] else None,
            _pulls(b, a, distances.mT, g.mT, p) if wanted[1] else None,
        )

    wanted = is_tracked(a), is_tracked(b)
    if p and any(wanted) and is_recording():
        record_function("cdist", (a, b), [result], [], [a, b, result], backward)
    return result


@op(at="dyngraph", autocast="float32")
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = IF_NECESSARY) -> Tensor:
    """The p-norm distance from each row of `x1` to each row of `x2`. A zero distance has a zero gradient."""
    a, b = as_float_operand("cdist", x1), as_float_operand("cdist", x2)
    if min(a.ndim, b.ndim) < 2 or a.size(-1) != b.size(-1):
        raise RuntimeError(f"cdist: expected rows of one length, got shapes {tuple(a.shape)} and {tuple(b.shape)}")
    check_same_dtype("cdist", a, b)
    if not p >= 0:
        raise RuntimeError(f"cdist: p must not be negative, got {p}")
    if compute_mode not in MODES:
        raise ValueError(f"cdist: compute_mode must be one of {MODES}, got {compute_mode!r}")
    per_row = math.prod(broadcast_shapes(a.shape[:-2], b.shape[:-2])) * b.size(-2) * b.size(-1)
    # Products keep all of a float32's digits but only half of a float64's, which has them only to save time.
    has_digits_to_spare = a.element_size() < 8 and max(a.size(-2), b.size(-2)) > FEW_ROWS
    necessary = a.size(-1) > FEW_FEATURES and (has_digits_to_spare or per_row * a.size(-2) > MOST_DIFFERENCES)
    if p == 2 and (compute_mode == ALWAYS or (compute_mode == IF_NECESSARY and necessary)):
        return _by_products(a, b).to(a.dtype)
    if not a.is_cuda:
        return _by_differences(widened(a), widened(b), p).to(a.dtype)
    # There a fold stores its terms.
    blocks = widened(a).split(max(MOST_DIFFERENCES // max(per_row, 1), 1), -2)
    return cat([_by_differences(rows, widened(b), p) for rows in blocks], -2).to(a.dtype)


@op(at="dyngraph", autocast="float32 on cuda")
def pdist(input: Tensor, p: float = 2.0) -> Tensor:
    """The p-norm distance of each pair of a matrix's rows: the upper triangle of `cdist`, row by row."""
    if as_float_operand("pdist", input).ndim != 2:
        raise RuntimeError(f"pdist: expected a matrix, got shape {tuple(input.shape)}")
    above = input.new_ones(len(input), len(input), dtype="bool", device="cpu" if input.is_meta else None).triu(1)
    return cdist(input, input, p)[above.nonzero(as_tuple=True) if input.is_meta else above]


@op(in_place=True, out=True, autocast="float32 on cuda", complex=True)
def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """The slices along a dimension, each scaled down if its p-norm exceeds `maxnorm`."""
    if as_inexact_operand("renorm", input).ndim < 2 or not (p > 0 and maxnorm >= 0):
        found = f"shape {tuple(input.shape)}, p={p} and maxnorm={maxnorm}"
        raise RuntimeError(f"renorm: expected two or more dimensions, p > 0 and maxnorm >= 0, got {found}")
    axis, values = normalize_dim("renorm", dim, input.ndim), widened(input)
    norms = values.norm(p, [each for each in range(input.ndim) if each != axis], True)
    return (values * where(norms > maxnorm, maxnorm / (norms + 1e-7), 1)).to(input.dtype)
