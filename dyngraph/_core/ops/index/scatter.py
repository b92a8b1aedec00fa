"""Writing and reducing by index: the `scatter` and `index_` families.

Each sends the elements of a source to slots along one dimension. As in `picking`, the index has either the source's
shape, or one dimension: then it sends whole slices. Nothing here depends on the order in which a device works.
"""

import operator
from typing import NamedTuple

from ...dtypes import check_storable, promote_types
from ...layout import normalize_dim
from ...tensor import Tensor, is_recording, is_tracked
from ..create.constructors import count_up
from ..define import op
from ..define.checks import as_tensor_operand, in_double, is_inexact
from ..pointwise.where import where
from ..reduce.scans import scan
from ..shape.cat import cat
from ..sort.order import searchsorted
from ..tape.function import with_gradient
from .gather import adds_in_place, checked_index, scatter_sum, take_slices, wrap_indices, write_picked
from .indices import as_source, guard_indices, guard_indices_in_place, run_starts, with_a_dimension

REDUCTIONS = ("sum", "prod", "mean", "amax", "amin")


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


def _last_with_same_slot(slots: Tensor, dim: int) -> Tensor:
    """For each element, the position of the last one that goes where it goes."""
    dim = dim if slots.ndim > 1 else 0
    lines = slots.transpose(dim, -1)
    ordered, order = lines.sort()
    return order.gather(-1, searchsorted(ordered, lines, right=True) - 1).transpose(dim, -1)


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


def _combined(base: Tensor, routes: Routes, source: Tensor, reduce: str, include_self: bool) -> Tensor:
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
    op, dim, slots, length = routes
    own = where(stays, routes.spread(count_up(op, length, base.device), base), length).expand(base.shape)
    routes = Routes(op, dim, cat([own, routes.spread(slots, base).expand(source.shape)], dim), length + 1)
    source = cat([base, source], dim)
    reduced = _products(routes, source) if reduce == "prod" else _extremes(routes, source, reduce == "amax")
    return reduced.narrow(dim, 0, length).contiguous()


def send(
    op: str,
    target: Tensor,
    dim: int,
    slots: Tensor,
    source: Tensor,
    reduce: str | None = None,
    include_self: bool = True,
    width: int = 1,
) -> None:
    """Write or reduce into the target, at a cost that follows the source. `width` dimensions count as one."""
    if reduce == "sum" and include_self and adds_in_place(target):
        return write_picked(op, target, dim, width, slots, source, True)
    last = None
    if reduce is not None and source.numel():
        if 8 * source.numel() >= target.numel():
            base = target.flatten(dim, dim + width - 1)
            result = _combined(base, Routes(op, dim, slots.long(), base.size(dim)), source, reduce, include_self)
            target.copy_(guard_indices(op, result, slots).view(target.shape))
            return None
        # The named places are reduced in a copy, each in the place of its last sender.
        named = target.gather(dim, slots) if slots.ndim > 1 else take_slices(op, target, dim, slots, width)
        last = _last_with_same_slot(slots, dim)
        source = _combined(named, Routes(op, dim, last, source.size(dim)), source, reduce, include_self)
    if is_tracked(source) and is_recording() and source.size(dim) > 1:
        # Only the write that lasts gets a gradient.
        routes = Routes(op, dim, _last_with_same_slot(slots, dim) if last is None else last, source.size(dim))
        own = routes.spread(count_up(op, routes.length, source.device), source)
        source = where(routes.spread(routes.slots, source).eq(own), source, 0)
    return write_picked(op, target, dim, width, slots, source, False)


def _repeated(op: str, value: Tensor | float, like: Tensor, shape: tuple[int, ...]) -> Tensor:
    """A number or a 0-d tensor, as a source of that shape."""
    if not isinstance(value, Tensor):
        check_storable(op, value, like.dtype)
        return like.new_full((), value).expand(shape)
    if value.ndim:
        raise RuntimeError(f"{op}: the value must be a number or a 0-d tensor, got shape {tuple(value.shape)}")
    if value.is_complex() and not like.is_complex():
        raise RuntimeError(f"{op}: a {value.dtype.name} value cannot be stored in a {like.dtype.name} tensor")
    return value.to(like).expand(shape)


def _checked(op: str, reduce: str) -> str:
    reduce = {"max": "amax", "min": "amin"}.get(reduce, reduce)
    if reduce not in REDUCTIONS:
        raise RuntimeError(f"{op}: reduce must be one of {REDUCTIONS}, got {reduce!r}")
    return reduce


