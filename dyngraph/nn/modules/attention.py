"""Attention with several heads."""

from ..._core import DeviceLike, DTypeLike, Tensor
from .. import functional as F
from .. import init
from .linear import Linear
from .weights import Fill, Weighted, as_size

__all__ = ["MultiheadAttention"]


class MultiheadAttention(Weighted):
    """Projects queries, keys and values, attends in `num_heads` slices of their width, and projects the result.

    `add_bias_kv` appends a learned key and value to each sequence, and `add_zero_attn` a key and value of zeros.
    `weight_init` and `bias_init` fill the weights and biases of the projections.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
        *,
        weight_init: Fill | None = None,
        bias_init: Fill | None = None,
    ) -> None:
        super().__init__()
        op = "MultiheadAttention"
        if embed_dim <= 0 or num_heads <= 0:
            raise ValueError(f"{op}: embed_dim and num_heads must be positive, got {embed_dim} and {num_heads}")
        if embed_dim % num_heads:
            raise AssertionError(f"{op}: embed_dim {embed_dim} is not divisible by num_heads {num_heads}")
        if not 0 <= dropout <= 1:
            raise ValueError(f"{op}: dropout must be between 0 and 1, got {dropout}")
        self.embed_dim = width = as_size(op, "embed_dim", embed_dim)
        self.num_heads = as_size(op, "num_heads", num_heads)
        self.head_dim = width // self.num_heads
        self.kdim = width if kdim is None else as_size(op, "kdim", kdim)
        self.vdim = width if vdim is None else as_size(op, "vdim", vdim)
        self.dropout = dropout
        self.add_zero_attn = add_zero_attn
        self.batch_first = batch_first
        self._qkv_same_embed_dim = joint = self.kdim == self.vdim == width

        def add(name: str, present: bool, shape: tuple[int, ...], fill: Fill | None) -> None:
            if present:
                self._add_weight(name, shape, (shape[-1] if len(shape) == 2 else width, width), fill, device, dtype)
            else:
                self.register_parameter(name, None)

        add("in_proj_weight", joint, (3 * width, width), weight_init)
        for name, features in ("q", width), ("k", self.kdim), ("v", self.vdim):
            add(f"{name}_proj_weight", not joint, (width, features), weight_init)
        self._add_weight("in_proj_bias", (3 * width,) if bias else None, (width, width), bias_init, device, dtype)
        add("bias_k", add_bias_kv, (1, 1, width), None)
        add("bias_v", add_bias_kv, (1, 1, width), None)
        out_bias_init = init.zeros_ if bias and bias_init is None else bias_init
        self.out_proj = Linear(width, width, bias, device, dtype, weight_init=weight_init, bias_init=out_bias_init)
        self._reset_parameters()

    def _fill_default(self, name: str, tensor: Tensor) -> None:
        (init.zeros_, init.xavier_uniform_, init.xavier_normal_)[tensor.ndim - 1](tensor)

    def _reset_parameters(self) -> None:
        """PyTorch's name, which subclasses call and override."""
        Weighted.reset_parameters(self)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output, shaped like `query`, and the weights: (N, L, S), or (N, heads, L, S) unless they are averaged.

        `key_padding_mask` is (N, S) and `attn_mask` is (L, S) or (N * heads, L, S). A boolean mask is True where a key
        is hidden; any other is added to the scores. Memory is linear in the length only with `need_weights=False`.
        `is_causal` applies the causal mask if there is no `attn_mask`, and is otherwise a hint that it is one.
        """
        return F.multi_head_attention_forward(
            query, key, value, self.embed_dim, self.num_heads, self.in_proj_weight, self.in_proj_bias,
            self.bias_k, self.bias_v, self.add_zero_attn, self.dropout, self.out_proj.weight, self.out_proj.bias,
            self.training, key_padding_mask, need_weights, attn_mask,
            not self._qkv_same_embed_dim, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight,
            average_attn_weights=average_attn_weights, is_causal=is_causal, batch_first=self.batch_first,
        )  # fmt: skip
