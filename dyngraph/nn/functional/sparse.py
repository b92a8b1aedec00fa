"""Looking up rows of a table."""

from ..._core.ops.arithmetic import where
from ..._core.ops.checks import as_tensor_operand, require, widened
from ..._core.ops.custom import with_gradient
from ..._core.ops.factories import arange
from ..._core.ops.ordering import searchsorted
from ..._core.ops.picking import scatter_sum, take_slices
from ..._core.tensor import Tensor

__all__ = ["embedding", "embedding_bag", "one_hot"]


def padding_row(op: str, padding_idx: int, rows: int, error: type[Exception] = AssertionError) -> int:
    """The row counted from the front. The class of PyTorch's error differs by operation."""
    if not -rows <= padding_idx < rows:
        raise error(f"{op}: padding_idx {padding_idx} is out of range for {rows} rows")
    return padding_idx % rows


def _shorten(op: str, table: Tensor, index: Tensor, max_norm: float, norm_type: float) -> None:
    rows = take_slices(op, table, 0, index)
    lengths = rows.norm(norm_type, -1, True)
    table[index] = where(lengths > max_norm, rows * (max_norm / (lengths + 1e-7)), rows)


def _look_up(
    op: str,
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None,
    max_norm: float | None,
    norm_type: float,
    scale_grad_by_freq: bool,
) -> Tensor:
    if as_tensor_operand(op, weight).ndim != 2:
        raise RuntimeError(f"{op}: expected a 2-d weight, got shape {tuple(weight.shape)}")
    if max_norm is not None:
        _shorten(op, weight.detach(), input, max_norm, norm_type)
    rows = take_slices(op, weight, 0, input)
    if padding_idx is not None:
        padded = input.eq(padding_row(op, padding_idx, len(weight))).unsqueeze(-1)
        rows = with_gradient(op, rows.detach(), rows, lambda g: g.masked_fill(padded, 0))
    if scale_grad_by_freq and rows.requires_grad:
        counts = scatter_sum(op, input.new_ones(input.numel(), 1), 0, input.reshape(-1), len(weight))
        uses = take_slices(op, counts, 0, input)
        rows = with_gradient(op, rows.detach(), rows, lambda g: g / uses)
    return rows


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
    return _look_up("embedding", input, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq)


def _bags(op: str, input: Tensor, offsets: Tensor | None, include_last_offset: bool) -> tuple[Tensor, int]:
    """The bag of each index, and how many bags there are. An index beyond the last bag gets that number."""
    places = arange(input.numel(), device=input.device)
    if offsets is None:
        return places // max(input.size(1), 1), len(input)
    if as_tensor_operand(op, offsets).ndim != 1 or len(offsets) < include_last_offset:
        raise ValueError(f"{op}: expected a vector of offsets, got shape {tuple(offsets.shape)}")
    if offsets.dtype.name not in ("int64", "int32"):
        raise RuntimeError(f"{op}: offsets must be int64 or int32, got {offsets.dtype.name}")
    starts = offsets.long()
    rising = starts[:1].eq(0).all() & (starts[:-1] <= starts[1:]).all() & (starts[-1:] <= len(input)).all()
    require(rising, RuntimeError, f"{op}: offsets must start at 0, never fall, and stay within {len(input)} indices")
    return (searchsorted(starts, places, right=True) - 1).clamp_min_(0), len(starts) - include_last_offset


def _largest_in_bags(rows: Tensor, bags: Tensor, sizes: Tensor) -> Tensor:
    """Sorted by value and then stably by bag, each column has a bag's first maximum where that bag starts."""
    by_value = rows.detach().argsort(0, descending=True, stable=True)
    by_bag = bags[by_value].argsort(0, stable=True)
    starts = (sizes.cumsum(0) - sizes).clamp_max_(len(rows) - 1)
    return where(sizes.unsqueeze(1) > 0, rows.gather(0, by_value.gather(0, by_bag[starts])), 0)


def _pooled(op: str, mode: str, rows: Tensor, bags: Tensor, count: int) -> Tensor:
    """One more bag collects the rows that are left out."""
    if mode == "sum" or not len(rows):
        return scatter_sum(op, rows, 0, bags, count + 1)[:count]
    sizes = scatter_sum(op, bags.new_ones(len(bags)), 0, bags, count + 1)[:count]
    if mode == "max":
        return _largest_in_bags(rows, bags, sizes)
    return _pooled(op, "sum", rows, bags, count) / sizes.clamp_min(1).unsqueeze(1)


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The 'sum', 'mean' or 'max' of each bag of rows of `weight`. An empty bag gives zeros.

    A bag is a row of a 2-d input, or the part of a 1-d one from an offset to the next. With `include_last_offset` the
    last offset only ends a bag. `padding_idx` is left out of its bag. The other options are those of `embedding`.
    """
    op = "embedding_bag"
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f"{op}: mode must be 'sum', 'mean' or 'max', got {mode!r}")
    if as_tensor_operand(op, input).ndim != (2 if offsets is None else 1):
        raise ValueError(
            f"{op}: expected a 1-d input with offsets or a 2-d one without, "
            f"got shape {tuple(input.shape)} {'without' if offsets is None else 'with'}"
        )
    if per_sample_weights is not None and mode != "sum":
        raise NotImplementedError(f"{op}: per_sample_weights need mode 'sum', got {mode!r}")
    if per_sample_weights is not None and as_tensor_operand(op, per_sample_weights).shape != input.shape:
        raise ValueError(
            f"{op}: per_sample_weights must have shape {tuple(input.shape)}, got {tuple(per_sample_weights.shape)}"
        )
    if padding_idx is not None:
        padding_idx = padding_row(op, padding_idx, len(as_tensor_operand(op, weight)), RuntimeError)
    rows = widened(_look_up(op, input, weight, None, max_norm, norm_type, scale_grad_by_freq))
    if per_sample_weights is not None:
        rows = rows * per_sample_weights.unsqueeze(-1)
    if offsets is None and padding_idx is None and input.size(1):
        return (rows.max(1).values if mode == "max" else rows.mean(1) if mode == "mean" else rows.sum(1)).to(weight)
    bags, count = _bags(op, input, offsets, include_last_offset)
    if padding_idx is not None:
        bags = bags.masked_fill(input.reshape(-1).eq(padding_idx), count)
    return _pooled(op, mode, rows.flatten(0, -2), bags, count).to(weight)


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """A new last dimension, with 1 at each class and 0 elsewhere. By default the largest class sets its size."""
    if as_tensor_operand("one_hot", tensor).dtype.name != "int64":
        raise RuntimeError(f"one_hot: the classes must be int64, got {tensor.dtype.name}")
    if num_classes == -1 and tensor.numel():
        num_classes = int(tensor.max()) + 1
    if num_classes <= 0:
        raise RuntimeError(f"one_hot: num_classes must be positive, or -1 to count what is there, got {num_classes}")
    classes = tensor.unsqueeze(-1)
    try:
        return scatter_sum("one_hot", classes.new_ones(classes.shape), -1, classes, num_classes)
    except IndexError as error:
        raise RuntimeError(*error.args) from None
