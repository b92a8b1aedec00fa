"""The methods that take a sparse tensor apart, as they act on a dense one."""

from typing import NoReturn

from .._core import DTypeLike, Tensor, op


@op(at="Tensor", complex=True)
def to_dense(self: Tensor, dtype: DTypeLike = None, *, masked_grad: bool | None = None) -> Tensor:
    """The tensor with all its elements stored; itself if it is so already."""
    return self.to(dtype=dtype)


@op(at="Tensor", complex=True)
def sparse_dim(self: Tensor) -> int:
    """How many dimensions the indices of a sparse tensor name."""
    return 0


@op(at="Tensor", complex=True)
def dense_dim(self: Tensor) -> int:
    """How many dimensions each stored value has."""
    return self.ndim


@op(at="Tensor", complex=True)
def sparse_mask(self: Tensor, mask: Tensor) -> Tensor:
    """A sparse tensor of this one's elements, where the sparse `mask` has entries."""
    _refuse("sparse_mask")


@op(at="Tensor", complex=True)
def is_coalesced(self: Tensor) -> bool:
    """Whether a COO tensor's indices are known to be sorted and distinct."""
    _refuse("is_coalesced")


@op(at="Tensor", complex=True)
def _nnz(self: Tensor) -> int:
    """The number of stored entries."""
    _refuse("_nnz")


@op(at="Tensor", complex=True)
def _coalesced_(self: Tensor, coalesced: bool) -> Tensor:
    """Say whether a COO tensor is coalesced. If that is claimed and is not so, it is made so."""
    _refuse("_coalesced_")


def _refuse(name: str) -> NoReturn:
    raise RuntimeError(f"{name}: expected a sparse tensor, got a dense one")


def _declare(name: str, doc: str) -> None:
    def part(self: Tensor) -> Tensor:
        _refuse(name)

    part.__doc__ = doc
    op(part, name=name, at="Tensor", complex=True)


_declare("coalesce", "A COO tensor with its indices sorted, and the values at each place added up.")
_declare("indices", "The indices of a coalesced COO tensor, of shape (sparse dimensions, entries).")
_declare("values", "The stored values of a compressed or coalesced tensor, in the graph.")
_declare("_indices", "The indices of any COO tensor.")
_declare("_values", "The stored values of any sparse tensor, outside the graph.")
_declare("crow_indices", "Where each row of a CSR tensor starts among its entries, and where the last one ends.")
_declare("col_indices", "The column of each entry of a CSR tensor.")
_declare("ccol_indices", "Where each column of a CSC tensor starts among its entries, and where the last one ends.")
_declare("row_indices", "The row of each entry of a CSC tensor.")


@op(at="dyngraph", complex=True)
def spmm(input: Tensor, mat2: Tensor) -> Tensor:
    """`mm`, under the name that older programs use for a sparse first matrix."""
    return input.mm(mat2)