def _scatter(
    op: str, input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str | None, include_self: bool = True
) -> Tensor:
    axis = normalize_dim(op, dim, input.ndim)
    base, slots, source = map(with_a_dimension, (input, checked_index(op, index), as_source(op, src, input)))
    if slots.numel() == 0:
        # Nothing changes, but the source still gets its gradient.
        return input.add_(source.reshape(-1)[:0].sum()) if is_tracked(source) else input
    limits = (*base.shape[:axis], slots.numel(), *base.shape[axis + 1 :])
    if not slots.ndim == base.ndim == source.ndim or any(map(operator.gt, slots.shape, map(min, limits, source.shape))):
        raise RuntimeError(
            f"{op}: an index of shape {tuple(index.shape)} does not fit an input of shape {tuple(input.shape)} "
            f"and a source of shape {tuple(src.shape)} at dim={dim}"
        )
    if source.shape != slots.shape:
        source = source[tuple(map(slice, slots.shape))]
    region = (*slots.shape[:axis], base.size(axis), *slots.shape[axis + 1 :])
    if base.shape != region:
        base = base[tuple(map(slice, region))]
    send(op, base, axis, slots, source, reduce, include_self)
    return input


@op(in_place="writes", out=True)
def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | float | None = None,
    *,
    value: float | None = None,
    reduce: str | None = None,
) -> Tensor:
    """For dim=0, `out[index[i][j]][j] = src[i][j]`. Of several writes the last wins, and only it gets a gradient.

    The source may be a number. `reduce` may be "add" or "multiply".
    """
    given = value if src is None else src
    if given is None or (src is not None and value is not None):
        raise TypeError(f"scatter: expected either src or value, got src={src} and value={value}")
    if reduce not in (None, "add", "multiply"):
        raise RuntimeError(f"scatter: reduce must be 'add' or 'multiply', got {reduce!r}")
    if not isinstance(given, Tensor):
        given = _repeated("scatter", given, input, checked_index("scatter", index).shape)
    return _scatter("scatter", input, dim, index, given, reduce and {"add": "sum", "multiply": "prod"}[reduce])


@op(in_place="writes", out=True)
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """For dim=0, `out[index[i][j]][j] += src[i][j]`."""
    return _scatter("scatter_add", input, dim, index, src, "sum")


@op(in_place="writes", out=True)
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """Like `scatter`, but all that meets in an element is reduced by "sum", "prod", "mean", "amax" or "amin"."""
    return _scatter("scatter_reduce", input, dim, index, src, _checked("scatter_reduce", reduce), include_self)


def _slices_of(op: str, input: Tensor, dim: int, index: Tensor) -> tuple[Tensor, int, Tensor, tuple[int, ...]]:
    """The target, the dimension and the slots, and the shape of the slices that they name."""
    axis = normalize_dim(op, dim, input.ndim)
    base, slots = with_a_dimension(input), with_a_dimension(checked_index(op, index))
    if slots.ndim > 1:
        raise IndexError(f"{op}: the index must be a vector, got shape {tuple(index.shape)}")
    return base, axis, slots, (*base.shape[:axis], len(slots), *base.shape[axis + 1 :])


def _send_slices(
    op: str, input: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str | None, include_self: bool = True
) -> Tensor:
    base, axis, slots, wanted = _slices_of(op, input, dim, index)
    slices = with_a_dimension(as_source(op, source, input))
    if slices.shape != wanted:
        raise RuntimeError(f"{op}: expected a source of shape {wanted}, got {tuple(source.shape)}")
    send(op, base, axis, slots, slices, reduce, include_self)
    return input


@op(in_place="writes", out=True)
def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    """For dim=0, `out[index[i]] += alpha * source[i]`."""
    if alpha != 1:
        integers = not is_inexact(as_tensor_operand("index_add", source))
        if integers and alpha % 1:
            raise RuntimeError(f"index_add: alpha must be whole for a {source.dtype.name} source, got {alpha}")
        source = source * (source.new_full((), alpha) if integers else alpha)
    return _send_slices("index_add", input, dim, index, source, "sum")


@op(in_place="writes", out=True)
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """For dim=0, `out[index[i]] = source[i]`. Of several writes the last wins, and only it gets a gradient."""
    return _send_slices("index_copy", input, dim, index, source, None)


@op(in_place="writes", out=True)
def index_reduce(
    input: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`scatter_reduce` of whole slices, by a vector of indices."""
    return _send_slices("index_reduce", input, dim, index, source, _checked("index_reduce", reduce), include_self)


@op(in_place="writes")
def index_fill(input: Tensor, dim: int, index: Tensor, value: Tensor | float) -> Tensor:
    """For dim=0, `out[index[i]] = value`, which is a number or a 0-d tensor. Negative indices count from the end."""
    op = "index_fill"
    base, axis, slots, shape = _slices_of(op, input, dim, index)
    if value is None:
        raise TypeError(f"{op}: the value must be a number or a 0-d tensor, got None")
    send(op, base, axis, wrap_indices(op, slots, base.size(axis)), _repeated(op, value, input, shape))
    return guard_indices_in_place(op, input, index)


@op(in_place="writes")
def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """A copy with the source's elements at positions of the flattened tensor, or added there with `accumulate`."""
    slots, values = checked_index("put", index).reshape(-1), as_source("put", source, input).reshape(-1)
    if len(slots) != len(values):
        raise IndexError(f"put: got {len(slots)} positions for {len(values)} values")
    base, slots = with_a_dimension(input), wrap_indices("put", slots, input.numel())
    send("put", base, 0, slots, values, "sum" if accumulate else None, width=base.ndim)
    return guard_indices_in_place("put", input, index)
