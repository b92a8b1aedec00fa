"""Tables of the powers and combinations of vectors."""

import operator

from ...tensor import Tensor
from ..define import op
from ..define.checks import as_tensor_operand
from ..shape.axes import meshgrid
from ..shape.cat import cat, stack
from .constructors import count_up


def _as_vector(op: str, value: object) -> Tensor:
    vector = as_tensor_operand(op, value)
    if vector.ndim != 1:
        raise RuntimeError(f"{op}: expected a vector, got shape {tuple(vector.shape)}")
    return vector


@op(at="dyngraph")
def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    """A row of the first `N` powers of each element, the highest first unless `increasing`."""
    rows = len(_as_vector("vander", x))
    count = rows if N is None else operator.index(N)
    if count < 0:
        raise RuntimeError(f"vander: N must not be negative, got {N}")
    # Transposed, since there are usually far more elements than powers, and kernels like long rows.
    powers = cat([x.new_ones(min(count, 1), rows), x.expand(max(count - 1, 0), rows)]).cumprod(0).t()
    return powers.clone() if increasing else powers.flip(1)


@op(at="dyngraph")
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to take one element from each vector. A single vector is returned as it is."""
    vectors = [_as_vector("cartesian_prod", each) for each in tensors]
    return vectors[0] if len(vectors) == 1 else stack([grid.reshape(-1) for grid in meshgrid(vectors)], 1)


@op(at="dyngraph")
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each choice of `r` elements of a vector, in the order of `itertools.combinations`."""
    length = len(_as_vector("combinations", input))
    positions = count_up("combinations", length, "cpu" if input.is_meta else input.device)
    if operator.index(r) < 0:
        raise RuntimeError(f"combinations: r must not be negative, got {r}")
    if r == 0:
        return input[:0].clone()
    chosen = positions.unsqueeze(1)
    for _ in range(r - 1):
        rows, following = (positions >= chosen[:, -1:] + (not with_replacement)).nonzero(as_tuple=True)
        chosen = cat([chosen[rows], following.unsqueeze(1)], 1)
    return input[chosen]
