"""Connectionist temporal classification: the likelihood of a label sequence, summed over all its alignments."""

import math
from collections.abc import Sequence

from ..._core import (
    Tensor,
    arange,
    as_float_operand,
    as_tensor,
    as_tensor_operand,
    cat,
    is_batched,
    op,
    pad,
    require,
    stack,
    where,
    widened,
)
from .reduction import finished

OP = "ctc_loss"
# Stands for the logarithm of zero, whose gradient would be NaN.
NEVER = -1e30


def _lengths(name: str, given: Tensor | Sequence[int], batch: int, most: int) -> list[int] | None:
    """None if they differ between the examples of a `vmap`."""
    rule = f"{OP}: {name} must be {batch} integers from 0 to {most}"
    if isinstance(given, Tensor) and is_batched(given):
        if given.numel() != batch or given.is_floating_point():
            raise RuntimeError(f"{rule}, got {given.numel()} of {given.dtype.name}")
        require((given >= 0) & (given.long() <= most), RuntimeError, rule)
        return None
    lengths = given.reshape(-1).tolist() if isinstance(given, Tensor) else list(given)
    if len(lengths) != batch or not all(hasattr(n, "__index__") and 0 <= n <= most for n in lengths):
        raise RuntimeError(f"{rule}, got {lengths}")
    return [int(n) for n in lengths]


def _label_rows(targets: Tensor, lengths: list[int] | None, counts: Tensor, blank: int) -> Tensor:
    """One row of labels for each sample, filled up with blanks."""
    columns = arange(targets.size(-1) if lengths is None else max(lengths), device=counts.device)
    used = columns < counts
    if targets.ndim == 2 and len(targets) == len(counts):
        return where(used, targets[:, : len(columns)], blank)
    misfit = f"{OP}: targets of shape {tuple(targets.shape)} do not fit the target_lengths"
    if lengths is None:
        require((counts.sum() == len(targets)) & (targets.ndim == 1), RuntimeError, misfit)
    elif targets.shape != (sum(lengths),):
        raise RuntimeError(f"{misfit} {lengths}")
    return where(used, targets[(counts.cumsum(0) - counts + columns) * used], blank)


def _log_likelihoods(
    scores: Tensor, labels: Tensor, frames: Tensor, counts: Tensor, blank: int, shortest: int
) -> Tensor:
    """The forward algorithm. A path's states are the labels with a blank before, between and after them.

    No sample ends within the `shortest` first frames.
    """
    batch = len(labels)
    states = pad(stack([labels.new_full(labels.shape, blank), labels], 2).flatten(1), (0, 1), value=blank)
    # A path may jump over a blank, unless that would merge two equal labels.
    jumps = (states != pad(states, (2, 0), value=blank)[:, :-2]) & (states != blank)
    emitted = scores.gather(2, states.expand(len(scores), *states.shape)).clamp_min(NEVER)
    edge = scores.new_full((batch, 2), NEVER)
    paths = pad(scores.new_zeros(batch, 1), (0, states.size(1) - 1), value=NEVER)
    for frame, emission in enumerate(emitted.unbind()):
        shifted = cat([edge, paths], 1)
        arrivals = paths.logaddexp(shifted[:, 1:-1]).logaddexp(where(jumps, shifted[:, :-2], NEVER))
        paths = arrivals + emission if frame < shortest else where(frames > frame, arrivals + emission, paths)
    return cat([edge, paths], 1).gather(1, cat([2 * counts + 1, 2 * counts + 2], 1)).logsumexp(1)


@op(at="nn.functional", autocast="float32")
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log-likelihood of labels, padded (N, S) or joined, under log-probabilities (T, N, C) or (T, C).

    'mean' first divides each loss by its number of labels. A target that cannot be aligned has an infinite loss, or
    with `zero_infinity` none.
    """
    scores = widened(as_float_operand(OP, log_probs))
    if scores.ndim not in (2, 3) or not scores.numel() or not 0 <= blank < scores.size(-1):
        raise RuntimeError(
            f"{OP}: expected shape (T, N, C) or (T, C) with blank={blank} below C, got {tuple(scores.shape)}"
        )
    if as_tensor_operand(OP, targets).ndim not in (1, 2):
        raise RuntimeError(f"{OP}: expected 1-d or 2-d targets, got shape {tuple(targets.shape)}")
    if scores.ndim == 2:
        scores, targets = scores.unsqueeze(1), targets.reshape(1, targets.numel())
    steps, batch, classes = scores.shape
    frame_counts = _lengths("input_lengths", input_lengths, batch, steps)
    lengths = _lengths("target_lengths", target_lengths, batch, targets.size(-1))
    frames, counts = (
        as_tensor(given if known is None else known, device=scores.device).long().reshape(batch, 1)
        for given, known in ((input_lengths, frame_counts), (target_lengths, lengths))
    )
    labels = _label_rows(targets.to(scores.device).long(), lengths, counts, blank)
    require((labels >= 0) & (labels < classes), RuntimeError, f"{OP}: a target is not in [0, {classes})")
    losses = -_log_likelihoods(scores, labels, frames, counts, blank, min(frame_counts or [0]))
    losses = where(losses > -NEVER / 2, 0.0 if zero_infinity else math.inf, losses)
    if reduction == "mean":
        losses = losses / counts.squeeze(1).clamp_min(1)
    return finished(OP, losses if log_probs.ndim == 3 else losses[0], reduction, log_probs, log_probs)
