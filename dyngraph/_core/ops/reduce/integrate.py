"""Areas under sampled curves."""

from ...tensor import Tensor
from ..define import op
from ..define.checks import floated, widened
from ..pointwise.operation import OPERATIONS


def _trapezoids(op: str, y: Tensor, x: Tensor | None, dx: float | None, dim: int) -> Tensor:
    """The area between each pair of neighbours, along the last dimension."""
    heights = widened(floated(op, y)).movedim(dim, -1)
    if x is not None and dx is not None:
        raise TypeError(f"{op}: give either x or dx={dx}")
    widths: Tensor | float = 1 if dx is None else dx
    if x is not None:
        points = widened(floated(op, x))
        if points.ndim != 1:
            points = points[(None,) * (y.ndim - x.ndim)].movedim(dim, -1)
        if points.shape[-1:] != heights.shape[-1:]:
            raise RuntimeError(f"{op}: x of shape {tuple(x.shape)} does not fit y of {tuple(y.shape)} at dim={dim}")
        widths = points.diff()
    return OPERATIONS["trapezoid"].run(heights[..., 1:], heights[..., :-1], widths)


def _like_samples(areas: Tensor, y: Tensor, x: Tensor | None) -> Tensor:
    """Half types come back from float32."""
    halves = y.is_floating_point() and y.element_size() == 2 and (x is None or x.dtype is y.dtype)
    return areas.to(y.dtype) if halves else areas


@op(at="dyngraph", aliases="trapz", complex=True)
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1) -> Tensor:
    """The integral along a dimension by the trapezoidal rule, at the points `x` or at points `dx` apart."""
    return _like_samples(_trapezoids("trapezoid", y, x, dx, dim).sum(-1), y, x)


@op(at="dyngraph", complex=True)
def cumulative_trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1) -> Tensor:
    """`trapezoid` up to each point but the first."""
    areas = _trapezoids("cumulative_trapezoid", y, x, dx, dim).cumsum(-1)
    return _like_samples(areas.movedim(-1, dim).contiguous(), y, x)
