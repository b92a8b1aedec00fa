"""Differences, which undo running sums."""

import operator

from ...layout import normalize_dim
from ...tensor import Tensor
from ..define import op
from ..define.checks import as_tensor_operand
from ..shape.cat import cat


@op(out=True, complex=True)
def diff(
    input: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    """Each element less the one before it along a dimension, `n` times over, after adding the two ends."""
    if as_tensor_operand("diff", input).ndim == 0 or operator.index(n) < 0:
        raise RuntimeError(f"diff: expected a dimension and n >= 0, got shape {tuple(input.shape)} and n={n}")
    axis = normalize_dim("diff", dim, input.ndim)
    if n == 0:
        return input.clone()
    parts = [part for part in (prepend, input, append) if part is not None]
    result = cat(parts, axis) if len(parts) > 1 or not input.numel() else input
    for count in range(result.size(axis) - 1, -1, -1)[:n]:
        later, earlier = result.narrow(axis, 1, count), result.narrow(axis, 0, count)
        result = later.ne(earlier) if result.dtype.name == "bool" else later - earlier
    return result
