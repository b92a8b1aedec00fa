"""Functions that keep a zero a zero, and arithmetic."""

from collections.abc import Callable
from typing import Any

from .._core import NAMESPACES, NUMBER_TYPES, Tensor, as_tensor_operand, broadcast_shapes, can_cast, cat
from .pattern import Pattern
from .tensor import (
    HANDLERS,
    SparseTensor,
    added_up,
    getter,
    implements,
    merged,
    replace_entries,
    unsupported,
    values_at,
)

_KEEP_ZERO = (
    "abs asin asinh atan atanh ceil conj conj_physical deg2rad erf erfinv expm1 floor frac isinf isnan isneginf "
    "isposinf log1p neg positive rad2deg relu round sgn sign signbit sin sinh sqrt square tan tanh trunc nan_to_num"
)


def _store(op: str, target: Tensor, result: Tensor) -> Tensor:
    if not can_cast(result.dtype, target.dtype) or result.shape != target.shape:
        raise RuntimeError(
            f"{op}: a {result.dtype.name} result of shape {tuple(result.shape)} cannot be stored in a "
            f"{target.dtype.name} tensor of shape {tuple(target.shape)}"
        )
    if not (isinstance(target, SparseTensor) and isinstance(result, SparseTensor)):
        raise unsupported(f"{op}: a {result.layout.name} result cannot be stored in a {target.layout.name} tensor")
    return replace_entries(op, target, result.pattern, result.stored)


