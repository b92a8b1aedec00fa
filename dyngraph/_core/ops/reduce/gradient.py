"""Slopes of sampled functions."""

from collections.abc import Sequence

from ...layout import normalize_dim
from ...signatures import Dims
from ...tensor import Tensor
from ..create.tensor_types import result_type
from ..define import op
from ..define.checks import Operand, as_tensor_operand, floated, widened
from ..shape.cat import cat


def _slopes(y: Tensor, axis: int, spacing: Operand, edge_order: int) -> Tensor:
    """The slope of the parabola through each point and its neighbours."""
    count = y.size(axis)
    if count <= edge_order:
        raise RuntimeError(f"gradient: edge_order={edge_order} needs at least {edge_order + 1} points, got {count}")
    if isinstance(spacing, Tensor) and spacing.ndim:
        if spacing.shape != (count,):
            raise RuntimeError(f"gradient: coordinates of shape {tuple(spacing.shape)} do not fit {count} points")
        widths = widened(spacing).diff().view(-1, *[1] * (y.ndim - 1 - axis))
        chords, share = y.diff(dim=axis) / widths, widths[:-1] / (widths[:-1] + widths[1:])
        inner = chords.narrow(axis, 0, count - 2) * (1 - share) + chords.narrow(axis, 1, count - 2) * share
        first, last = chords.narrow(axis, 0, 1), chords.narrow(axis, -1, 1)
    else:
        inner = (y.narrow(axis, 2, count - 2) - y.narrow(axis, 0, count - 2)) / (2 * spacing)
        first, last = ((y.narrow(axis, at + 1, 1) - y.narrow(axis, at, 1)) / spacing for at in (0, -2))
    if edge_order == 2:
        # A parabola's chord has the mean of the slopes at its ends.
        first, last = 2 * first - inner.narrow(axis, 0, 1), 2 * last - inner.narrow(axis, -1, 1)
    return cat([first, inner, last], axis)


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
        results.append(_slopes(widened(input.to(dtype)), axis, step, edge_order).to(dtype))
    return tuple(results)
