"""A linear layer and its cross-entropy in one, so that the logits of a large vocabulary need not all exist at once."""

import math
from typing import NamedTuple

from ..._core import (
    DType,
    Tensor,
    as_float_operand,
    as_tensor_operand,
    cast_by_rule,
    cat,
    is_tracked,
    linear,
    op,
    widened,
)
from .loss import cross_entropy
from .recomputed import Recomputed, block_length
from .reduction import reduced


class LinearCrossEntropyOptions(NamedTuple):
    """Makes `linear_cross_entropy` take `batch_chunk_size` rows at a time, and compute their logits again in backward.

    Logits are computed in `acc_dtype`, if it is given. The other three are hints without effect.
    """

    allow_retain_graph: bool = False
    batch_chunk_size: int | None = None
    chunking_method: str | None = "auto"
    acc_policy: str = "auto"
    acc_dtype: DType | None = None


@op(at="nn.functional")
def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: LinearCrossEntropyOptions | None = None,
) -> Tensor:
    """`cross_entropy` of the logits `linear(input, linear_weight, linear_bias)`. The weight is (C, ..., features)."""
    op, ignored = "linear_cross_entropy", -100 if ignore_index is None else ignore_index
    classes = as_float_operand(op, linear_weight).shape[:-1]
    if not classes or as_float_operand(op, input).ndim not in ((1, 2) if len(classes) == 1 else (2,)):
        raise RuntimeError(f"{op}: an input {tuple(input.shape)} does not fit a weight {tuple(linear_weight.shape)}")
    if linear_bias is not None and as_tensor_operand(op, linear_bias).shape != classes:
        raise RuntimeError(f"{op}: expected a bias of shape {tuple(classes)}, got {tuple(linear_bias.shape)}")
    if as_tensor_operand(op, target).is_floating_point() and ignore_index is not None:
        raise RuntimeError(f"{op}: ignore_index={ignore_index} has no meaning for a target of probabilities")
    layer = [linear_weight.flatten(0, -2), *([] if linear_bias is None else [linear_bias.flatten()])]

    def loss(target: Tensor, rows: Tensor, *layer: Tensor, reduction: str = "none") -> Tensor:
        logits = linear(rows, *layer).unflatten(-1, classes)
        return cross_entropy(logits, target, weight, None, ignored, None, reduction, label_smoothing)

    # A weight for the classes that is being learnt is no operand of the chunks.
    if options is None or input.ndim == 1 or not len(input) or is_tracked(weight):
        return loss(target, input, *layer, reduction=reduction)
    length = block_length(input, math.prod(classes)) if options.batch_chunk_size is None else options.batch_chunk_size
    if length <= 0 or target.shape[:1] != input.shape[:1]:
        raise ValueError(
            f"{op}: cannot take chunks of {length} from {len(input)} rows and {tuple(target.shape)} targets"
        )
    rows, *layer = (cast_by_rule("low", each) for each in (input, *layer))
    dtype = cast_by_rule("float32", rows[:0]).dtype
    # The chunks' gradients add up in the dtype that they are computed in.
    rows, *layer = (widened(each).to(dtype=options.acc_dtype) for each in (rows, *layer))
    weight = None if weight is None else weight.to(rows.dtype)
    chunks = zip(target.split(length), rows.split(length), strict=True)
    losses, shares = cat([Recomputed.apply(loss, *chunk, *layer) for chunk in chunks]), None
    if not target.is_floating_point():
        shares = target.ne(ignored)
        shares = shares if weight is None else weight[target * shares] * shares
    return reduced(op, losses, reduction, shares).to(dtype)
