"""Which rows of a table were looked up with `sparse=True`, as a sparse gradient's indices would tell.

Gradients are dense, so a row that was looked up, and whose gradient starts with a zero, starts with a negative zero.
That mark changes no value, survives scaling and clipping, and is gone however the gradient is cleared.
"""

import weakref

from ..._core import Tensor, is_batched, of_all_examples, where, with_gradient


class _Lookups:
    """Follows one table through backward passes. Those of `autograd.grad` never get as far as `mark`."""

    def __init__(self, table: Tensor) -> None:
        self.table = weakref.ref(table)
        self.arriving: list[Tensor] = []
        self.rows: Tensor | None = None
        table.register_hook(self.collect)
        table.register_post_accumulate_grad_hook(self.mark)

    def marked(self, grad: Tensor) -> Tensor:
        """The rows that were looked up since the gradient was last cleared, of those that start with a zero."""
        first = grad.detach()[:, 0]
        marks = first.signbit()
        if self.rows is None or self.rows.shape != marks.shape:
            return marks.zero_()
        rows = self.rows.to(marks.device)
        # A negative factor moves the marks to the other rows.
        negated = (marks & ~rows & (first == 0)).any()
        return rows & (marks | negated)

    def collect(self, grad: Tensor) -> None:
        """Runs before the gradient is added to `.grad`, since that erases the earlier marks."""
        table, indices, self.arriving = self.table(), self.arriving, []
        earlier = None if table is None else table.grad
        # One more row stands for the padding.
        rows = grad.new_zeros(len(grad) + 1, dtype="bool")
        if earlier is not None:
            rows[:-1] = self.marked(earlier) | earlier.detach()[:, 0].ne(0)
        for index in indices:
            rows[index.reshape(-1)] = True
        self.rows = rows[:-1]

    def mark(self, table: Tensor) -> None:
        # An earlier hook may have taken the step and dropped the gradient.
        if table.grad is not None and self.rows is not None:
            first = table.grad.detach()[:, 0]
            zeros = first.new_zeros(len(first))
            first.copy_(where(first == 0, where(self.rows, -zeros, zeros), first))


# By the table's id. As an attribute it would be copied with the table, though its hooks are not.
_FOLLOWED: dict[int, _Lookups] = {}


def noting_rows(op: str, rows: Tensor, table: Tensor, index: Tensor, padding_idx: int | None) -> Tensor:
    """`rows`, which come from `table`, such that backward marks those that `index` names in its gradient."""
    if not (rows.requires_grad and table.is_leaf and rows.numel()):
        return rows
    if (lookups := _FOLLOWED.get(id(table))) is None:
        lookups = _FOLLOWED[id(table)] = _Lookups(table)
        weakref.finalize(table, _FOLLOWED.pop, id(table), None)
    noted = index.to(dtype="int64", copy=True)
    if padding_idx is not None:
        noted.masked_fill_(noted == padding_idx % len(table), len(table))
    if not is_batched(table):
        noted = of_all_examples(noted)

    def note(g: Tensor) -> Tensor:
        lookups.arriving.append(noted)
        return g

    return with_gradient(op, rows.detach(), rows, note, tangent=lambda t: t)


def used_rows(table: Tensor, grad: Tensor) -> Tensor:
    """Whether each row was looked up or has a gradient that is not all zero, in a shape that broadcasts to `grad`."""
    used = grad.ne(0) if grad.ndim < 2 else grad.ne(0).any(tuple(range(1, grad.ndim)), True)
    if id(table) in _FOLLOWED and table.grad is not None:
        used |= _FOLLOWED[id(table)].marked(table.grad).unsqueeze(1)
    return used