def _with_in_place_form(name: str) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    def register(handler: Callable[..., Tensor]) -> Callable[..., Tensor]:
        def in_place(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            # What the gradient saves has to survive the write.
            source = input.clone() if input.requires_grad else input
            return _store(f"{name}_", input, handler(source, *(source if x is input else x for x in args), **kwargs))

        if hasattr(Tensor, f"{name}_"):
            implements(getattr(Tensor, f"{name}_"))(in_place)
        return implements(getattr(Tensor, name))(handler)

    return register


def _unary(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply(input: SparseTensor, *args: Any, **kwargs: Any) -> Tensor:
        pattern, values = merged(input)
        result = function(values, *args, **kwargs)
        return input.like(result.clone() if result is input.stored else result, pattern)

    return apply


for _name in _KEEP_ZERO.split():
    if hasattr(Tensor, _name):
        _with_in_place_form(_name)(_unary(getattr(Tensor, _name)))
for _name in "real", "imag":
    implements(getter(_name), NAMESPACES["dyngraph"][_name])(_unary(getter(_name)))


@implements(NAMESPACES["nn.functional"]["relu"])
def _relu(input: SparseTensor, inplace: bool = False) -> Tensor:
    result = _unary(Tensor.relu)(input.clone() if inplace else input)
    return _store("relu", input, result) if inplace else result


def _is_scalar(value: object) -> bool:
    return not isinstance(value, SparseTensor) and (isinstance(value, NUMBER_TYPES) or getattr(value, "ndim", 1) == 0)


def _check_alike(op: str, a: SparseTensor, b: SparseTensor) -> None:
    if a.shape != b.shape or a.pattern.sizes != b.pattern.sizes:
        raise RuntimeError(
            f"{op}: sparse tensors do not broadcast; got shapes {tuple(a.shape)} and {tuple(b.shape)}, with "
            f"{len(a.pattern.sizes)} and {len(b.pattern.sizes)} sparse dimensions"
        )


def _add_to_dense(op: str, target: Tensor, x: SparseTensor, values: Tensor) -> Tensor:
    if target.shape != x.shape:
        raise RuntimeError(f"{op}: a sparse tensor of shape {tuple(x.shape)} does not fit shape {tuple(target.shape)}")
    if not can_cast(values.dtype, target.dtype):
        raise RuntimeError(f"{op}: a {values.dtype.name} result cannot be stored in a {target.dtype.name} tensor")
    if not x.pattern.sizes:
        return target.add_(values.sum(0))
    return target.index_put_(tuple(x.pattern.indices), values.to(target.dtype), accumulate=True)


def _addition(name: str, combine: Callable[..., Tensor]) -> None:
    def scaled(x: SparseTensor, alpha: Any) -> Tensor:
        return combine(x.stored.new_zeros(()), x.stored, alpha=alpha)

    @_with_in_place_form(name)
    def add(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
        if isinstance(input, SparseTensor) and isinstance(other, SparseTensor):
            _check_alike(name, input, other)
            if input.pattern is other.pattern:
                return input.like(combine(input.stored, other.stored, alpha=alpha))
            pattern = Pattern(cat([input.pattern.indices, other.pattern.indices], 1), input.pattern.sizes)
            merging, places = pattern.merged()
            values = cat([input.stored, scaled(other, alpha)])
            return input.like(values if places is None else added_up(values, places, merging.count), merging)
        sparse, dense = (input, other) if isinstance(input, SparseTensor) else (other, input)
        if not isinstance(dense, Tensor) or dense.shape != sparse.shape:
            found = f"shape {tuple(dense.shape)}" if isinstance(dense, Tensor) else repr(dense)
            raise unsupported(f"{name}: a sparse tensor of shape {tuple(sparse.shape)} needs one as large, got {found}")
        # The sum is dense, and as large as an operand already is.
        zero = sparse.stored.new_zeros([1] * dense.ndim)
        if sparse is input:
            return _add_to_dense(name, combine(zero, dense, alpha=alpha), sparse, sparse.stored)
        return _add_to_dense(name, dense + zero, sparse, scaled(sparse, alpha))

    in_sparse = HANDLERS[getattr(Tensor, f"{name}_")]

    @implements(getattr(Tensor, f"{name}_"))
    def add_(input: Tensor, other: Any, *, alpha: Any = 1) -> Any:
        if isinstance(input, SparseTensor):
            return in_sparse(input, other, alpha=alpha)
        return _add_to_dense(f"{name}_", input, other, scaled(other, alpha))


_addition("add", Tensor.add)
_addition("sub", Tensor.sub)


@_with_in_place_form("mul")
def _mul(input: Any, other: Any) -> Tensor:
    x, factor = (input, other) if isinstance(input, SparseTensor) else (other, input)
    if _is_scalar(factor):
        return x.like(x.stored * factor)
    pattern, values = merged(x)
    if isinstance(factor, SparseTensor):
        _check_alike("mul", x, factor)
        # An entry that only one of them has is no entry of the product, even if it is infinite.
        shared = NAMESPACES["dyngraph"]["isin"](pattern.keys, factor.pattern.keys)
        pattern, values = Pattern(pattern.indices[:, shared], pattern.sizes, True), values[shared]
    elif broadcast_shapes(x.shape, as_tensor_operand("mul", factor).shape) != x.shape:
        raise unsupported(f"mul: a sparse tensor of shape {tuple(x.shape)} cannot broadcast to {tuple(factor.shape)}")
    else:
        return x.like(values * _broadcast_at(factor, x, pattern), pattern)
    return x.like(values * values_at(factor, pattern), pattern)


def _broadcast_at(dense: Tensor, x: SparseTensor, pattern: Pattern) -> Tensor:
    """`values_at` for a tensor that broadcasts to `x`. Expanding it would give it a gradient of the whole size."""
    dense = dense.reshape(*[1] * (x.ndim - dense.ndim), *dense.shape)
    return dense[tuple(row if size > 1 else row * 0 for row, size in zip(pattern.indices, dense.shape, strict=False))]


@_with_in_place_form("div")
def _div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    if not (isinstance(input, SparseTensor) and _is_scalar(other)):
        raise unsupported("div: a sparse tensor can only be divided by a number or a 0-d tensor")
    return _unary(Tensor.div)(input, other, rounding_mode=rounding_mode)


@_with_in_place_form("pow")
def _pow(input: Any, exponent: Any) -> Tensor:
    if not (isinstance(input, SparseTensor) and isinstance(exponent, int | float) and exponent > 0):
        raise unsupported(f"pow: a sparse tensor can only be raised to a positive number, got {exponent!r}")
    return _unary(Tensor.pow)(input, exponent)


implements(Tensor.__pow__)(_pow)
implements(Tensor.__ipow__)(HANDLERS[Tensor.pow_])
