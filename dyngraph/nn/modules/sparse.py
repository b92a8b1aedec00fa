"""The embedding layer."""

from typing import Any, Self

from ..._core.ops.checks import as_float_operand
from ..._core.ops.factories import DeviceLike, DTypeLike
from ..._core.tensor import Tensor
from ..functional.sparse import embedding, padding_row
from ..parameter import Parameter
from .weights import Fill, Weighted, as_size

__all__ = ["Embedding"]


class Embedding(Weighted):
    """A table of rows, looked up by `embedding`. They start standard normal, and the row `padding_idx` as zeros."""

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
        self.num_embeddings = as_size("Embedding", "num_embeddings", num_embeddings)
        self.embedding_dim = as_size("Embedding", "embedding_dim", embedding_dim)
        self.padding_idx = None if padding_idx is None else padding_row("Embedding", padding_idx, num_embeddings)
        self.max_norm = max_norm
        self.norm_type = norm_type
        self.scale_grad_by_freq = scale_grad_by_freq
        self.sparse = sparse
        # A look-up is a product with a one-hot row, so the table is (in, out).
        shape = fans = self.num_embeddings, self.embedding_dim
        if _weight is None:
            self._add_weight("weight", shape, fans, weight_init, device, dtype)
            self.reset_parameters()
        elif as_float_operand("Embedding", _weight).shape != shape or weight_init is not None:
            raise ValueError(f"Embedding: a given table needs shape {shape} and no weight_init, got {_weight.shape}")
        else:
            self.weight = Parameter(_weight.to(device=device, dtype=dtype))
            self.weight.fans = fans
            self._fills["weight"] = None
        self.weight.requires_grad_(not _freeze)

    @classmethod
    def from_pretrained(cls, embeddings: Tensor, freeze: bool = True, *options: Any, **named: Any) -> Self:
        """A layer on the memory of a given table. The options are the constructor's, from `padding_idx` on."""
        if as_float_operand("from_pretrained", embeddings).ndim != 2:
            raise ValueError(f"from_pretrained: expected a 2-d table, got shape {tuple(embeddings.shape)}")
        named.update(_weight=embeddings, _freeze=freeze)
        return cls(embeddings.size(0), embeddings.size(1), *options, **named)

    def _fill_default(self, name: str, tensor: Tensor) -> None:
        tensor.normal_()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx] = 0

    def forward(self, input: Tensor) -> Tensor:
        return embedding(input, self.weight, self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq)

    def extra_repr(self) -> str:
        unusual = self._repr_keywords(
            padding_idx=None, max_norm=None, norm_type=2, scale_grad_by_freq=False, sparse=False
        )
        return f"{self.num_embeddings}, {self.embedding_dim}{', ' if unusual else ''}{unusual}"
