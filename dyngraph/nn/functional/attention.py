"""Scaled dot-product attention, bare and with the projections of several heads."""

import math

from ..._core import Tensor, as_float_operand, as_tensor_operand, broadcast_shapes, cat, linear, op, surely_all
from ...random.parameters import real
from .attention_blocks import as_bias, attend, visible_keys
from .operands import broadcasts_to


def _shapes(query: Tensor, key: Tensor, value: Tensor) -> str:
    return f"query {tuple(query.shape)}, key {tuple(key.shape)} and value {tuple(value.shape)}"


def _probability(op: str, p: float) -> float:
    if not 0 <= (p := real(op, "dropout_p", p)) <= 1:
        raise RuntimeError(f"{op}: the dropout probability must be between 0 and 1, got {p}")
    return p


def _repeated_heads(tensor: Tensor, heads: int) -> Tensor:
    """Each head, along dimension -3, repeated until there are so many. One head is left to broadcasting."""
    *batch, own, length, width = tensor.shape
    if own in (1, heads):
        return tensor
    return tensor.unsqueeze(-3).expand(*batch, own, heads // own, length, width).flatten(-4, -3)


@op(at="nn.functional", autocast="low")
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """softmax(scale * query @ key.mT + attn_mask) @ value, for (..., L, E), (..., S, E) and (..., S, V).

    A boolean mask is True where a query may see a key. `is_causal` lets query i see only keys 0 to i. A query that sees
    no key gives zeros. `scale` defaults to 1 / sqrt(E). With `enable_gqa`, each head of the keys and values, along
    dimension -3, serves a group of the query's heads. Dropout acts whenever `dropout_p` is not 0.
    """
    op = "scaled_dot_product_attention"
    if not as_float_operand(op, query).dtype == as_tensor_operand(op, key).dtype == as_tensor_operand(op, value).dtype:
        raise RuntimeError(f"{op}: the dtypes must be the same, got {query.dtype}, {key.dtype} and {value.dtype}")
    if (
        min(query.ndim, key.ndim, value.ndim) < (3 if enable_gqa else 2)
        or query.size(-1) != key.size(-1)
        or key.size(-2) != value.size(-2)
    ):
        lead = "..., heads" if enable_gqa else "..."
        raise RuntimeError(
            f"{op}: expected ({lead}, L, E), ({lead}, S, E) and ({lead}, S, V), got {_shapes(query, key, value)}"
        )
    groups = 0
    if enable_gqa:
        heads = query.size(-3)
        if any(own != heads and (not own or heads % own) for own in (key.size(-3), value.size(-3))):
            raise RuntimeError(f"{op}: the heads must divide those of the query, got {_shapes(query, key, value)}")
        if key.size(-3) == value.size(-3) not in (1, heads) and heads:
            groups = key.size(-3)
        else:
            key, value = _repeated_heads(key, heads), _repeated_heads(value, heads)
    try:
        leading = [(*each.shape[:-3], 1) if groups else each.shape[:-2] for each in (key, value)]
        batch = broadcast_shapes(query.shape[:-2], *leading)
    except RuntimeError:
        raise RuntimeError(f"{op}: the leading dimensions of {_shapes(query, key, value)} do not broadcast") from None
    if attn_mask is not None:
        allowed = dict.fromkeys(("bool", "float32", query.dtype.name))
        if as_tensor_operand(op, attn_mask).dtype.name not in allowed:
            raise RuntimeError(f"{op}: the mask must be {' or '.join(allowed)}, got {attn_mask.dtype.name}")
        scores = (*batch, query.size(-2), key.size(-2))
        if not broadcasts_to(attn_mask.shape, scores):
            raise RuntimeError(f"{op}: a mask of shape {tuple(attn_mask.shape)} does not fit scores of shape {scores}")
        if attn_mask.ndim < 2:
            attn_mask = attn_mask.reshape(1, attn_mask.numel())
    scale = 1 / math.sqrt(query.size(-1) or 1) if scale is None else real(op, "scale", scale)
    if groups:
        # A group's heads get a dimension of their own, along which the keys and values broadcast.
        query, key, value = query.unflatten(-3, (groups, -1)), key.unsqueeze(-3), value.unsqueeze(-3)
        if attn_mask is not None and attn_mask.ndim > 2:
            attn_mask = attn_mask.unflatten(-3, (min(groups, attn_mask.size(-3)), -1))
    output = attend(query, key, value, attn_mask, is_causal, _probability(op, dropout_p), scale, False)[0]
    return output.flatten(-4, -3) if groups else output


_OP = "multi_head_attention"


def _hiding_bias(name: str, mask: Tensor, like: Tensor, *shapes: tuple[int, ...]) -> Tensor:
    """A layer's mask, which is True where a key is hidden, as a term to add to the scores."""
    if not as_tensor_operand(_OP, mask).is_floating_point() and mask.dtype.name != "bool":
        raise AssertionError(f"{_OP}: {name} must be bool or floating-point, got {mask.dtype.name}")
    if mask.shape not in shapes:
        error = RuntimeError if name == "attn_mask" else AssertionError
        raise error(f"{_OP}: expected {name} of shape {' or '.join(map(str, shapes))}, got {tuple(mask.shape)}")
    return mask if mask.is_floating_point() else as_bias(~mask, like)


def _hides_later_keys(bias: Tensor) -> bool:
    return surely_all((bias == -math.inf) | visible_keys(0, bias.size(-2), bias.size(-1), bias))


def _projected(
    inputs: tuple[Tensor, Tensor, Tensor], weight: Tensor | None, apart: list[Tensor | None], bias: Tensor | None
) -> tuple[Tensor, ...]:
    if weight is not None and inputs[0] is inputs[1] is inputs[2]:
        return linear(inputs[0], weight, bias).chunk(3, -1)
    weights = [as_tensor_operand(_OP, each) for each in apart] if weight is None else weight.chunk(3)
    return tuple(map(linear, inputs, weights, [None] * 3 if bias is None else bias.chunk(3)))


@op(at="nn.functional")
def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
    *,
    batch_first: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """What `nn.MultiheadAttention` computes: the output and, with `need_weights`, the attention weights.

    `static_k` and `static_v`, of (N * num_heads, S, E / num_heads), take the place of the projected keys and values.
    """
    rank, width = as_tensor_operand(_OP, query).ndim, embed_dim_to_check
    if rank not in (2, 3) or not rank == as_tensor_operand(_OP, key).ndim == as_tensor_operand(_OP, value).ndim:
        raise AssertionError(f"{_OP}: expected three 2-d or three 3-d tensors, got {_shapes(query, key, value)}")
    if query.size(-1) != width or width % num_heads or key.shape[:-1] != value.shape[:-1]:
        raise AssertionError(f"{_OP}: {_shapes(query, key, value)} do not fit {num_heads} heads of total width {width}")
    batch_dim = 0 if batch_first or rank == 2 else 1
    batch, head = query.size(batch_dim) if rank == 3 else 1, width // num_heads
    if rank == 3 and key.size(batch_dim) != batch:
        raise RuntimeError(f"{_OP}: the batch sizes of {_shapes(query, key, value)} differ")
    if (bias_k is None) != (bias_v is None) or (bias_k is not None and (static_k is not None or static_v is not None)):
        raise AssertionError(f"{_OP}: bias_k and bias_v go together, and not with static_k or static_v")

    def by_head(tensor: Tensor) -> Tensor:
        """As (N, heads, length, head)."""
        tensor = tensor.unflatten(-1, (num_heads, head))
        return (tensor if rank == 3 else tensor.unsqueeze(0)).permute(batch_dim, 2, 1 - batch_dim, 3)

    joint = None if use_separate_proj_weight else as_tensor_operand(_OP, in_proj_weight)
    apart = [q_proj_weight, k_proj_weight, v_proj_weight]
    q, k, v = map(by_head, _projected((query, key, value), joint, apart, in_proj_bias))
    k = k if static_k is None else static_k.unflatten(0, (batch, num_heads))
    v = v if static_v is None else static_v.unflatten(0, (batch, num_heads))
    length, source = q.size(2), k.size(2)

    mask = None
    if attn_mask is not None:
        mask = _hiding_bias("attn_mask", attn_mask, q, (length, source), (batch * num_heads, length, source))
        mask = mask.unflatten(0, (batch, num_heads)) if mask.ndim == 3 else mask
        # Beside a mask, `is_causal` is a hint that the later keys can be skipped. It is taken if it is seen to be true.
        is_causal = is_causal and not mask.is_cuda and _hides_later_keys(mask)
    if key_padding_mask is not None:
        padding = _hiding_bias("key_padding_mask", key_padding_mask, q, (batch, source)[3 - rank :])
        padding = padding.view(batch, 1, 1, source)
        mask = padding if mask is None else mask + padding

    extras = [] if bias_k is None or bias_v is None else [(bias_k.to(k.dtype), bias_v.to(v.dtype))]
    if add_zero_attn:
        extras.append((k.new_zeros(width), v.new_zeros(width)))
    if extras and is_causal:
        # Every query sees the extra keys, though they come last.
        causal, is_causal = as_bias(visible_keys(0, length, source, q), q), False
        mask = causal if mask is None else mask + causal
    for extra_key, extra_value in extras:
        k = cat([k, extra_key.reshape(num_heads, 1, head).expand(batch, -1, -1, -1)], 2)
        v = cat([v, extra_value.reshape(num_heads, 1, head).expand(batch, -1, -1, -1)], 2)
        mask = None if mask is None else cat([mask, mask.new_zeros((*mask.shape[:-1], 1))], -1)

    p = _probability(_OP, dropout_p) if training else 0.0
    output, weights = attend(q, k, v, mask, is_causal, p, 1 / math.sqrt(head), need_weights)
    output = output.permute(2 * batch_dim, 2 - 2 * batch_dim, 1, 3).reshape(query.shape)
    if weights is not None:
        weights = weights.mean(1) if average_attn_weights else weights
        weights = weights if rank == 3 else weights.squeeze(0)
    return linear(output, out_proj_weight, out_proj_bias), weights
