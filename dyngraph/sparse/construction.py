"""Checks what a sparse tensor is made of, and moves it between layouts."""

from collections.abc import Sequence
from contextlib import ContextDecorator
from typing import Any

from .._core import (
    DeviceLike,
    DTypeLike,
    Setting,
    Size,
    Tensor,
    TensorLayout,
    arange,
    as_tensor,
    require,
    stack,
    zeros,
)
from .pattern import Pattern
from .tensor import (
    COMPRESSED_DIM,
    COO,
    CSR,
    INT64,
    STRIDED,
    SparseTensor,
    linked,
    make_sparse,
    merged,
    plain,
    values_at,
)


def _indices(op: str, name: str, data: Any, ndim: int, values: Tensor, moves: bool) -> Tensor:
    indices = data if isinstance(data, Tensor) and not moves else as_tensor(data, device=values.device)
    if indices.device != values.device:
        raise RuntimeError(f"{op}: {name} and values must be on one device, got {indices.device} and {values.device}")
    if indices.ndim != ndim:
        raise RuntimeError(f"{op}: {name} must have {ndim} dimensions, got shape {tuple(indices.shape)}")
    if indices.is_floating_point():
        require(indices == indices.trunc(), RuntimeError, f"{op}: {name} must be whole numbers")
    return plain(indices)


def _values(op: str, data: Any, dtype: DTypeLike, device: DeviceLike) -> Tensor:
    values = as_tensor(data, dtype, device)
    if values.layout is not STRIDED:
        raise RuntimeError(f"{op}: the values must be dense, got {values.layout.name}")
    return linked(values.reshape(1) if values.ndim == 0 else values)


def _checked(op: str, indices: Tensor, values: Tensor, size: Sequence[int] | None) -> Pattern:
    """The pattern of indices that nobody else has."""
    rank, count = indices.shape
    if len(values) != count:
        raise RuntimeError(f"{op}: there are indices for {count} entries, but values for {len(values)}")
    if size is None:
        size = (*((indices.amax(1) + 1).clamp(min=0).tolist() if count and rank else [0] * rank), *values.shape[1:])
    shape = tuple(Size(size))
    if len(shape) < rank or shape[rank:] != values.shape[1:] or min(shape, default=0) < 0:
        raise RuntimeError(
            f"{op}: {rank} sparse dimensions and values of shape {tuple(values.shape)} do not make the size {shape}"
        )
    for dim in range(rank if count else 0):
        low, high = indices[dim].aminmax()
        rule = f"{op}: the indices of dimension {dim} must lie in [0, {shape[dim]})"
        require((low >= 0) & (high < shape[dim]), RuntimeError, rule, lambda: f"{int(low)} to {int(high)}")  # noqa: B023
    return Pattern(indices, shape[:rank])


def _require_ascending(keys: Tensor, rule: str) -> None:
    require(keys[1:] > keys[:-1], RuntimeError, rule)


