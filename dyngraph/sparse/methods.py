"""What a sparse tensor gives of its parts, and its casts and copies."""

import math
from typing import Any

from .._core import (
    NAMESPACES,
    DTypeLike,
    Tensor,
    TensorLayout,
)
from .construction import without_entries
from .pattern import Pattern
from .tensor import (
    COMPRESSED_DIM,
    COO,
    CSC,
    CSR,
    STRIDED,
    SparseTensor,
    added_up,
    as_sparse,
    getter,
    implements,
    linked,
    merged,
    replace_entries,
    values_at,
    without_duplicates,
)


@implements(Tensor.to_dense)
def _to_dense(x: SparseTensor, dtype: DTypeLike = None, *, masked_grad: bool | None = None) -> Tensor:
    if masked_grad is False and x.stored.requires_grad:
        raise NotImplementedError("to_dense: the gradient of a sparse tensor has its pattern, so masked_grad must hold")
    return added_up(x.stored, x.pattern.keys, math.prod(x.pattern.sizes)).view(x.shape).to(dtype=dtype)


def _of_layout(op: str, x: SparseTensor, layout: TensorLayout) -> SparseTensor:
    if x.form is not layout:
        raise RuntimeError(f"{op}: expected a {layout.name} tensor, got {x.form.name}")
    return x


@implements(Tensor.coalesce)
def _coalesce(x: SparseTensor) -> SparseTensor:
    if _of_layout("coalesce", x, COO).pattern.is_coalesced:
        return x
    pattern, values = merged(x)
    return x.like(values.clone() if values is x.stored else values, pattern)


@implements(Tensor._coalesced_)
def _coalesced_(x: SparseTensor, coalesced: bool) -> SparseTensor:
    own = _of_layout("_coalesced_", x, COO).pattern
    if coalesced and not own.merged()[0].indices.equal(own.indices):
        return replace_entries("_coalesced_", x, *merged(x))
    x.pattern = Pattern(own.indices, own.sizes, coalesced)
    return x


def _coalesced(op: str, x: SparseTensor) -> SparseTensor:
    if x.form is COO and not x.pattern.is_coalesced:
        raise RuntimeError(f"{op}: the tensor is uncoalesced; call coalesce() first")
    return x


def _compressed_part(name: str, layout: TensorLayout, part: str) -> None:
    @implements(getattr(Tensor, name))
    def read(x: SparseTensor) -> Tensor:
        indices: Tensor = getattr(_of_layout(name, x, layout).pattern.compressed(COMPRESSED_DIM[layout]), part)
        # The product kernel trusts the pattern's own.
        return indices.to(x.index_dtype, copy=True)


_compressed_part("crow_indices", CSR, "starts")
_compressed_part("col_indices", CSR, "others")
_compressed_part("ccol_indices", CSC, "starts")
_compressed_part("row_indices", CSC, "others")
implements(Tensor.indices)(lambda x: _coalesced("indices", _of_layout("indices", x, COO)).pattern.indices.detach())
implements(Tensor._indices)(lambda x: _of_layout("_indices", x, COO).pattern.indices.detach())
implements(Tensor.values)(lambda x: linked(_coalesced("values", x).stored))
implements(Tensor._values)(lambda x: x.stored.detach())
implements(Tensor._nnz)(lambda x: x.pattern.count)
implements(Tensor.is_coalesced)(lambda x: _of_layout("is_coalesced", x, COO).pattern.is_coalesced)
implements(Tensor.sparse_dim)(lambda x: len(x.pattern.sizes))
implements(Tensor.dense_dim)(lambda x: x.stored.ndim - 1)


@implements(Tensor.sparse_mask)
def _sparse_mask(x: Tensor, mask: Tensor) -> SparseTensor:
    mask = as_sparse("sparse_mask", mask)
    if x.shape != mask.shape:
        raise RuntimeError(f"sparse_mask: a mask of shape {tuple(mask.shape)} does not fit shape {tuple(x.shape)}")
    pattern = mask.pattern.merged()[0]
    return mask.like(values_at(x, pattern), pattern)


@implements(NAMESPACES["dyngraph"]["zeros_like"], NAMESPACES["dyngraph"]["empty_like"])
def _zeros_like(
    input: SparseTensor, *, layout: TensorLayout | None = None, memory_format: Any = None, **options: Any
) -> Tensor:
    if layout not in (None, input.form):
        return input.stored.new_zeros(input.shape, layout=layout, **options)
    model = input.stored.new_zeros(0, **options)
    return without_entries(input.form, input.shape, model, len(input.pattern.sizes)).requires_grad_(model.requires_grad)


@implements(Tensor.new_zeros, Tensor.new_empty)
def _new_zeros(x: SparseTensor, *sizes: Any, layout: TensorLayout | None = None, **options: Any) -> Tensor:
    return x.stored.new_zeros(*sizes, layout=layout or x.form, **options)


@implements(Tensor.zero_)
def _zero_(x: SparseTensor) -> SparseTensor:
    # The entries stay, since they are a parameter's structure and the place of its gradient.
    x.stored.zero_()
    return x


@implements(Tensor.copy_)
def _copy_(x: Tensor, src: Tensor, non_blocking: bool = False) -> Tensor:
    if not isinstance(x, SparseTensor) or not isinstance(src, SparseTensor) or x.form is not src.form:
        found = getattr(src, "layout", STRIDED).name
        raise RuntimeError(f"copy_: cannot copy a {found} tensor into a {x.layout.name} one; convert it first")
    if x.shape != src.shape:
        raise RuntimeError(f"copy_: a sparse tensor of shape {tuple(src.shape)} does not fit {tuple(x.shape)}")
    src = _moved(src, src.stored.to(x.device))
    return replace_entries("copy_", x, src.pattern, src.stored)


def _moved(x: SparseTensor, values: Tensor) -> SparseTensor:
    """With these values, on whatever device they are."""
    if values is x.stored:
        return x
    if values.device == x.stored.device:
        return x.like(values)
    return x.like(values, Pattern(x.pattern.indices.to(values.device), x.pattern.sizes, x.pattern.is_coalesced))


def _on_values(function: Any) -> None:
    @implements(function)
    def apply(input: Tensor, *args: Any, **kwargs: Any) -> Any:
        # A sparse argument gives only its dtype and device.
        given = [each.stored if isinstance(each, SparseTensor) else each for each in (input, *args)]
        named = {name: each.stored if isinstance(each, SparseTensor) else each for name, each in kwargs.items()}
        result = function(*given, **named)
        if not isinstance(input, SparseTensor):
            return result
        if isinstance(result, str):
            package, dot, name = result.rpartition(".")
            return f"{package}.sparse{dot}{name}"
        if result.dtype is not input.stored.dtype and not (result.is_floating_point() or result.is_complex()):
            # Rounding each of several entries at one place is not rounding their sum.
            pattern, values = without_duplicates(input)
            if values is not input.stored:
                return apply(input.like(values, pattern), *args, **kwargs)
        return _moved(input, result)


_CASTS = "bool byte char short int long half bfloat16 float double cfloat cdouble"
for _name in f"to type type_as cpu cuda pin_memory clone detach {_CASTS}".split():
    if hasattr(Tensor, _name):
        _on_values(getattr(Tensor, _name))
for _function in getter("data"), NAMESPACES["dyngraph"]["as_tensor"], NAMESPACES["dyngraph"]["detach"]:
    _on_values(_function)
