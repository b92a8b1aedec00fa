"""Looking up rows of a table."""

from typing import Any

from ..._core import (
    Tensor,
    arange,
    as_tensor_operand,
    call_kernel,
    cat,
    op,
    require,
    scatter_sum,
    searchsorted,
    take_slices,
    where,
    widened,
    with_gradient,
)
from ..._core import one_hot as one_hot  # Older pickles name it here.
from ...autograd.function import Function
from .operands import weighted
from .recomputed import block_length
from .sparse_rows import noting_rows


def padding_row(op: str, padding_idx: int, rows: int, error: type[Exception] = AssertionError) -> int:
    """The row counted from the front. The class of PyTorch's error differs by operation."""
    if not -rows <= padding_idx < rows:
        raise error(f"{op}: padding_idx {padding_idx} is out of range for {rows} rows")
    return padding_idx % rows


def _checked_table(op: str, weight: Tensor, index: Tensor, max_norm: float | None, norm_type: float) -> Tensor:
    """The weight, in which the named rows have been shortened to `max_norm`."""
    if as_tensor_operand(op, weight).ndim != 2:
        raise RuntimeError(f"{op}: expected a 2-d weight, got shape {tuple(weight.shape)}")
    if max_norm is not None:
        table = weight.detach()
        for part in as_tensor_operand(op, index).reshape(-1).split(block_length(table, table.size(1))):
            rows = take_slices(op, table, 0, part)
            lengths = rows.norm(norm_type, -1, True)
            table[part] = where(lengths > max_norm, rows * (max_norm / (lengths + 1e-7)), rows)
    return weight


def _uses(op: str, index: Tensor, rows: int) -> Tensor:
    """How often each row is named, as a column."""
    return scatter_sum(op, index.new_ones(index.numel(), 1), 0, index.reshape(-1), rows)


@op(at="nn.functional", complex=True)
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
    `scale_grad_by_freq` divides a row's gradient by how often it is named. Gradients are dense, but with `sparse` they
    tell `SparseAdam` which rows were named.
    """
    op = "embedding"
    rows = take_slices(op, _checked_table(op, weight, input, max_norm, norm_type), 0, input)
    if padding_idx is not None:
        padded = input.eq(padding_row(op, padding_idx, len(weight))).unsqueeze(-1)
        rows = with_gradient(op, rows.detach(), rows, lambda g: g.masked_fill(padded, 0), tangent=lambda t: t)
    if scale_grad_by_freq and rows.requires_grad:
        uses = take_slices(op, _uses(op, input, len(weight)), 0, input)
        rows = with_gradient(op, rows.detach(), rows, lambda g: g / uses, tangent=lambda t: t)
    return noting_rows(op, rows, weight, input, padding_idx) if sparse else rows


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


def _blocks(table: Tensor, length: int, count: int, copies: int = 1) -> list[slice]:
    """Cut `length` rows into blocks, none much smaller than the `count` rows that each is added to."""
    step = max(block_length(table, copies * table.size(1)), count)
    return [slice(start, start + step) for start in range(0, max(length, 1), step)]


def _sparse_product(table: Tensor, factors: Tensor | None, sources: Tensor, targets: Tensor, count: int) -> Tensor:
    """`_BagSums` as one product, which builds no row for each index."""
    targets, order = targets.sort()
    # The kernel trusts its indices. Looking them up checks them, though a GPU goes on until its next wait.
    take_slices("embedding_bag", table.detach()[:, 0], 0, sources)
    columns = sources.gather(0, order).long().clamp_(0, len(table) - 1)
    values = table.new_ones(len(order)) if factors is None else factors.gather(0, order).to(table.dtype)
    starts, total = searchsorted(targets, arange(count + 1, device=table.device)), table.new_empty(count, table.size(1))
    call_kernel("sparse_multiply", total, starts, columns, values, table.detach())
    return total


class _BagSums(Function):
    """`count` rows, where row targets[i] is the sum of table[sources[i]] * factors[i]. Its gradient is one too."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, factors: Tensor | None, sources: Tensor, targets: Tensor, count: int) -> Any:
        ctx.save_for_backward(table if ctx.needs_input_grad[1] else None, factors, sources, targets)
        ctx.rows, total = len(table), None
        if table.is_contiguous() and table.element_size() >= 4 and table.is_floating_point() and table.numel():
            return _sparse_product(table, factors, sources, targets, count)
        for block in _blocks(table, len(sources), count):
            rows = widened(take_slices("embedding_bag", table, 0, sources[block]))
            rows = rows if factors is None else rows * factors[block, None]
            sums = scatter_sum("embedding_bag", rows, 0, targets[block], count)
            total = sums if total is None else total.add_(sums)
        return total

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        table, factors, sources, targets = ctx.saved_tensors
        by_table = _BagSums.apply(g, factors, targets, sources, ctx.rows) if ctx.needs_input_grad[0] else None
        by_factors = None
        if table is not None:
            blocks = _blocks(table, len(sources), 0)
            by_factors = cat([weighted(g[targets[block]], table[sources[block]]).sum(1) for block in blocks])
        return by_table, by_factors, None, None, None


