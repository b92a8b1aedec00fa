"""Areas under sampled curves."""

from ...tensor import Tensor
from ..define import op
from ..define.checks import floated, widened
from ..pointwise.operation import OPERATIONS


def _trapezoids(op: str, y: Tensor, x: Tensor | None, dx: float | None, dim: int) -> tuple[Tensor, int]:
    """The area between each pair of neighbours, and their dimension, counted from the last."""
    heights = widened(floated(op, y))
    count, axis = heights.size(dim), dim % y.ndim - y.ndim
    if x is not None and dx is not None:
        raise TypeError(f"{op}: give either x or dx={dx}")
    widths: Tensor | float = 1 if dx is None else dx
    if x is not None:
        points = widened(floated(op, x))
        if points.ndim == 1:
            points = points.view(len(points), *[1] * (-1 - axis))
        elif points.ndim != y.ndim:
            points = points[(None,) * (y.ndim - x.ndim)].movedim(dim, axis)
        if points.size(axis) != count:
            raise RuntimeError(f"{op}: x of shape {tuple(x.shape)} does not fit y of {tuple(y.shape)} at dim={dim}")
        widths = points.diff(dim=axis)
    later, earlier = (heights.narrow(axis, start, max(count - 1, 0)) for start in (min(count, 1), 0))
    return OPERATIONS["trapezoid"].run(later, earlier, widths), axis


def _like_samples(areas: Tensor, y: Tensor, x: Tensor | None) -> Tensor:
    """Half types come back from float32."""
    halves = y.is_floating_point() and y.element_size() == 2 and (x is None or x.dtype is y.dtype)
    return areas.to(y.dtype) if halves else areas


@op(at="dyngraph", aliases="trapz", complex=True)
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1) -> Tensor:
    """The integral along a dimension by the trapezoidal rule, at the points `x` or at points `dx` apart."""
    areas, axis = _trapezoids("trapezoid", y, x, dx, dim)
    return _like_samples(areas.sum(axis), y, x)


@op(at="dyngraph", complex=True)
def cumulative_trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1) -> Tensor:
    """`trapezoid` up to each point but the first."""
    areas, axis = _trapezoids("cumulative_trapezoid", y, x, dx, dim)
    return _like_samples(areas.cumsum(axis), y, x)
