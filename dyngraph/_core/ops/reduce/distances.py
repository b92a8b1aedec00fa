"""Distances between tensors, and between the rows of two matrices."""

import math
from typing import Any

from ...layout import broadcast_shapes, normalize_dim
from ...tensor import Tensor, is_recording, is_tracked
from ..define import op
from ..define.checks import as_float_operand, as_inexact_operand, as_tensor_operand, check_same_dtype, widened
from ..define.kernels import call_kernel
from ..pointwise.operation import OPERATIONS, evaluate_row
from ..pointwise.where import where
from ..shape.cat import cat
from ..shape.triangles import triu_indices
from ..tape.function import record_function
from .axes import Axes
from .norm import is_sound, norm_from_powers
from .slabs import slab_size

IF_NECESSARY, ALWAYS, NEVER = MODES = (
    "use_mm_for_euclid_dist_if_necessary",
    "use_mm_for_euclid_dist",
    "donot_use_mm_for_euclid_dist",
)
FEW_ROWS, FEW_FEATURES = 25, 8
MOST_DIFFERENCES = 2**24
_FROM_PRODUCT = OPERATIONS["distance_from_product"].run


@op(autocast="float32 on cuda", complex=True)
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The p-norm of input - other."""
    return as_inexact_operand("dist", as_tensor_operand("dist", input) - as_tensor_operand("dist", other)).norm(p)


def _by_products(a: Tensor, b: Tensor) -> Tensor:
    """|a|^2 + |b|^2 - 2 a.b cancels for near points, so it is taken in float64."""
    a, b = a.double(), b.double()
    noise = 2.0**-51 * (1 + math.sqrt(a.size(-1)))
    return _FROM_PRODUCT(a @ b.mT, a.square().sum(-1, True), b.square().sum(-1).unsqueeze(-2), (noise,))


def _has_kernel(a: Tensor, b: Tensor, p: float) -> bool:
    return a.is_cpu and p in (1, 2, math.inf) and a.numel() > 0 and b.numel() > 0


def _by_kernel(p: float, *given: Tensor) -> Tensor:
    """The distances of the rows of `a` and `b` or, given their gradient and them too, the gradient for `a`."""
    # Checked again, as aliases whose `.data` nobody can replace.
    a, b, *of_pairs = operands = [each.detach() for each in given]
    (*left, rows, features), (*right, others, width) = a.shape, b.shape
    batch = left if left == right else broadcast_shapes(left, right)
    if not (features == width and _has_kernel(a, b, p) and a.element_size() > 2 and a.is_floating_point()) or any(
        [each.dtype is not a.dtype for each in operands] + [each.shape != (*batch, rows, others) for each in of_pairs]
    ):
        shapes = [tuple(each.shape) for each in operands]
        raise RuntimeError(f"cdist: an operand changed during the call; the shapes are now {shapes}")
    result = a.new_empty(*batch, rows, features if of_pairs else others)
    call_kernel("distance_gradient" if of_pairs else "distance", result, *operands, p)
    return result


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
    if _has_kernel(a, b, p) and not is_recording():
        return _by_kernel(p, a, b, g, distances)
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
    if _has_kernel(a, b, p):
        result = _by_kernel(p, a, b)
    else:
        rows, others = _all_pairs(a.detach(), b.detach())
        axes = Axes("cdist", rows.expand(broadcast_shapes(rows.shape, others.shape)), -2, False)
        result = axes.finished(_lengths(axes, rows, others, p if axes.count or not p else 1))

    def backward(gradients: list[Any], saved: list[Any]) -> tuple[Tensor | None, ...]:
        (g,), (a, b, distances) = gradients, saved
        if is_symmetric:
            return _pulls(a, a, distances, g + g.mT, p), None
        return (
            _pulls(a, b, distances, g, p) if wanted[0] else None,
            _pulls(b, a, distances.mT, g.mT, p) if wanted[1] else None,
        )

    wanted, is_symmetric = (is_tracked(a), is_tracked(b)), a is b
    if p and any(wanted) and is_recording():
        record_function("cdist", (a, None if is_symmetric else b), [result], [], [a, b, result], backward)
    return result


def _exact(a: Tensor, b: Tensor, p: float) -> Tensor:
    rows = widened(a)
    others = rows if b is a else widened(b)
    if not a.is_cuda:
        return _by_differences(rows, others, p).to(a.dtype)
    # There a fold stores its terms.
    blocks = rows.split(max(MOST_DIFFERENCES // max(_differences_per_row(a, b), 1), 1), -2)
    return cat([_by_differences(block, others, p) for block in blocks], -2).to(a.dtype)


def _differences_per_row(a: Tensor, b: Tensor) -> int:
    return math.prod(broadcast_shapes(a.shape[:-2], b.shape[:-2])) * b.size(-2) * b.size(-1)


def _takes_products(a: Tensor, b: Tensor, mode: str) -> bool:
    """They keep all of a float32's digits but only half of a float64's, which has them only to save time."""
    if a.is_cpu:
        # There differences take about as long as a product in float64, and those of float32 less.
        return mode == ALWAYS and a.element_size() == 8
    if mode != IF_NECESSARY or a.size(-1) <= FEW_FEATURES:
        return mode == ALWAYS
    has_digits_to_spare = a.element_size() < 8 and max(a.size(-2), b.size(-2)) > FEW_ROWS
    return has_digits_to_spare or _differences_per_row(a, b) * a.size(-2) > MOST_DIFFERENCES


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
    if p == 2 and _takes_products(a, b, compute_mode):
        return _by_products(a, b).to(a.dtype)
    return _exact(a, b, p)


def _to_later_rows(first: Tensor, rows: Tensor, p: float) -> Tensor:
    """The distances from each of the first rows to the rows after it."""
    places = triu_indices(len(first), len(rows), 1, device=rows.device)
    places = places[0].mul(len(rows)).add_(places[1])
    return _exact(first, rows, p).view(-1).gather(0, places)


@op(at="dyngraph nn.functional", autocast="float32 on cuda")
def pdist(input: Tensor, p: float = 2.0) -> Tensor:
    """The p-norm of the difference of each two rows of a matrix, in the order (0, 1), (0, 2), ..., (1, 2), ..."""
    if as_float_operand("pdist", input).ndim != 2 or not p >= 0:
        raise RuntimeError(f"pdist: expected a matrix and a p of at least 0, got shape {tuple(input.shape)} and {p}")
    step = max(slab_size(input) // max(len(input), 1), 1)
    if len(input) <= step:
        return _to_later_rows(input, input, p)
    x = widened(input)
    parts = [_to_later_rows(x[start : start + step], x[start:], p) for start in range(0, len(x), step)]
    return cat(parts).to(input.dtype)


@op(in_place=True, out=True, autocast="float32 on cuda", complex=True)
def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """The slices along a dimension, each scaled down if its p-norm exceeds `maxnorm`."""
    if as_inexact_operand("renorm", input).ndim < 2 or not (p > 0 and maxnorm >= 0):
        found = f"shape {tuple(input.shape)}, p={p} and maxnorm={maxnorm}"
        raise RuntimeError(f"renorm: expected two or more dimensions, p > 0 and maxnorm >= 0, got {found}")
    axis, values = normalize_dim("renorm", dim, input.ndim), widened(input)
    norms = values.norm(p, [each for each in range(input.ndim) if each != axis], True)
    return (values * where(norms > maxnorm, maxnorm / (norms + 1e-7), 1)).to(input.dtype)
