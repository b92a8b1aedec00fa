"""Shape operations that are composed of views and copies."""

import operator
from collections.abc import Callable, Sequence

from ...layout import normalize_dim, normalize_dims, normalize_shape
from ...signatures import Shape
from ...tensor import Tensor
from ..create.constructors import count_up
from ..define import op
from ..define.checks import as_tensor_operand
from ..pointwise.arithmetic import where
from .slicing import split


@op(at="Tensor")
def view_as(self: Tensor, other: Tensor) -> Tensor:
    """`view` in another tensor's shape."""
    return self.view(as_tensor_operand("view_as", other).shape)


@op(at="Tensor")
def reshape_as(self: Tensor, other: Tensor) -> Tensor:
    """`reshape` to another tensor's shape."""
    return self.reshape(as_tensor_operand("reshape_as", other).shape)


@op(at="Tensor")
def expand_as(self: Tensor, other: Tensor) -> Tensor:
    """`expand` to another tensor's shape."""
    return self.expand(as_tensor_operand("expand_as", other).shape)


@op
def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """`expand`, as a function."""
    return as_tensor_operand("broadcast_to", input).expand(size)


@op(aliases="moveaxis")
def movedim(input: Tensor, source: Shape, destination: Shape) -> Tensor:
    """Move dimensions to new places; the others keep their order."""
    ndim = as_tensor_operand("movedim", input).ndim
    old, new = (
        [normalize_dim("movedim", dim, ndim) for dim in (dims if isinstance(dims, Sequence) else [dims])]
        for dims in (source, destination)
    )
    if not len(set(old)) == len(old) == len(new) == len(set(new)):
        raise RuntimeError(f"movedim: {source} and {destination} must name equally many dimensions, each once")
    order = [dim for dim in range(ndim) if dim not in old]
    for place, dim in sorted(zip(new, old, strict=True)):
        order.insert(place, dim)
    return input.permute(order[:ndim])


@op
def flip(input: Tensor, *axes: Shape, dims: Shape | None = None) -> Tensor:
    """A copy in reverse order along the given dimensions."""
    ndim = as_tensor_operand("flip", input).ndim
    given = axes if dims is None else (*axes, dims)
    named = given[0] if len(given) == 1 and isinstance(given[0], Sequence) else given
    flipped = normalize_dims("flip", named, ndim) if named else ()
    return input[tuple(slice(None, None, -1 if dim in flipped else 1) for dim in range(ndim))].clone()


@op(at="Tensor")
def repeat(self: Tensor, *sizes: Shape, repeats: Shape | None = None) -> Tensor:
    """A copy, tiled so many times along each dimension. Extra counts add leading dimensions."""
    counts = normalize_shape("repeat", sizes if repeats is None else (*sizes, repeats))
    if len(counts) < self.ndim:
        raise RuntimeError(f"repeat: {counts} has fewer counts than shape {tuple(self.shape)} has dimensions")
    result = self.reshape((1,) * (len(counts) - self.ndim) + self.shape)
    for dim, count in enumerate(counts):
        if count != 1:
            shape = result.shape
            result = result.unsqueeze(dim).expand(*shape[:dim], count, *shape[dim:]).flatten(dim, dim + 1)
    return result.clone()


def _triangle(op: str, input: Tensor, diagonal: int, keeps: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    if as_tensor_operand(op, input).ndim < 2:
        raise RuntimeError(f"{op}: expected a matrix or a batch of them, got shape {tuple(input.shape)}")
    rows, columns = (count_up(op, size, input.device) for size in input.shape[-2:])
    offset = max(-len(rows), min(operator.index(diagonal), len(columns)))
    return where(keeps(columns - offset, rows.unsqueeze(1)), input, False)


@op(in_place=True, out=True)
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """The elements on and below a diagonal; zeros elsewhere."""
    return _triangle("tril", input, diagonal, operator.le)


@op(in_place=True, out=True)
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """The elements on and above a diagonal; zeros elsewhere."""
    return _triangle("triu", input, diagonal, operator.ge)


@op(aliases="ger", out=True)
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The outer product of two vectors."""
    if as_tensor_operand("outer", input).ndim != 1 or as_tensor_operand("outer", vec2).ndim != 1:
        raise RuntimeError(f"outer: expected two vectors, got shapes {tuple(input.shape)} and {tuple(vec2.shape)}")
    return input.unsqueeze(1) * vec2


@op(at="Tensor")
def sum_to_size(self: Tensor, *size: Shape) -> Tensor:
    """Add up along the dimensions that a tensor of this size would be broadcast along."""
    shape = normalize_shape("sum_to_size", size)
    padded = (1,) * (self.ndim - len(shape)) + shape
    if len(shape) > self.ndim or any(new not in (1, old) for new, old in zip(padded, self.shape, strict=True)):
        raise RuntimeError(f"sum_to_size: size {shape} does not broadcast to {tuple(self.shape)}")
    dims = [dim for dim in range(self.ndim) if padded[dim] != self.size(dim) or dim < self.ndim - len(shape)]
    return self.sum(dims).view(shape) if dims else self


@op(name="split", at="Tensor")
def _split(self: Tensor, split_size: Shape, dim: int = 0) -> tuple[Tensor, ...]:
    """Views along a dimension: all of one size but the last, or of the listed sizes."""
    return split(self, split_size, dim)


@op
def adjoint(input: Tensor) -> Tensor:
    """A view with the last two dimensions swapped."""
    return input.mT if as_tensor_operand("adjoint", input).ndim else input


@op(name="mH", at="Tensor", attribute=True)
def _adjoint(self: Tensor) -> Tensor:
    """A view with the last two dimensions swapped."""
    return adjoint(self)


@op(name="H", at="Tensor", attribute=True)
def _hermitian(self: Tensor) -> Tensor:
    """The transpose of a matrix."""
    return self.t()


@op(at="dyngraph")
def detach(input: Tensor) -> Tensor:
    """A tensor on the same memory, outside the graph."""
    return as_tensor_operand("detach", input).detach()
