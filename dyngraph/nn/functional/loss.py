"""The everyday losses, of classes and of values. Half-precision inputs are computed in float32 and rounded once."""

from ..._core import (
    Tensor,
    as_float_operand,
    as_tensor_operand,
    cross_entropy_rows,
    op,
    take_slices,
    where,
    widened,
)
from .operands import weighted
from .reduction import chosen_reduction, reduced, warn_of_broadcast


def _classes_last(op: str, input: Tensor, weight: Tensor | None) -> Tensor:
    if as_float_operand(op, input).ndim == 0:
        raise ValueError(f"{op}: expected an input of shape (C,) or (N, C, ...), got a 0-d tensor")
    scores = input.movedim(1, -1) if input.ndim > 2 else input
    if weight is not None and as_float_operand(op, weight).shape != scores.shape[-1:]:
        raise RuntimeError(f"{op}: {scores.size(-1)} classes need one weight each, got shape {tuple(weight.shape)}")
    return scores


def _labels(op: str, input: Tensor, scores: Tensor, target: Tensor) -> Tensor:
    if input.ndim == 1 and target.shape == (1,):
        target = target.squeeze(0)
    if target.shape != scores.shape[:-1]:
        raise ValueError(
            f"{op}: an input of shape {tuple(input.shape)} needs class indices of shape {tuple(scores.shape[:-1])}, "
            f"got {target.dtype.name} of shape {tuple(target.shape)}"
        )
    if target.dtype.name not in ("int64", "uint8"):
        raise RuntimeError(f"{op}: class indices must be int64, got {target.dtype.name}")
    return target.long()


def _label_weights(op: str, labels: Tensor, counted: Tensor, weight: Tensor | None) -> Tensor:
    return counted if weight is None else where(counted, take_slices(op, widened(weight), 0, labels * counted), 0)


def _against_distribution(scores: Tensor, shares: Tensor | float, weight: Tensor | None) -> Tensor:
    logarithms = widened(scores).log_softmax(-1)
    if weight is None and not isinstance(shares, Tensor):
        return logarithms.sum(-1) * -shares
    return -weighted(shares if weight is None else widened(weight) * shares, logarithms).sum(-1)


def _general_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, smoothing: float
) -> tuple[Tensor, Tensor | None]:
    """Each sample's loss, and its share in the divisor of the mean."""
    op = "cross_entropy"
    scores = _classes_last(op, input, weight)
    if not 0 <= smoothing <= 1:
        raise RuntimeError(f"{op}: label_smoothing must be between 0 and 1, got {smoothing}")
    even_share = smoothing / max(scores.size(-1), 1)
    if as_tensor_operand(op, target).shape == input.shape and target.is_floating_point():
        if ignore_index >= 0:
            raise RuntimeError(f"{op}: ignore_index={ignore_index} cannot apply to a target of probabilities")
        shares = widened(_classes_last(op, target, None))
        shares = shares * (1 - smoothing) + even_share if smoothing else shares
        return _against_distribution(scores, shares, weight), None
    labels = _labels(op, input, scores, target)
    losses, counted = cross_entropy_rows(scores, labels, ignore_index), labels.ne(ignore_index)
    weights = _label_weights(op, labels, counted, weight)
    if weight is not None:
        losses = losses * weights
    if smoothing:
        losses = losses * (1 - smoothing) + where(counted, _against_distribution(scores, even_share, weight), 0)
    return losses, weights


@op(at="nn.functional", autocast="float32")
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross-entropy of logits (N, C, ...) or (C,), against class indices or against probabilities of that shape.

    `weight` has a factor for each class. The mean is over the weights of the targets other than `ignore_index`.
    `label_smoothing` mixes that much of the uniform distribution into the target.
    """
    weights: Tensor | None
    plain = weight is None and label_smoothing == 0 and isinstance(input, Tensor) and isinstance(target, Tensor)
    if plain and input.ndim == 2 and target.ndim == 1 and target.element_size() == 8:
        losses, weights = cross_entropy_rows(input, target, ignore_index), target.ne(ignore_index)
    else:
        losses, weights = _general_cross_entropy(input, target, weight, ignore_index, label_smoothing)
    loss = reduced("cross_entropy", losses, chosen_reduction(size_average, reduce, reduction), weights)
    return loss if loss.dtype is input.dtype else loss.to(input.dtype)


@op(at="nn.functional", autocast="float32")
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability that `input` gives each target class. The options are those of `cross_entropy`."""
    op = "nll_loss"
    scores = _classes_last(op, input, weight)
    labels = _labels(op, input, scores, as_tensor_operand(op, target))
    counted = labels.ne(ignore_index)
    # Looking a weight up also checks the label, and an error then names this loss.
    weights = _label_weights(op, labels, counted, scores.new_ones(scores.size(-1)) if weight is None else weight)
    # From the input itself, so that its gradient needs no transposition.
    dim = min(input.ndim - 1, 1)
    picked = input.gather(dim, (labels * counted).unsqueeze(dim)).squeeze(dim)
    losses = where(counted, -widened(picked) * weights, 0)
    loss = reduced(op, losses, chosen_reduction(size_average, reduce, reduction), weights)
    return loss if loss.dtype is input.dtype else loss.to(input.dtype)


def _distance(op: str, squared: bool, input: Tensor, target: Tensor, reduction: str, weight: Tensor | None) -> Tensor:
    if as_tensor_operand(op, input).shape != as_tensor_operand(op, target).shape:
        warn_of_broadcast(op, input, target, 4)
    errors = input - target
    if not errors.is_floating_point():
        if squared:
            raise NotImplementedError(f"{op}: the squares of {errors.dtype} would wrap round; cast to floating point")
    elif errors.element_size() == 2:
        input, target = (tensor.float().expand_as(errors) for tensor in (input, target))
        return _distance(op, squared, input, target, reduction, weight).to(errors.dtype)
    losses = errors.square() if squared else errors.abs()
    if weight is not None:
        if as_tensor_operand(op, weight).shape != losses.shape:
            raise ValueError(f"{op}: expected a weight of shape {tuple(losses.shape)}, got {tuple(weight.shape)}")
        losses = losses * weight
    return reduced(op, losses, reduction, weight)


@op(at="nn.functional", autocast="float32")
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """(input - target) ** 2. With a `weight` for each element, the mean is the weighted one."""
    return _distance("mse_loss", True, input, target, chosen_reduction(size_average, reduce, reduction), weight)


@op(at="nn.functional", autocast="float32", complex=True)
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """|input - target|. With a `weight` for each element, the mean is the weighted one."""
    return _distance("l1_loss", False, input, target, chosen_reduction(size_average, reduce, reduction), weight)
