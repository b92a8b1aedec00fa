"""Products of groups of different sizes, as in a mixture of experts."""

from ...signatures import DTypeLike
from ...tensor import Tensor
from ..define import op
from ..define.checks import as_tensor_operand
from ..shape.cat import cat, stack
from .matmul import matmul


def _groups(offs: Tensor, length: int, count: int | None) -> list[slice]:
    if as_tensor_operand("grouped_mm", offs).ndim != 1 or not offs.dtype.element.integers or not len(offs):
        raise RuntimeError(f"grouped_mm: offs must be a vector of integers, got {offs.dtype.name} {tuple(offs.shape)}")
    ends = offs.tolist()
    if [0, *ends, length] != sorted([0, *ends, length]) or count not in (None, len(ends)):
        raise RuntimeError(f"grouped_mm: offs must be {count or 'the'} rising ends of groups in {length}, got {ends}")
    return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]


def _by_rows(rows: Tensor, matrices: Tensor, offs: Tensor, bias: Tensor | None) -> Tensor:
    groups = _groups(offs, len(rows), len(matrices))
    parts = [rows[group] @ matrix for group, matrix in zip(groups, matrices, strict=True)]
    if bias is not None:
        parts = [part + each for part, each in zip(parts, bias, strict=True)]
    return cat([*parts, parts[0].new_zeros(len(rows) - groups[-1].stop, matrices.size(2))])


@op(at="nn.functional")
def grouped_mm(
    mat_a: Tensor, mat_b: Tensor, *, offs: Tensor | None = None, bias: Tensor | None = None, out_dtype: DTypeLike = None
) -> Tensor:
    """A product for each group. A 3-d operand has a matrix for each; `offs` gives the groups' ends in a 2-d one.

    With a 3-d partner those are rows of `mat_a` or columns of `mat_b`, and any after the last group give zeros. Two
    2-d operands are cut along the dimension that they share, and the products are stacked.
    """
    a, b = as_tensor_operand("grouped_mm", mat_a), as_tensor_operand("grouped_mm", mat_b)
    shapes = f"shapes {tuple(a.shape)} and {tuple(b.shape)}"
    if not {a.ndim, b.ndim} <= {2, 3} or a.size(-1) != b.size(-2) or (a.ndim == b.ndim == 3 and len(a) != len(b)):
        raise RuntimeError(f"grouped_mm: cannot multiply {shapes}")
    if (offs is None) != (a.ndim == b.ndim == 3):
        raise RuntimeError(f"grouped_mm: offs goes with a 2-d operand, and only with one; got {shapes}")
    if bias is not None and (a.ndim, b.ndim) != (2, 3):
        raise RuntimeError(f"grouped_mm: a bias needs groups of rows, got {shapes}")
    if offs is None:
        result = matmul(a, b)
    elif a.ndim == b.ndim:
        result = stack([a[:, group] @ b[group] for group in _groups(offs, len(b), None)])
    else:
        result = _by_rows(a, b, offs, bias) if a.ndim == 2 else _by_rows(b.mT, a.mT, offs, None).mT.contiguous()
    return result.to(dtype=out_dtype)


@op(at="dyngraph")
def _grouped_mm(
    input: Tensor, mat2: Tensor, offs: Tensor | None = None, bias: Tensor | None = None, out_dtype: DTypeLike = None
) -> Tensor:
    """`nn.functional.grouped_mm`."""
    return grouped_mm(input, mat2, offs=offs, bias=bias, out_dtype=out_dtype)
