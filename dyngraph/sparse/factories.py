"""The public ways to make a sparse tensor."""

from collections.abc import Sequence
from typing import Any

from .._core import DeviceLike, DTypeLike, Tensor, TensorLayout, empty, op
from .construction import convert, from_compressed, from_coordinates, without_entries
from .tensor import COO, CSC, CSR, implements


@op(at="dyngraph", complex=True)
def sparse_coo_tensor(
    indices: Any = None,
    values: Any = None,
    size: Sequence[int] | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> Tensor:
    """A sparse tensor with `values[k]` at `indices[:, k]`; values at one place add up. Given only a size, it has none.

    The values are shared and keep their history. The indices are copied, and always checked.
    """
    if values is not None:
        result = from_coordinates(indices, values, size, is_coalesced, dtype, device)
    elif (indices is None) != (size is None):
        result = without_entries(COO, indices if size is None else size, empty(0, dtype=dtype, device=device))
    else:
        raise TypeError("sparse_coo_tensor: expected indices and values, or only a size")
    return result.requires_grad_() if requires_grad else result


@op(at="dyngraph", complex=True)
def sparse_compressed_tensor(
    compressed_indices: Any,
    plain_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: DTypeLike = None,
    layout: TensorLayout,
    device: DeviceLike = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
) -> Tensor:
    """`sparse_csr_tensor` or `sparse_csc_tensor`, by `layout`."""
    result = from_compressed(layout, compressed_indices, plain_indices, values, size, dtype, device, check_invariants)
    return result.requires_grad_() if requires_grad else result


@op(at="dyngraph", complex=True)
def sparse_csr_tensor(
    crow_indices: Any, col_indices: Any, values: Any, size: Sequence[int] | None = None, **options: Any
) -> Tensor:
    """A sparse matrix whose row i has the entries from `crow_indices[i]` to `crow_indices[i + 1]`.

    The options are `dtype`, `device`, `requires_grad`, and `check_invariants`, which refuses unsorted columns.
    """
    return sparse_compressed_tensor(crow_indices, col_indices, values, size, layout=CSR, **options)


@op(at="dyngraph", complex=True)
def sparse_csc_tensor(
    ccol_indices: Any, row_indices: Any, values: Any, size: Sequence[int] | None = None, **options: Any
) -> Tensor:
    """Like `sparse_csr_tensor`, by columns."""
    return sparse_compressed_tensor(ccol_indices, row_indices, values, size, layout=CSC, **options)


@op(at="Tensor", complex=True)
def to_sparse(
    self: Tensor, sparse_dim: int | None = None, *, layout: TensorLayout | None = None, dense_dim: int | None = None
) -> Tensor:
    """The non-zero elements in a sparse layout, by default COO. The last `dense_dim` dimensions stay dense."""
    return convert("to_sparse", self, COO if layout is None else layout, sparse_dim, dense_dim)


@op(at="Tensor", complex=True)
def to_sparse_coo(self: Tensor) -> Tensor:
    """The tensor in the COO layout."""
    return self.to_sparse()


@op(at="Tensor", complex=True)
def to_sparse_csr(self: Tensor, dense_dim: int | None = None) -> Tensor:
    """The matrix in the CSR layout."""
    return self.to_sparse(layout=CSR, dense_dim=dense_dim)


@op(at="Tensor", complex=True)
def to_sparse_csc(self: Tensor, dense_dim: int | None = None) -> Tensor:
    """The matrix in the CSC layout."""
    return self.to_sparse(layout=CSC, dense_dim=dense_dim)


# `convert` tells sparse from dense.
for _operation in to_sparse, to_sparse_coo, to_sparse_csr, to_sparse_csc:
    implements(_operation)(vars(_operation)["__wrapped__"])