def _sizes(op: str, bags: Tensor, count: int) -> Tensor:
    return _uses(op, bags, count + 1)[:count]


def _largest_rows(op: str, table: Tensor, index: Tensor, bags: Tensor, count: int) -> Tensor:
    """For each bag and column, the row of the table that has the first maximum. Any row for an empty bag."""
    largest = table.new_zeros(count, table.size(1))
    winners, met = largest.long(), bags.new_zeros(count, 1).bool()
    for block in _blocks(table, len(index), count, copies=16):
        rows, sizes = take_slices(op, table, 0, index[block]), _sizes(op, bags[block], count)
        # Sorted by value and then stably by bag, each column has a bag's first maximum where that bag starts.
        by_value = rows.argsort(0, descending=True, stable=True)
        by_bag = bags[block][by_value].argsort(0, stable=True)
        places = by_value.gather(0, by_bag[(sizes.cumsum(0) - sizes).clamp_max_(len(rows) - 1).squeeze(1)])
        values = rows.gather(0, places)
        better = (sizes > 0) & (~met | (values > largest) | values.isnan())
        largest, winners = where(better, values, largest), where(better, index[block][places], winners)
        met = met | (sizes > 0)
    return winners


@op(at="nn.functional")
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
    table = _checked_table(op, weight, input, max_norm, norm_type)
    if sparse:
        table = noting_rows(op, table, weight, input, padding_idx)
    if scale_grad_by_freq and table.requires_grad:
        uses = _uses(op, input, len(table)).clamp_min(1)
        table = with_gradient(op, table.detach(), table, lambda g: g / uses, tangent=lambda t: t)
    is_small = 0 < input.numel() <= block_length(table, table.size(1) * (1 if mode == "max" else 16))
    if offsets is None and is_small and (padding_idx is None or mode != "max"):
        rows = widened(take_slices(op, table, 0, input))
        rows = rows if per_sample_weights is None else rows * per_sample_weights.unsqueeze(-1)
        if padding_idx is None:
            return (rows.max(1).values if mode == "max" else rows.mean(1) if mode == "mean" else rows.sum(1)).to(weight)
        kept = input.ne(padding_idx).unsqueeze(-1)
        totals = where(kept, rows, 0).sum(1)
        return (totals / kept.sum(1).clamp_min(1) if mode == "mean" else totals).to(weight)
    # One more bag collects the rows that are left out.
    index, (bags, count) = input.reshape(-1), _bags(op, input, offsets, include_last_offset)
    if padding_idx is not None:
        bags = bags.masked_fill(index.eq(padding_idx), count)
    if mode == "max" and len(index):
        largest = table.gather(0, _largest_rows(op, table.detach(), index, bags, count))
        return where(_sizes(op, bags, count) > 0, largest, 0)
    factors = None if per_sample_weights is None else per_sample_weights.reshape(-1)
    sums: Tensor = _BagSums.apply(table, factors, index, bags, count + 1)[:count]
    return (sums / _sizes(op, bags, count).clamp_min(1) if mode == "mean" else sums).to(weight)
