"""What the operations on indices and order share."""

from ...tensor import Tensor
from ..pointwise.operation import OPERATIONS
from ..shape.cat import cat, stack

_QUOTIENT, _REMAINDER = OPERATIONS["floor_divide"].run, OPERATIONS["remainder"].run


def with_a_dimension(input: Tensor) -> Tensor:
    """A 0-d tensor counts as a vector of one element."""
    return input if input.ndim else input.unsqueeze(0)


def run_starts(ordered: Tensor, dim: int) -> Tensor:
    """Where an element differs from the one before it along a dimension. The first always does."""
    count = ordered.size(dim)
    if count <= 1:
        return ordered.new_ones(ordered.shape, dtype="bool")
    changes = ordered.narrow(dim, 1, count - 1).ne(ordered.narrow(dim, 0, count - 1))
    return cat([changes.new_ones(changes.narrow(dim, 0, 1).shape), changes], dim)


def last_with_same_slot(slots: Tensor, dim: int) -> Tensor:
    """For each element, the position of the last one that goes where it goes."""
    dim = dim if slots.ndim > 1 else 0
    ordered, order = slots.sort(dim)
    ends = run_starts(ordered.flip(dim), dim)
    # Walking backwards, the latest end of a run is that of the element's own.
    latest = ends.cumsum(dim).mul_(ends).cummax(dim).indices
    backwards = order.flip(dim)
    return order.scatter(dim, backwards, backwards.gather(dim, latest))


def coordinates(positions: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Of flat positions, one row each."""
    columns: list[Tensor] = []
    for size in reversed(shape[1:]):
        # The rows themselves, since the operators would check each time that the divisor is not zero.
        columns.insert(0, _REMAINDER(positions, max(size, 1)))
        positions = _QUOTIENT(positions, max(size, 1))
    return stack([positions, *columns], 1) if shape else positions.new_empty(len(positions), 0)
