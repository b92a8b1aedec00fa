"""Attention over checked arguments: by a kernel, in one piece, or block by block in memory linear in the length."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..._core import (
    Philox,
    Tensor,
    attention_kernel,
    broadcast_shapes,
    count_up,
    drop_elements,
    has_fused_kernels,
    is_grad_enabled,
    is_recording,
    is_tracked,
    takes_halves,
    variable,
    where,
    zeros_like,
)
from ...autograd.function import Function
from ...autograd.grad_mode import enable_grad
from ...autograd.gradients import grad
from ...random.generators import stream_for
from .fusion import fused_or_composed
from .masked_product import masked_product
from .operands import full_precision

# The number of scores in a block: a CPU wants them in its cache, and a GPU wants enough work for each launch.
# The thread count plays no part, since the blocks decide the order of sums and what dropout draws.
BLOCK_SCORES = {"cpu": 1 << 17, "cuda": 1 << 26, "meta": 1 << 62}
# No block has fewer queries than this, or its products would be too thin.
BLOCK_ROWS = 64

_ALL = slice(None)

_NO_DRAWS = Philox().take(0)


def _take_draws(like: Tensor, count: int) -> Philox:
    """The first of so many draws, which backward can then repeat."""
    return stream_for("attention", like, None).take(count) if count else _NO_DRAWS


def visible_keys(first: int, rows: int, columns: int, like: Tensor) -> Tensor:
    """The causal mask for `rows` queries from number `first` on."""
    positions = count_up("attention", max(first + rows, columns), like.device)
    return positions[:columns] <= positions[first : first + rows, None]


def as_bias(mask: Tensor, like: Tensor) -> Tensor:
    """A mask as a term to add to the scores. A boolean one is True where a key is seen."""
    return mask if mask.is_floating_point() else where(mask, like.new_zeros(()), -math.inf)


def attention_weights(
    query: Tensor, keys: Tensor, mask: Tensor | None, causal: bool, first: int = 0
) -> tuple[Tensor, Tensor | None]:
    """softmax(query @ keys + mask), and where keys are hidden, if anywhere. The queries are those from `first` on.

    Hidden scores and weights are replaced, not added to, so that nothing passes through them in either direction.
    """
    scores = query @ keys
    rows, columns = scores.shape[-2:]
    hidden = ~visible_keys(first, rows, columns, scores) if causal else None
    if mask is not None:
        masked = mask == -math.inf if mask.is_floating_point() else ~mask
        hidden = masked if hidden is None else hidden | masked
        if mask.is_floating_point():
            scores.add_(mask)
    if hidden is None:
        return scores.softmax(-1), None
    # The softmax of a row of -inf is NaN, so a query that sees no key goes in with zeros.
    scores = where(hidden, as_bias(hidden.all(-1, keepdim=True), scores), scores)
    return where(hidden, 0, scores.softmax(-1)), hidden


def _weighted_values(weights: Tensor, hidden: Tensor | None, value: Tensor) -> Tensor:
    return weights @ value if hidden is None else masked_product(weights, value, hidden)


class Block(NamedTuple):
    """Some matrices of the batch, some of their queries, and the keys that those may see."""

    batch: tuple[slice, ...]
    rows: slice
    columns: slice

    def cut(self, tensor: Tensor, down: slice, across: slice) -> Tensor:
        """The block's part of a tensor. A dimension that is broadcast stays whole."""
        cuts = (*self.batch, down, across)[-tensor.ndim :]
        return tensor[tuple([_ALL if size == 1 else cut for size, cut in zip(tensor.shape, cuts, strict=True)])]

    def parts(self, query: Any, keys: Any, value: Any, mask: Any) -> list[Any]:
        """The block's parts of the operands, or of their gradients. None stays None."""
        rows, columns = self.rows, self.columns
        operands = (query, rows, _ALL), (keys, _ALL, columns), (value, columns, _ALL), (mask, rows, columns)
        return [None if tensor is None else self.cut(tensor, down, across) for tensor, down, across in operands]


def _batch_cuts(batch: tuple[int, ...], matrices: int) -> Iterator[tuple[slice, ...]]:
    """Cut the batch into boxes of at most so many matrices."""
    cuts = []
    for size in reversed(batch):
        step = max(1, min(size, matrices))
        cuts.append([slice(start, start + step) for start in range(0, size, step)])
        matrices //= size
    return itertools.product(*reversed(cuts))


