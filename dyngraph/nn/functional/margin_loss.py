"""Losses that are zero once one score or distance beats another by a margin."""

import math
from collections.abc import Callable

from ..._core import (
    Tensor,
    arange,
    as_float_operand,
    as_tensor_operand,
    op,
    require,
    scatter_sum,
    searchsorted,
    take_slices,
    where,
    widened,
    with_gradient,
)
from .distance import pairwise_distance
from .operands import weighted
from .recomputed import block_length
from .reduction import chosen_reduction, finished


def _of_one_rank(op: str, *tensors: Tensor) -> list[Tensor]:
    """Broadcasting (N, 1) against (N,) would silently compare every sample with every other."""
    if len({as_tensor_operand(op, tensor).ndim for tensor in tensors}) > 1:
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in tensors)
        raise RuntimeError(f"{op}: expected tensors with equally many dimensions, got shapes {shapes}")
    return [widened(tensor) for tensor in tensors]


@op(at="nn.functional", autocast="float32")
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin - target * (input1 - input2)). The target is 1 where the first should be larger, else -1."""
    op = "margin_ranking_loss"
    a, b, y = _of_one_rank(op, as_float_operand(op, input1), input2, target)
    losses = (margin - y * (a - b)).clamp_min(0)
    return finished(op, losses, chosen_reduction(size_average, reduce, reduction), input1, input2)


@op(at="nn.functional", autocast="float32")
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The input where the target is 1, max(0, margin - input) where it is -1, and their sum for any other target."""
    op = "hinge_embedding_loss"
    x, y = widened(as_float_operand(op, input)), as_tensor_operand(op, target)
    losses = where(y.ne(-1), x, 0) + where(y.ne(1), (margin - x).clamp_min(0), 0)
    return finished(op, losses, chosen_reduction(size_average, reduce, reduction), input, input)


def _directions(x: Tensor) -> Tensor:
    """x / sqrt(|x|^2 + 1e-12). The square is taken in float64, where a float32 length cannot overflow."""
    return x / (x.norm(2, -1, True).double().square() + 1e-12).sqrt().to(x.dtype)


@op(at="nn.functional", autocast="float32")
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """For pairs of vectors, 1 - cosine where the target is 1, max(0, cosine - margin) where it is -1, and else 0."""
    op = "cosine_embedding_loss"
    a, b = _of_one_rank(op, as_float_operand(op, input1), as_float_operand(op, input2))
    if as_tensor_operand(op, target).ndim > 1 or a.ndim != target.ndim + 1:
        raise RuntimeError(
            f"{op}: expected inputs (N, D) and a target (N,), or (D,) and (), "
            f"got {tuple(a.shape)} and {tuple(target.shape)}"
        )
    cosines = (_directions(a) * _directions(b)).sum(-1)
    losses = where(target.eq(1), 1 - cosines, where(target.eq(-1), (cosines - margin).clamp_min(0), 0))
    return finished(op, losses, chosen_reduction(size_average, reduce, reduction), input1, input2)


def _triplet(
    op: str,
    triplet: tuple[Tensor, Tensor, Tensor],
    distance: Callable[[Tensor, Tensor], Tensor],
    margin: float,
    swap: bool,
    reduction: str,
) -> Tensor:
    _of_one_rank(op, *triplet)
    if not margin > 0:
        raise ValueError(f"{op}: margin must be positive, got {margin}")
    anchor, positive, negative = triplet
    near, far = distance(anchor, positive), distance(anchor, negative)
    if swap:
        far = far.minimum(distance(positive, negative))
    return finished(op, (margin + widened(near) - far).clamp_min(0), reduction, anchor, positive)


def _p_distance(p: float, eps: float) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda a, b: pairwise_distance(widened(a), b, p, eps)


@op(at="nn.functional", autocast="float32", complex=True)
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin + d(anchor, positive) - d(anchor, negative)), where d is `pairwise_distance`.

    With `swap`, the negative's distance is to the nearer of the anchor and the positive.
    """
    reduction = chosen_reduction(size_average, reduce, reduction)
    return _triplet("triplet_margin_loss", (anchor, positive, negative), _p_distance(p, eps), margin, swap, reduction)


@op(at="nn.functional", autocast="float32", complex=True)
def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_loss` by a distance of the caller's."""
    op = "triplet_margin_with_distance_loss"
    distance = _p_distance(2, 1e-6) if distance_function is None else distance_function
    return _triplet(op, (anchor, positive, negative), distance, margin, swap, reduction)


