"""Where a sparse tensor has entries. Tensors share a pattern, and with it what was sorted for their products."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from .._core import Tensor, arange, cat, searchsorted, stack


class Compressed(NamedTuple):
    """The entries of a matrix, grouped by row or by column."""

    order: Tensor | None  # None if they are in that order already
    starts: Tensor  # where each group begins, and the last one ends
    others: Tensor  # the other index of each entry, in that order


def linear_keys(indices: Tensor, sizes: Sequence[int]) -> Tensor:
    """Each column of indices as a position in row-major order."""
    keys = indices[0] if sizes else indices.new_zeros(indices.size(1))
    for dim in range(1, len(sizes)):
        keys = keys * sizes[dim] + indices[dim]
    return keys


def _sorting(keys: Tensor) -> Tensor | None:
    return None if (keys[1:] >= keys[:-1]).all() else keys.argsort(stable=True)


def in_order(values: Tensor, order: Tensor | None, dim: int = 0) -> Tensor:
    return values if order is None else values.index_select(dim, order)


class Pattern:
    """int64 indices of shape (sparse dimensions, entries), within `sizes`. Coalesced ones are sorted and distinct."""

    def __init__(self, indices: Tensor, sizes: Sequence[int], is_coalesced: bool = False) -> None:
        self._indices = indices.contiguous()
        self._version = self._indices._version
        self.sizes, self.count = tuple(sizes), indices.size(1)
        self.is_coalesced = is_coalesced or self.count < 2
        self._compressed: dict[int, Compressed] = {}
        self._permuted: dict[tuple[int, ...], Pattern] = {}

    @property
    def indices(self) -> Tensor:
        if self._indices._version != self._version:
            raise RuntimeError("a sparse tensor's indices were changed in place; clone them, and make a new tensor")
        return self._indices

    @property
    def keys(self) -> Tensor:
        return linear_keys(self.indices, self.sizes)

    def matches(self, other: "Pattern") -> bool:
        return self is other or (self.sizes == other.sizes and self.indices.equal(other.indices))

    def merged(self) -> tuple["Pattern", Tensor | None]:
        """The coalesced pattern, and the place in it of each entry: None if that is the place that the entry has."""
        return (self, None) if self.is_coalesced else self._merged

    @cached_property
    def _merged(self) -> tuple["Pattern", Tensor | None]:
        keys = self.keys
        order = _sorting(keys)
        keys = in_order(keys, order)
        is_new = keys[1:] != keys[:-1]
        if order is None and is_new.all():
            return Pattern(self.indices, self.sizes, True), None
        is_new = cat([is_new.new_ones(1), is_new])
        places = is_new.cumsum(0) - 1
        if order is not None:
            places = places.scatter(0, order, places)
        return Pattern(in_order(self.indices, order, 1)[:, is_new], self.sizes, True), places

    def compressed(self, dim: int) -> Compressed:
        indices = self.indices
        if dim not in self._compressed:
            order = _sorting(indices[dim])
            starts = searchsorted(in_order(indices[dim], order), arange(self.sizes[dim] + 1, device=indices.device))
            self._compressed[dim] = Compressed(order, starts, in_order(indices[1 - dim], order))
        return self._compressed[dim]

    def permuted(self, dims: tuple[int, ...]) -> "Pattern":
        if dims == tuple(range(len(dims))):
            return self
        if dims not in self._permuted:
            self._permuted[dims] = Pattern(stack([self.indices[dim] for dim in dims]), [self.sizes[d] for d in dims])
        return self._permuted[dims]
