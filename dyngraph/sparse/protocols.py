"""A sparse tensor as a Python object: pickling, copying and printing."""

import copy
import re
from typing import Any

from .._core import (
    Tensor,
    TensorLayout,
    get_default_dtype,
)
from .construction import from_compressed, from_coordinates
from .tensor import (
    COO,
    CSC,
    CSR,
    SparseTensor,
    as_sparse,
    implements,
)


def parts_of(x: Tensor) -> tuple[Any, ...]:
    """What `rebuild` takes after the layout. PyTorch's files hold the same."""
    x = as_sparse("save", x)
    if x.form is COO:
        return x._indices(), x._values(), x.shape, x.pattern.is_coalesced
    indices = (x.crow_indices(), x.col_indices()) if x.form is CSR else (x.ccol_indices(), x.row_indices())
    return *indices, x._values(), x.shape


def rebuild(layout: str, parts: tuple[Any, ...], requires_grad: bool = False) -> Tensor:
    """Stored pickles name this function, so it keeps its arguments."""
    tensors = parts[: 2 if layout == COO.name else 3]
    if not all(type(each) is Tensor for each in tensors) or len(parts) > 4:
        raise TypeError(f"a sparse tensor is made of {', '.join(type(each).__name__ for each in parts[:9])}")
    result = from_coordinates(*parts) if layout == COO.name else from_compressed(TensorLayout[layout], *parts)
    return result.detach().requires_grad_(requires_grad)


rebuild.__module__ = "dyngraph.sparse"


@implements(Tensor.__reduce_ex__)
def _reduce(x: SparseTensor, protocol: int) -> tuple[Any, ...]:
    return rebuild, (x.form.name, parts_of(x), x.requires_grad), vars(x) or None


@implements(Tensor.__copy__)
def _copy(x: SparseTensor) -> SparseTensor:
    result = x.like(copy.copy(x.stored))
    vars(result).update(vars(x))
    return result


@implements(Tensor.__deepcopy__)
def _deepcopy(x: SparseTensor, memo: dict[Any, Any]) -> SparseTensor:
    result = memo[id(x)] = x.like(copy.deepcopy(x.stored, memo))
    vars(result).update(copy.deepcopy(vars(x), memo))
    if vars(x).get("_is_param"):
        result.grad = None
    return result


@implements(Tensor.__repr__)
def _repr(x: SparseTensor) -> str:
    names = {COO: "indices", CSR: "crow_indices col_indices", CSC: "ccol_indices row_indices"}[x.form].split()
    lines = []
    for name, part in zip([*names, "values"], parts_of(x), strict=False):
        shown = re.sub(r", dtype=[\w.]+\)$", ")", repr(part if part.is_meta else part.cpu()))
        lines.append(f"{name}=" + shown.replace("\n", "\n" + " " * len(f"tensor({name}=")))
    details = [f"size={tuple(x.shape)}", f"nnz={x.pattern.count}"]
    if not x.is_cpu:
        details.insert(0, f"device='{x.device}'")
    if x.dtype is not get_default_dtype() and x.dtype.name not in ("int64", "bool"):
        details.append(f"dtype={x.dtype}")
    details.append(f"layout={x.form}")
    if x.requires_grad:
        details.append("requires_grad=True" if x.is_leaf else f"grad_fn={x.grad_fn}")
    text = "tensor(" + ",\n       ".join([*lines, ", ".join(details)]) + ")"
    return f"Parameter({text})" if vars(x).get("_is_param") else text


implements(Tensor.__format__)(object.__format__)
