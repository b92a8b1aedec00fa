"""Matrices and tables that are put together from vectors and blocks, and copies with one part replaced."""

import operator
from collections.abc import Callable

from ...signatures import DeviceLike, DTypeLike, Shape
from ...tensor import Tensor
from ..create.constructors import count_up
from ..create.factories import ones
from ..define import op
from ..define.checks import as_tensor_operand, require
from ..index.indices import as_index
from .cat import cat, stack
from .diagonals import diag_embed
from .shaping import atleast_2d, meshgrid


def _as_vector(op: str, value: object) -> Tensor:
    vector = as_tensor_operand(op, value)
    if vector.ndim != 1:
        raise RuntimeError(f"{op}: expected a vector, got shape {tuple(vector.shape)}")
    return vector


@op(at="dyngraph")
def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with these blocks along its diagonal and zeros elsewhere. A vector is a row."""
    blocks = [atleast_2d(as_tensor_operand("block_diag", each)) for each in tensors] or [ones(1, 0)]
    if any(block.ndim > 2 for block in blocks):
        raise RuntimeError(f"block_diag: expected at most two dimensions, got {[tuple(b.shape) for b in blocks]}")
    width, start, bands = sum(block.size(1) for block in blocks), 0, []
    for block in blocks:
        rows, columns = block.shape
        bands.append(cat([block.new_zeros(rows, start), block, block.new_zeros(rows, width - start - columns)], 1))
        start += columns
    return cat(bands)


@op
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """A matrix with the flattened input on a diagonal."""
    return diag_embed(as_tensor_operand("diagflat", input).reshape(-1), offset)


@op(at="dyngraph")
def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    """A row of the first `N` powers of each element, the highest first unless `increasing`."""
    rows = len(_as_vector("vander", x))
    count = rows if N is None else operator.index(N)
    if count < 0:
        raise RuntimeError(f"vander: N must not be negative, got {N}")
    powers = cat([x.new_ones(rows, 1), x.unsqueeze(1).expand(rows, count)], 1)[:, :count].cumprod(1)
    return powers if increasing else powers.flip(1)


@op(at="dyngraph")
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to take one element from each vector. A single vector is returned as it is."""
    vectors = [_as_vector("cartesian_prod", each) for each in tensors]
    return vectors[0] if len(vectors) == 1 else stack([grid.reshape(-1) for grid in meshgrid(vectors)], 1)


@op(at="dyngraph")
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each choice of `r` elements of a vector, in the order of `itertools.combinations`."""
    positions = count_up("combinations", len(_as_vector("combinations", input)), input.device)
    if operator.index(r) < 0:
        raise RuntimeError(f"combinations: r must not be negative, got {r}")
    if r == 0:
        return input[:0].clone()
    chosen = positions.unsqueeze(1)
    for _ in range(r - 1):
        rows, following = (positions >= chosen[:, -1:] + (not with_replacement)).nonzero(as_tuple=True)
        chosen = cat([chosen[rows], following.unsqueeze(1)], 1)
    return input[chosen]


def _triangle_indices(name: str) -> Callable[..., Tensor]:
    def indices(
        row: int, col: int, offset: int = 0, *, dtype: DTypeLike = "int64", device: DeviceLike = None
    ) -> Tensor:
        triangle: Tensor = getattr(ones(row, col, dtype="bool", device=device), name)(offset)
        return stack(triangle.nonzero(as_tuple=True)).to(dtype=dtype)

    indices.__name__ = indices.__qualname__ = f"{name}_indices"
    indices.__doc__ = f"The row numbers, and below them the column numbers, of the elements that `{name}` keeps."
    return op(indices, at="dyngraph")


tril_indices, triu_indices = _triangle_indices("tril"), _triangle_indices("triu")


@op(at="dyngraph")
def unravel_index(indices: Tensor, shape: Shape) -> tuple[Tensor, ...]:
    """The coordinates of flat positions in a tensor of that shape: one tensor a dimension."""
    rest = as_index("unravel_index", indices)
    coordinates: list[Tensor] = []
    for size in reversed([shape] if isinstance(shape, int) else list(shape)):
        if size <= 0:
            raise ValueError(f"unravel_index: the sizes must be positive, got {shape}")
        coordinates.insert(0, rest % size)
        rest = rest // size
    require(rest.eq(0), IndexError, f"unravel_index: an index is out of range for shape {shape}")
    return tuple(coordinates)


def _replaced(op: str, input: Tensor, src: Tensor, part_of: Callable[[Tensor], Tensor]) -> Tensor:
    result = as_tensor_operand(op, input).clone()
    part = part_of(result)
    if as_tensor_operand(op, src).shape != part.shape:
        raise RuntimeError(f"{op}: expected a source of shape {tuple(part.shape)}, got {tuple(src.shape)}")
    part.copy_(src)
    return result


@op
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """A copy with `src` in the place of `select(dim, index)`."""
    return _replaced("select_scatter", input, src, lambda whole: whole.select(dim, index))


@op
def slice_scatter(
    input: Tensor, src: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    """A copy with `src` in the place of `start:end:step` along a dimension."""
    return _replaced("slice_scatter", input, src, lambda whole: whole.movedim(dim, 0)[start:end:step].movedim(0, dim))


@op
def diagonal_scatter(input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A copy with `src` in the place of a `diagonal`."""
    return _replaced("diagonal_scatter", input, src, lambda whole: whole.diagonal(offset, dim1, dim2))
