"""Slopes of sampled functions."""

from collections.abc import Sequence

from ...layout import normalize_dim
from ...signatures import Dims
from ...tensor import Tensor
from ..create.tensor_types import result_type
from ..define import op
from ..define.checks import Operand, as_tensor_operand, floated, widened
from ..shape.cat import cat


def _slopes(y: Tensor, spacing: Operand, edge_order: int) -> Tensor:
    """Along the last dimension: the slope of the parabola through each point and its neighbours."""
    count = y.size(-1)
    if count <= edge_order:
        raise RuntimeError(f"gradient: edge_order={edge_order} needs at least {edge_order + 1} points, got {count}")
    if isinstance(spacing, Tensor) and spacing.ndim:
        if spacing.shape != (count,):
            raise RuntimeError(f"gradient: coordinates of shape {tuple(spacing.shape)} do not fit {count} points")
        widths = widened(spacing).diff()
        chords, before, after = y.diff() / widths, widths[:-1], widths[1:]
        share = before / (before + after)
        inner = chords[..., :-1] * (1 - share) + chords[..., 1:] * share
    else:
        chords, inner = y.diff() / spacing, (y[..., 2:] - y[..., :-2]) / (2 * spacing)
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        # A parabola's chord has the mean of the slopes at its ends.
        first, last = 2 * first - inner[..., :1], 2 * last - inner[..., -1:]
    return cat([first, inner, last], -1)


@op(at="dyngraph", complex=True)
def gradient(
    input: Tensor, *, spacing: Operand | Sequence[Operand] | None = None, dim: Dims = None, edge_order: int = 1
) -> tuple[Tensor, ...]:
    """The slopes along some dimensions or all, by central differences, and at the edges by one-sided ones.

    `spacing` is one distance between the samples, or for each dimension a distance or a vector of coordinates.
    """
    ndim = as_tensor_operand("gradient", input).ndim
    asked = range(ndim) if dim is None else dim if isinstance(dim, Sequence) else [dim]
    dims = [normalize_dim("gradient", each, ndim) for each in asked]
    spacings = spacing if isinstance(spacing, Sequence) else [1 if spacing is None else spacing] * len(dims)
    if len(set(dims)) != len(dims) or len(spacings) != len(dims):
        raise RuntimeError(f"gradient: expected distinct dims and a spacing for each, got {len(spacings)} for {dims}")
    if edge_order not in (1, 2):
        raise RuntimeError(f"gradient: edge_order must be 1 or 2, got {edge_order}")
    results = []
    for axis, step in zip(dims, spacings, strict=True):
        dtype = floated("gradient", input.new_empty(0, dtype=result_type(input, step))).dtype
        slopes = _slopes(widened(input.to(dtype)).movedim(axis, -1), step, edge_order)
        results.append(slopes.movedim(-1, axis).contiguous().to(dtype))
    return tuple(results)
