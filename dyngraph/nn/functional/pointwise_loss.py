"""Losses that compare each element of the input with its own target."""

import math

from ..._core import OPERATIONS, Tensor, as_float_operand, as_tensor_operand, op, require, where, widened, with_gradient
from .operands import broadcasts_to, weighted
from .reduction import chosen_reduction, finished, warn_of_broadcast

_softplus = OPERATIONS["log1p_exp"].function(False)
_logistic, _huber = OPERATIONS["logistic_loss"].run, OPERATIONS["huber"].run


def _operands(op: str, input: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    return widened(as_float_operand(op, input)), widened(as_tensor_operand(op, target))


def _of_one_shape(op: str, input: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    x, y = _operands(op, input, target)
    if x.shape != y.shape:
        raise ValueError(f"{op}: an input of shape {tuple(x.shape)} needs a target of that shape, got {tuple(y.shape)}")
    return x, y


def _fitting(op: str, name: str, tensor: Tensor, x: Tensor) -> Tensor:
    """A tensor that broadcasts to the shape of `x`, in its dtype."""
    shape = as_tensor_operand(op, tensor).shape
    if not broadcasts_to(shape, x.shape):
        raise RuntimeError(f"{op}: a {name} of shape {tuple(shape)} does not broadcast to {tuple(x.shape)}")
    return tensor.to(x.dtype)


def _scaled(op: str, losses: Tensor, weight: Tensor | None) -> Tensor:
    return losses if weight is None else weighted(_fitting(op, "weight", weight, losses), losses)


@op(at="nn.functional", autocast="float32")
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """-target log(input) - (1 - target) log(1 - input), for probabilities. Each logarithm is at least -100."""
    op = "binary_cross_entropy"
    p, y = _of_one_shape(op, input, target)
    inside = OPERATIONS["are_probabilities"].run(p, y)
    require(inside, RuntimeError, f"{op}: all elements of input and target must be between 0 and 1")
    losses = _scaled(op, OPERATIONS[op].run(p, y), weight)
    return finished(op, losses, chosen_reduction(size_average, reduce, reduction), input, target)


@op(at="nn.functional", autocast="float32")
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of sigmoid(input), accurate for any logit. `pos_weight` scales the target's own term."""
    op = "binary_cross_entropy_with_logits"
    x, y = _of_one_shape(op, input, target)
    positive = y if pos_weight is None else y * _fitting(op, "pos_weight", pos_weight, x)
    losses = _scaled(op, _logistic(x, positive, 1 - y), weight)
    return finished(op, losses, chosen_reduction(size_average, reduce, reduction), input, target)


@op(at="nn.functional", autocast="float32 on cuda")
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`binary_cross_entropy_with_logits`, averaged over the classes in the last dimension before the reduction."""
    op = "multilabel_soft_margin_loss"
    x, y = _operands(op, input, target)
    if input.ndim == 0:
        raise IndexError(f"{op}: the input needs a last dimension of classes, but its shape is ()")
    losses = _scaled(op, _logistic(x, y, 1 - y), weight).sum(-1) / x.shape[-1]
    return finished(op, losses, chosen_reduction(size_average, reduce, reduction), input, target)


@op(at="nn.functional", autocast="float32")
def soft_margin_loss(
    input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
) -> Tensor:
    """log(1 + exp(-target * input)), for targets of 1 and -1."""
    op = "soft_margin_loss"
    x, y = _operands(op, input, target)
    losses = _softplus(-x * _fitting(op, "target", y, x))
    return finished(op, losses, chosen_reduction(size_average, reduce, reduction), input, input)


@op(at="nn.functional", autocast="float32")
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """target * (log(target) - input), for an input of log-probabilities. A target of probability zero adds nothing.

    'mean' averages over all elements. 'batchmean' divides the sum by the batch's size, which gives the divergence.
    """
    op, reduction = "kl_div", chosen_reduction(size_average, reduce, reduction)
    x, y = _operands(op, input, target)
    if reduction not in ("batchmean", "mean", "sum", "none"):
        raise ValueError(f"{op}: reduction must be 'batchmean', 'mean', 'sum' or 'none', got {reduction!r}")
    p, log_p = (y.exp(), y) if log_target else (y, where(y.eq(0), 1, y).log())
    losses = p * where(p.eq(0), 0, log_p - x)
    if reduction == "batchmean":
        losses, reduction = losses.sum() / (len(x) if x.ndim else 1), "none"
    return finished(op, losses, reduction, input, target)


@op(at="nn.functional", autocast="float32")
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """For an error e, e^2 / (2 beta) within `beta` of zero, and |e| - beta / 2 beyond."""
    op = "smooth_l1_loss"
    x, y = _operands(op, input, target)
    if not beta >= 0:
        raise RuntimeError(f"{op}: beta must not be negative, got {beta}")
    warn_of_broadcast(op, x, y, 3)
    losses = _huber(x, y, None, (beta, beta)) if beta else (x - y).abs()
    return finished(op, losses, chosen_reduction(size_average, reduce, reduction), input, target)


@op(at="nn.functional", autocast="float32")
def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """For an error e, e^2 / 2 within `delta` of zero, and delta (|e| - delta / 2) beyond. `weight` scales each one."""
    op = "huber_loss"
    x, y = _operands(op, input, target)
    if not delta > 0:
        raise RuntimeError(f"{op}: delta must be positive, got {delta}")
    warn_of_broadcast(op, x, y, 3)
    return finished(op, _scaled(op, _huber(x, y, None, (delta, 1)), weight), reduction, input, target)


@op(at="nn.functional", autocast="float32")
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """rate - target log(rate), where the input is the rate's logarithm or, unless `log_input`, the rate.

    `full` adds Stirling's approximation of log(target!) where the target exceeds 1.
    """
    op = "poisson_nll_loss"
    x, y = _operands(op, input, target)
    rate, log_rate = (x.exp(), x) if log_input else (x, (x + eps).log())
    losses = rate - weighted(y, log_rate)
    if full:
        n = y.to(losses.dtype).clamp_min(1)
        losses = losses + where(n > 1, (n + 0.5) * n.log() - n + 0.5 * math.log(math.tau), 0)
    return finished(op, losses, chosen_reduction(size_average, reduce, reduction), input, target)


def _variances(op: str, var: Tensor | float, x: Tensor) -> Tensor:
    if isinstance(var, int | float):
        var = x.new_full((), var)
    elif as_tensor_operand(op, var).shape == x.shape[:-1] and x.ndim:
        var = var.unsqueeze(-1)
    elif var.ndim != x.ndim or not broadcasts_to(var.shape, x.shape):
        raise ValueError(f"{op}: a var of shape {tuple(var.shape)} does not fit an input of shape {tuple(x.shape)}")
    require(~(var < 0), ValueError, f"{op}: var must not be negative")
    return var.to(x.dtype)


@op(at="nn.functional", autocast="float32 on cuda")
def gaussian_nll_loss(
    input: Tensor, target: Tensor, var: Tensor | float, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> Tensor:
    """(log(var) + (input - target)^2 / var) / 2, and with `full` the constant log(2 pi) / 2.

    `var` is a number, or has the input's shape, in which sizes may be 1 and the last may be missing.
    """
    op = "gaussian_nll_loss"
    x, y = _operands(op, input, target)
    variances = _variances(op, var, x)
    # The floor is hidden from the gradient, so a variance below it can grow again.
    variances = with_gradient(op, variances.detach().clamp_min(eps), variances, lambda g: g)
    losses = 0.5 * (variances.log() + ((x - y) * variances.rsqrt()).square())
    return finished(op, losses + 0.5 * math.log(math.tau) if full else losses, reduction, input, target)
