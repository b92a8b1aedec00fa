"""The embedding layers."""

from typing import Any, Self

from ..._core import DeviceLike, DTypeLike, Tensor, as_float_operand
from .. import functional as F
from .. import init
from ..functional.sparse import padding_row
from ..parameter import Parameter
from .weights import Fill, Weighted, as_size

__all__ = ["Embedding", "EmbeddingBag"]


class _Table(Weighted):
    """Rows that start standard normal, but for the row `padding_idx`, which starts as zeros."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
        *,
        weight_init: Fill | None = None,
    ) -> None:
        super().__init__()
        op = type(self).__name__
        self.num_embeddings = as_size(op, "num_embeddings", num_embeddings)
        self.embedding_dim = as_size(op, "embedding_dim", embedding_dim)
        self.padding_idx = None if padding_idx is None else padding_row(op, padding_idx, num_embeddings)
        self.max_norm = max_norm
        self.norm_type = norm_type
        self.scale_grad_by_freq = scale_grad_by_freq
        self.sparse = sparse
        # A look-up is a product with a one-hot row, so the table is (in, out).
        shape = fans = self.num_embeddings, self.embedding_dim
        if _weight is None:
            self._add_weight("weight", shape, fans, weight_init, device, dtype)
            self.reset_parameters()
        elif as_float_operand(op, _weight).shape != shape or weight_init is not None:
            raise ValueError(f"{op}: a given table needs shape {shape} and no weight_init, got {_weight.shape}")
        else:
            self.weight = Parameter(_weight.to(device=device, dtype=dtype))
            self.weight.fans = fans
            self._fills["weight"] = None
        self.weight.requires_grad_(not _freeze)

    @classmethod
    def from_pretrained(cls, embeddings: Tensor, freeze: bool = True, *options: Any, **named: Any) -> Self:
        """A layer on the memory of a given table. The options are the constructor's, after the sizes."""
        if as_float_operand("from_pretrained", embeddings).ndim != 2:
            raise ValueError(f"from_pretrained: expected a 2-d table, got shape {tuple(embeddings.shape)}")
        named.update(_weight=embeddings)
        return cls(embeddings.size(0), embeddings.size(1), *options, **named).requires_grad_(not freeze)

    def _fill_default(self, name: str, tensor: Tensor) -> None:
        init.normal_(tensor)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx] = 0

    def _repr_table(self, *names: str) -> str:
        settings = self._repr_keywords(
            *names, padding_idx=None, max_norm=None, norm_type=2, scale_grad_by_freq=False, sparse=False
        )
        return f"{self.num_embeddings}, {self.embedding_dim}{', ' if settings else ''}{settings}"


class Embedding(_Table):
    """A table of rows, looked up by `embedding`. They start standard normal, and the row `padding_idx` as zeros."""

    def forward(self, input: Tensor) -> Tensor:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse
        return F.embedding(input, self.weight, self.padding_idx, *options)

    def extra_repr(self) -> str:
        return self._repr_table()


class EmbeddingBag(_Table):
    """A table like `Embedding`'s, whose rows `embedding_bag` pools."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
        *,
        weight_init: Fill | None = None,
    ) -> None:
        options = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        super().__init__(
            num_embeddings, embedding_dim, *options, _weight, False, device, dtype, weight_init=weight_init
        )
        self.mode = mode
        self.include_last_offset = include_last_offset

    @classmethod
    def from_pretrained(cls, embeddings: Tensor, freeze: bool = True, *options: Any, **named: Any) -> Self:
        """A layer on the memory of a given table. The options are the constructor's, from `max_norm` on."""
        # These two come after `_weight` in the constructor.
        named.update(zip(("include_last_offset", "padding_idx")[: len(options[5:])], options[5:], strict=True))
        return super().from_pretrained(embeddings, freeze, *options[:5], **named)

    def forward(self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None) -> Tensor:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse
        return F.embedding_bag(
            input, self.weight, offsets, *options, per_sample_weights, self.include_last_offset, self.padding_idx
        )

    def extra_repr(self) -> str:
        return self._repr_table("mode")