class Plan:
    """The blocks of one call, and the numbers of their dropout draws, so that backward can repeat them."""

    def __init__(self, batch: tuple[int, ...], query: Tensor, keys: Tensor, causal: bool, p: float) -> None:
        length, source, budget = query.size(-2), keys.size(-1), BLOCK_SCORES[query.device.type]
        # Few rows let a causal mask skip the most keys; without one, many rows make the best products.
        rows = min(length, max(BLOCK_ROWS, min(budget // source, length // 8 if causal else length)))
        self.blocks = [
            Block(box, slice(first, first + rows), slice(first + rows) if causal else _ALL)
            for box in _batch_cuts(batch, budget // (rows * source))
            for first in range(0, length, rows)
        ]
        self.batch, self.causal, self.p = batch, causal, p
        self.draws = _take_draws(query, len(self.blocks) if p else 0)

    def weights(self, number: int, query: Tensor, keys: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor | None]:
        weights, hidden = attention_weights(query, keys, mask, self.causal, self.blocks[number].rows.start)
        if self.p:
            weights = drop_elements("attention", weights, self.p, self.draws.at(number))
        return weights, hidden


class BlockedAttention(Function):
    """Saves no weights: backward computes each block's again, and lets the tape differentiate them."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, keys: Tensor, value: Tensor, mask: Tensor | None, plan: Plan) -> Tensor:
        ctx.plan = plan
        ctx.save_for_backward(query, keys, value, mask)
        output = query.new_empty((*plan.batch, query.size(-2), value.size(-1)))
        for number, block in enumerate(plan.blocks):
            q, k, v, m = block.parts(query, keys, value, mask)
            block.cut(output, block.rows, _ALL).copy_(_weighted_values(*plan.weights(number, q, k, m), v))
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        operands, needed, recording = ctx.saved_tensors, ctx.needs_input_grad[:4], is_grad_enabled()
        totals = [zeros_like(tensor) if need else None for tensor, need in zip(operands, needed, strict=True)]
        through_weights = [index for index in (0, 1, 3) if needed[index]]
        for number, block in enumerate(ctx.plan.blocks):
            parts, sums, g = block.parts(*operands), block.parts(*totals), block.cut(gradient, block.rows, _ALL)
            for index in through_weights:
                parts[index] = variable(parts[index])
            with enable_grad():
                weights, _ = ctx.plan.weights(number, parts[0], parts[1], parts[3])
            if needed[2]:
                sums[2].add_(masked_product(g.mT, weights).mT.sum_to_size(sums[2].shape))
            if through_weights:
                sources = [parts[index] for index in through_weights]
                found = grad(weights, sources, masked_product(g, parts[2].mT), create_graph=recording)
                for index, part in zip(through_weights, found, strict=True):
                    sums[index].add_(part)
        return *totals, None


def _composed(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, causal: bool, p: float, scale: float, draw: Philox
) -> tuple[Tensor, Tensor]:
    weights, hidden = attention_weights(query * scale, key.mT, mask, causal)
    if p:
        weights = drop_elements("attention", weights, p, draw.at(0))
    return _weighted_values(weights, hidden, value), weights


def _unfused(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, causal: bool, p: float, scale: float
) -> Tensor:
    """The output, block by block if the scores are many. The query has the whole batch."""
    batch, length = query.shape[:-2], query.size(-2)
    if length > BLOCK_ROWS and math.prod(batch) * length * key.size(-2) > 4 * BLOCK_SCORES[query.device.type]:
        plan = Plan(tuple(batch), query, key.mT, causal, p)
        output: Tensor = BlockedAttention.apply(query * scale, key.mT.contiguous(), value, mask, plan)
        return output
    return _composed(query, key, value, mask, causal, p, scale, _take_draws(query, 1 if p else 0))[0]


class FusedAttention(Function):
    """The back end's own kernel, for a mask that needs no gradient. It saves no weights either."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, options: Any) -> Any:
        ctx.options = options
        ctx.save_for_backward(query, key, value, bias)
        return attention_kernel(query, key, value, bias, None, *options)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, bias = ctx.saved_tensors
        _, causal, scale, p, draw = ctx.options

        def composed(q: Tensor, k: Tensor, v: Tensor) -> list[Tensor]:
            if q.element_size() == 2:
                with full_precision(q):
                    return [composed(q.float(), k.float(), v.float())[0].to(q.dtype)]
            # Blocks would drop other weights than the kernel did.
            if p:
                return [_composed(q, k, v, bias, causal, p, scale, draw)[0]]
            return [_unfused(q, k, v, bias, causal, 0, scale)]

        found = fused_or_composed(
            lambda: attention_kernel(query, key, value, bias, gradient, *ctx.options),
            composed,
            (query, key, value),
            ctx.needs_input_grad[:3],
            (gradient,),
        )
        return *found, None, None


def attend(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, causal: bool, p: float, scale: float, keep: bool
) -> tuple[Tensor, Tensor | None]:
    """The output and, with `keep`, the weights. 16-bit operands are widened, unless the kernel takes them."""
    recording, is_half = is_recording(), query.element_size() == 2
    learned_mask = is_tracked(mask) and recording
    fused = has_fused_kernels(query) and not (keep or learned_mask) and query.numel() and key.numel() and value.numel()
    if is_half and not (fused and takes_halves(query)):
        with full_precision(query):
            output, kept = attend(query.float(), key.float(), value.float(), mask, causal, p, scale, keep)
        return output.to(query.dtype), None if kept is None else kept.to(query.dtype)
    batch = query.shape[:-2]
    if not batch == key.shape[:-2] == value.shape[:-2]:
        batch = broadcast_shapes(batch, key.shape[:-2], value.shape[:-2])
        query = query.expand(*batch, -1, -1)
    if fused:
        bias = None if mask is None else as_bias(mask, query).to("float32" if is_half else query.dtype)
        options = (tuple(batch), causal, scale, p, _take_draws(query, 1 if p else 0))
        if recording:
            return FusedAttention.apply(query, key, value, bias, options), None
        return attention_kernel(query, key, value, bias, None, *options), None
    if keep:
        return _composed(query, key, value, mask, causal, p, scale, _take_draws(query, 1 if p else 0))
    return _unfused(query, key, value, mask, causal, p, scale), None
