"""What reductions do with their `dim` and `keepdim`."""

from ...layout import normalize_dims
from ...signatures import Dims
from ...tensor import Tensor
from ..define.checks import as_ints, as_tensor_operand
from ..shape.complex_views import view_as_real


def checked_dims(op: str, input: Tensor, dim: Dims) -> Dims:
    """Checked dimensions that a gradient may read later, whatever becomes of the caller's list."""
    dims = normalize_dims(op, dim, as_tensor_operand(op, input).ndim)
    return None if dim is None else dims


def over_parts(input: Tensor, dims: Dims) -> tuple[Tensor, Dims]:
    """A complex tensor as a real one, and checked dimensions with the new last one among them."""
    return view_as_real(input), None if dims is None else tuple({*as_ints(dims), input.ndim})


def drop_reduced(op: str, kept: Tensor, dims: Dims, keepdim: bool) -> Tensor:
    # `x.amax(0, 1)` was meant to name two dimensions.
    if not isinstance(keepdim, bool):
        raise TypeError(f"{op}: keepdim must be True or False, got {keepdim!r}")
    return kept if keepdim else kept.squeeze(dims)
