"""Looking up rows of a table."""

from ..._core.ops.arithmetic import where
from ..._core.ops.checks import as_tensor_operand
from ..._core.ops.custom import with_gradient
from ..._core.ops.picking import scatter_sum, take_slices
from ..._core.tensor import Tensor

__all__ = ["embedding"]


def padding_row(op: str, padding_idx: int, rows: int) -> int:
    """The row counted from the front."""
    if not -rows <= padding_idx < rows:
        raise AssertionError(f"{op}: padding_idx {padding_idx} is out of range for {rows} rows")
    return padding_idx % rows


def _shorten(table: Tensor, index: Tensor, max_norm: float, norm_type: float) -> None:
    rows = take_slices("embedding", table, 0, index)
    lengths = rows.norm(norm_type, -1, True)
    table[index] = where(lengths > max_norm, rows * (max_norm / (lengths + 1e-7)), rows)


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names.

    The row `padding_idx` gets no gradient. Named rows longer than `max_norm` are first shortened, in `weight` itself.
    `scale_grad_by_freq` divides a row's gradient by how often it is named. `sparse` is a hint: gradients are dense.
    """
    if as_tensor_operand("embedding", weight).ndim != 2:
        raise RuntimeError(f"embedding: expected a 2-d weight, got shape {tuple(weight.shape)}")
    if max_norm is not None:
        _shorten(weight.detach(), input, max_norm, norm_type)
    rows = take_slices("embedding", weight, 0, input)
    if padding_idx is not None:
        padded = input.eq(padding_row("embedding", padding_idx, len(weight))).unsqueeze(-1)
        rows = with_gradient("embedding", rows.detach(), rows, lambda g: g.masked_fill(padded, 0))
    if scale_grad_by_freq and rows.requires_grad:
        counts = scatter_sum("embedding", input.new_ones(input.numel(), 1), 0, input.reshape(-1), len(weight))
        uses = take_slices("embedding", counts, 0, input)
        rows = with_gradient("embedding", rows.detach(), rows, lambda g: g / uses)
    return rows
