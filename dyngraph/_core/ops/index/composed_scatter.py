"""The scatters that reduce, composed: for complex numbers, higher derivatives, and a back end without the kernel."""

from typing import NamedTuple

from ...dtypes import promote_types
from ...tensor import Tensor
from ..create.constructors import count_up
from ..define.checks import in_double, is_inexact
from ..pointwise.where import where
from ..reduce.composed_scans import scan
from ..shape.cat import cat
from ..tape.function import with_gradient
from .gather import scatter_sum
from .indices import run_starts


class Routes(NamedTuple):
    """Which of `length` slots along `dim` each element of a source goes to."""

    op: str
    dim: int
    slots: Tensor
    length: int

    def spread(self, vector: Tensor, like: Tensor) -> Tensor:
        """What was computed from an index of one dimension, in a shape that broadcasts with `like`."""
        return vector if vector.ndim > 1 else vector.reshape(len(vector), *(1,) * (like.ndim - 1 - self.dim))

    def own_dim(self) -> int:
        return self.dim if self.slots.ndim > 1 else 0

    def sums(self, source: Tensor) -> Tensor:
        return scatter_sum(self.op, source, self.dim, self.slots, self.length)

    def counts(self, like: Tensor) -> Tensor:
        ones = self.slots.new_ones(self.slots.shape)
        return self.spread(scatter_sum(self.op, ones, self.own_dim(), self.slots, self.length), like)

    def last_senders(self) -> Tensor:
        """For each slot, the position of the last element that goes there, or -1."""
        dim = self.own_dim()
        ordered, order = self.slots.sort(dim)
        ends = run_starts(ordered.flip(dim), dim).flip(dim)
        return scatter_sum(self.op, (order + 1) * ends, dim, ordered, self.length) - 1


def _products(routes: Routes, source: Tensor) -> Tensor:
    """A running product that starts afresh with each slot. Without a division, its gradients are exact at zeros."""

    def multiply(slot: Tensor, product: Tensor, next_slot: Tensor, factor: Tensor) -> tuple[Tensor, Tensor]:
        return next_slot, where(slot.eq(next_slot), product, True) * factor

    dim = routes.dim
    slots, order = routes.slots.sort(dim)
    factors = source.gather(dim, order)
    factors = in_double(factors) if is_inexact(source) else factors
    running = scan(multiply, slots.transpose(0, dim), factors.transpose(0, dim))[1].transpose(0, dim)
    return running.gather(dim, routes._replace(slots=slots).last_senders().clamp_min(0)).to(source.dtype)


def _extremes(routes: Routes, source: Tensor, largest: bool) -> Tensor:
    """In order of merit, the last to arrive is the best. Ties share the gradient."""
    dim, values = routes.dim, source.detach()
    # NaN must come last either way.
    order = (-values).argsort(dim) if values.is_floating_point() and not largest else values.argsort(dim, not largest)
    best = order.gather(dim, routes._replace(slots=routes.slots.gather(dim, order)).last_senders().clamp_min(0))

    def gradient(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
        ties = x.eq(y.gather(dim, routes.slots)) | x.isnan()
        return where(ties, (g / routes.sums(ties.long()).clamp_min(1)).gather(dim, routes.slots), 0)

    return with_gradient(routes.op, values.gather(dim, best), source, gradient)


def combined(op: str, base: Tensor, dim: int, slots: Tensor, source: Tensor, reduce: str, include_self: bool) -> Tensor:
    slots, length = slots.long(), base.size(dim)
    routes = Routes(op, dim, slots, length)
    if reduce == "sum" and include_self:
        return base + routes.sums(source)
    counts = routes.counts(base)
    stays = counts >= 0 if include_self else counts.eq(0)
    if reduce == "sum":
        return where(stays, base, False) + routes.sums(source)
    if reduce == "mean":
        # A total may overflow the dtype although the mean does not.
        wide = promote_types(base.dtype, "float64" if is_inexact(base) else "int64")
        totals = where(stays, base, False).to(wide) + routes.sums(source.to(wide))
        return totals.div(counts + stays, rounding_mode=None if is_inexact(base) else "floor").to(base.dtype)
    # The base joins the source. What is left out of it goes to a spare slot.
    own = where(stays, routes.spread(count_up(op, length, base.device), base), length).expand(base.shape)
    routes = Routes(op, dim, cat([own, routes.spread(slots, base).expand(source.shape)], dim), length + 1)
    source = cat([base, source], dim)
    reduced = _products(routes, source) if reduce == "prod" else _extremes(routes, source, reduce == "amax")
    return reduced.narrow(dim, 0, length).contiguous()
