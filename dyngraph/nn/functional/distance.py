"""Lengths, angles and distances of vectors."""

from collections.abc import Sequence

from ..._core import (
    Tensor,
    as_inexact_operand,
    as_tensor_operand,
    broadcast_shapes,
    op,
    promote_types,
    widened,
)
from ..._core import pdist as pdist  # Stored pickles name it here.


def _unit(x: Tensor, p: float, dim: int | Sequence[int] | None, eps: float) -> Tensor:
    return x / x.norm(p, dim, True).clamp_min(eps)


@op(name="normalize", at="", out=True, autocast="float32 on cuda", complex=True)
def _normalize(input: Tensor, p: float, dim: int | Sequence[int] | None, eps: float) -> Tensor:
    return _unit(widened(as_inexact_operand("normalize", input)), p, dim, eps).to(input.dtype)


@op(at="nn.functional", complex=True)
def normalize(
    input: Tensor, p: float = 2.0, dim: int | Sequence[int] | None = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    """The input over its p-norm along `dim`, or over `eps` where the norm is smaller."""
    # As in PyTorch, this `out` may be positional.
    return _normalize(input, p, dim, eps, out=out)  # type: ignore[call-arg]


@op(at="nn.functional dyngraph", autocast="float32 on cuda")
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`, after broadcasting. A length counts as at least `eps`."""
    op = "cosine_similarity"
    dtype = promote_types(as_tensor_operand(op, x1).dtype, as_tensor_operand(op, x2).dtype)
    if not dtype.is_floating_point or not eps >= 0:
        raise RuntimeError(f"{op}: expected floating-point vectors and an eps of at least 0, got {dtype.name}, {eps}")
    shape = broadcast_shapes(x1.shape, x2.shape)

    def unit(x: Tensor) -> Tensor:
        # Only the vectors' own dimension is expanded, so comparing all pairs normalises each vector once.
        x = widened(x.to(dtype)).reshape((1,) * (len(shape) - x.ndim) + x.shape)
        if shape and x.size(dim) != shape[dim]:
            x = x.expand([size if axis == dim % len(shape) else -1 for axis, size in enumerate(shape)])
        return _unit(x, 2, dim, eps)

    return (unit(x1) * unit(x2)).sum(dim).to(dtype)


@op(at="nn.functional dyngraph", autocast="float32 on cuda", complex=True)
def pairwise_distance(x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Tensor:
    """The p-norm of x1 - x2 + eps along the last dimension."""
    op = "pairwise_distance"
    lengths = (widened(as_tensor_operand(op, x1)) - widened(as_tensor_operand(op, x2)) + eps).norm(p, -1, keepdim)
    dtype = promote_types(x1.dtype, x2.dtype)
    return lengths.to(dtype) if dtype.is_floating_point else lengths