def from_coordinates(
    indices: Any,
    values: Any,
    size: Sequence[int] | None,
    is_coalesced: bool | None = None,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> SparseTensor:
    op = "sparse_coo_tensor"
    values = _values(op, values, dtype, device)
    indices = _indices(op, "indices", indices, 2, values, device is not None)
    pattern = _checked(op, indices.to(INT64, copy=True), values, size)
    if is_coalesced:
        _require_ascending(pattern.keys, f"{op}: is_coalesced=True, but the indices are not sorted and distinct")
        pattern.is_coalesced = True
    return make_sparse(COO, pattern, values)


def from_compressed(
    layout: TensorLayout,
    starts: Any,
    others: Any,
    values: Any,
    size: Sequence[int] | None,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    check_invariants: bool | None = None,
) -> SparseTensor:
    if layout not in COMPRESSED_DIM:
        raise RuntimeError(f"sparse_compressed_tensor: the layout must be sparse_csr or sparse_csc, got {layout}")
    op, dim = f"{layout.name}_tensor", COMPRESSED_DIM[layout]
    names = ("crow_indices", "col_indices") if layout is CSR else ("ccol_indices", "row_indices")
    values = _values(op, values, dtype, device)
    starts, others = (
        _indices(op, name, each, 1, values, device is not None)
        for name, each in zip(names, (starts, others), strict=True)
    )
    index_dtype = starts.dtype if starts.dtype.name == "int32" else INT64
    starts, others, groups = starts.long(), others.long(), len(starts) - 1
    if size is None:
        across = int(others.max()) + 1 if len(others) else 0
        size = (*((groups, across) if layout is CSR else (across, groups)), *values.shape[1:])
    if len(size) < 2 or size[dim] != groups or groups < 0:
        raise RuntimeError(f"{op}: {len(starts)} {names[0]} do not fit the size {tuple(size)}")
    lengths = starts.diff()
    valid = (starts[0] == 0) & (starts[-1] == len(others)) & (lengths >= 0).all()
    require(valid, RuntimeError, f"{op}: {names[0]} must ascend from 0 to the number of entries, {len(others)}")
    grouped = arange(groups, device=values.device).repeat_interleave(lengths)
    pattern = _checked(op, stack([grouped, others] if layout is CSR else [others, grouped]), values, size)
    if check_invariants or (check_invariants is None and check_sparse_tensor_invariants.is_enabled()):
        keys = grouped * size[1 - dim] + others
        _require_ascending(keys, f"{op}: the {names[1]} of each {('row', 'column')[dim]} must be sorted and distinct")
    return make_sparse(layout, pattern, values, index_dtype)


class check_sparse_tensor_invariants(Setting, ContextDecorator):
    """A block in which `check_invariants` defaults to `enable`. Shapes and ranges are checked in any case."""

    _enabled = False

    def __init__(self, enable: bool = True) -> None:
        super().__init__(self.is_enabled, self.enable, enable)

    @staticmethod
    def is_enabled() -> bool:
        """What `check_invariants` defaults to."""
        return check_sparse_tensor_invariants._enabled

    @staticmethod
    def enable(enabled: bool = True) -> None:
        """Make that True from now on."""
        check_sparse_tensor_invariants._enabled = enabled

    @staticmethod
    def disable() -> None:
        """Make that False from now on."""
        check_sparse_tensor_invariants._enabled = False


def without_entries(layout: TensorLayout, shape: Sequence[int], model: Tensor, rank: int | None = None) -> SparseTensor:
    """All zeros, with the model's dtype and device."""
    rank = len(shape) if rank is None else rank
    indices, values = zeros(rank, 0, dtype=INT64, device=model.device), model.new_zeros(0, *shape[rank:])
    return make_sparse(layout, _checked(layout.name, indices, values, shape), values)


def from_dense(op: str, x: Tensor, layout: TensorLayout, rank: int) -> SparseTensor:
    if not min(x.ndim, 1) <= rank <= x.ndim or (layout is not COO and rank < 2):
        raise RuntimeError(
            f"{op}: a {layout.name} tensor of shape {tuple(x.shape)} cannot have {rank} sparse dimensions"
        )
    is_stored = x != 0
    pattern = Pattern(
        (is_stored.flatten(rank).any(-1) if rank < x.ndim else is_stored).nonzero().t(), x.shape[:rank], True
    )
    return make_sparse(layout, pattern, values_at(x, pattern) if rank else values_at(x, pattern).clone())


def convert(op: str, x: Tensor, layout: TensorLayout, sparse_dim: int | None, dense_dim: int | None) -> Tensor:
    if not isinstance(layout, TensorLayout) or layout is STRIDED:
        raise RuntimeError(f"{op}: expected a sparse layout, got {layout}")
    if dense_dim is not None:
        sparse_dim = x.ndim - dense_dim
    if not isinstance(x, SparseTensor):
        return from_dense(op, x, layout, x.ndim if sparse_dim is None else sparse_dim)
    if sparse_dim not in (None, len(x.pattern.sizes)):
        raise RuntimeError(f"{op}: a tensor with {len(x.pattern.sizes)} sparse dimensions cannot get {sparse_dim}")
    if layout is x.form:
        return x
    pattern, values = merged(x)
    return make_sparse(layout, pattern, linked(values), INT64 if layout is COO else x.index_dtype)
