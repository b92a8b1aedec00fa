"""The distinct rows of a matrix, for a back end without `find_distinct`."""

from ...tensor import Tensor
from ..create.constructors import count_up
from ..index.advanced import flat_nonzero
from ..index.gather import scatter_sum
from ..index.indices import run_starts
from ..shape.cat import cat


def distinct_rows(
    op: str, rows: Tensor, sort: bool, return_inverse: bool, return_counts: bool
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """The first row of each group, the group of each row, and the groups' sizes."""
    order = inverse = counts = None
    if sort:
        order = count_up(op, len(rows), rows.device)
        # Stable sorts, from the last column to the first, give the order of a dictionary.
        for column in reversed(rows.unbind(1)):
            order = order.gather(0, column.gather(0, order).argsort())
        rows = rows.index_select(0, order)
    starts = run_starts(rows, 0).any(1)
    starts[:1] = True
    firsts = flat_nonzero(starts)
    if return_inverse:
        inverse = starts.cumsum(0) - 1
        inverse = inverse if order is None else scatter_sum(op, inverse, 0, order, len(rows))
    if return_counts:
        counts = cat([firsts[1:], firsts.new_full((1,), len(rows))])[: len(firsts)] - firsts
    return firsts if order is None else order.gather(0, firsts), inverse, counts