def _class_scores(op: str, input: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """The scores with a dimension for the classes, and the classes' numbers."""
    if as_float_operand(op, input).ndim > 2 or input.shape[-1:] == (0,):
        raise RuntimeError(f"{op}: expected scores of shape (C,) or (N, C), got {tuple(input.shape)}")
    if as_tensor_operand(op, target).dtype.name != "int64":
        raise RuntimeError(f"{op}: class indices must be int64, got {target.dtype.name}")
    scores = widened(input if input.ndim else input.unsqueeze(0))
    return scores, arange(scores.size(-1), device=input.device)


def _finished_margins(op: str, losses: Tensor, reduction: str, input: Tensor) -> Tensor:
    """As in PyTorch, the mean of an empty batch is 0 in the losses over classes."""
    return finished(op, losses, "sum" if reduction == "mean" and not losses.numel() else reduction, input, input)


@op(at="nn.functional", autocast="float32")
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The sum over the wrong classes i of max(0, margin - input[target] + input[i]) ** p, over the number of classes.

    `weight` scales a sample by its target class.
    """
    op = "multi_margin_loss"
    scores, classes = _class_scores(op, input, target)
    if p not in (1, 2):
        raise ValueError(f"{op}: p must be 1 or 2, got {p}")
    if target.ndim > 1 or target.numel() != scores.shape[:-1].numel():
        raise RuntimeError(f"{op}: scores of shape {tuple(input.shape)} cannot take a target of {tuple(target.shape)}")
    if weight is not None and as_float_operand(op, weight).shape != classes.shape:
        raise RuntimeError(f"{op}: {len(classes)} classes need one weight each, got shape {tuple(weight.shape)}")
    labels = target.reshape(*scores.shape[:-1], 1)
    # Looking a weight up also checks the label, and an error then names this loss.
    weights = take_slices(op, scores.new_ones(len(classes)) if weight is None else weight.to(scores.dtype), 0, labels)
    excess = where(labels.ne(classes), margin - scores.gather(-1, labels) + scores, 0).relu()
    losses = (weights * (excess if p == 1 else excess.square())).mean(-1).reshape(target.shape)
    return _finished_margins(op, losses, chosen_reduction(size_average, reduce, reduction), input)


def _broken_margins(scores: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's sum of max(0, 1 - right + wrong) over all pairs, and its slopes.

    A pair counts if wrong > right - 1, and then adds its two terms. So sorting tells how often each score is added.
    """
    classes, listed = scores.size(1), (labels < 0).cumsum(1).eq(0)
    places = labels * listed
    wrong = scatter_sum("multilabel_margin_loss", listed.long(), 1, places, classes).eq(0)
    rivals, bars = where(wrong, scores, -math.inf), where(listed, scores.gather(1, places) - 1, math.inf)
    beaten = classes - searchsorted(rivals.sort(1).values, bars, right=True)
    beating = searchsorted(bars.sort(1).values, rivals)
    sums = (weighted(beating.double(), rivals.double()) - weighted(beaten.double(), bars.double())).sum(1)
    spoilt = scores.isnan().any(1) & listed[:, 0] & wrong.any(1)
    return where(spoilt, math.nan, sums), beating.scatter_add_(1, places, -beaten * listed)


@op(at="nn.functional", autocast="float32")
def multilabel_margin_loss(
    input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
) -> Tensor:
    """The sum over right classes j and wrong ones i of max(0, 1 - input[j] + input[i]), over the number of classes.

    A row of `target` is as long as one of the input. It lists the right classes, up to its first -1.
    """
    op = "multilabel_margin_loss"
    scores, classes = _class_scores(op, input, target)
    if (target.shape or (1,)) != scores.shape:
        raise RuntimeError(f"{op}: scores of shape {tuple(input.shape)} cannot take a target of {tuple(target.shape)}")
    labels = target.reshape(scores.shape)
    require((labels >= -1) & (labels < len(classes)), RuntimeError, f"{op}: a target is not in [-1, {len(classes)})")
    rows, labels = scores.reshape(-1, len(classes)), labels.reshape(-1, len(classes))
    losses, slopes = rows.new_empty(len(rows)), rows.new_empty(rows.shape)
    step = block_length(rows, 16 * len(classes))  # a block has about that many temporaries
    for start in range(0, len(rows), step):
        block = slice(start, start + step)
        sums, slopes[block] = _broken_margins(rows.detach()[block], labels[block])
        losses[block] = sums / len(classes)
    losses = with_gradient(op, losses, rows, lambda g: g.unsqueeze(1) / len(classes) * slopes).view(scores.shape[:-1])
    return _finished_margins(op, losses, chosen_reduction(size_average, reduce, reduction), input)
