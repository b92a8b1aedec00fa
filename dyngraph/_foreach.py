"""`_foreach_add_` and its kin: one operation on each tensor of a list. A call costs too little to be worth batching."""

from collections.abc import Callable, Sequence
from typing import Any

from ._core import Tensor, as_tensor_operand


def _norm(tensor: Tensor, ord: float = 2, dtype: Any = None) -> Tensor:
    return tensor.norm(ord, dtype=dtype)


def _powsum(tensor: Tensor, ord: float = 2, dtype: Any = None) -> Tensor:
    return tensor.to(dtype=dtype).abs().pow(ord).sum()


def _scaled(method: str) -> Callable[..., Any]:
    return lambda tensor, tensor1, tensor2, value=1: getattr(tensor, method)(tensor1, tensor2, value=value)


# What differs from the method of the same name. The extremes also take a number.
_SPECIAL: dict[str, Callable[..., Any]] = {
    "norm": _norm,
    "powsum": _powsum,
    **{name: _scaled(name) for name in ("addcmul", "addcmul_", "addcdiv", "addcdiv_")},
}
_METHODS = {"maximum": "clamp_min", "maximum_": "clamp_min_", "minimum": "clamp_max", "minimum_": "clamp_max_"}
# The names of the arguments that follow the list, which are singular or plural by what they hold.
_OPERANDS = (
    "tensor1",
    "tensor2",
    "tensors1",
    "other",
    "src",
    "mat2",
    "exponent",
    "weight",
    "weights",
    "scalar",
    "scalars",
)


def _columns(op: str, arguments: Sequence[Any]) -> list[Sequence[Any]]:
    """Each argument as a list with an item for each tensor."""
    lengths = [len(each) for each in arguments if isinstance(each, list | tuple)]
    if not lengths:
        raise TypeError(f"{op}: expected a list of tensors, got {[type(each).__name__ for each in arguments]}")
    if len(set(lengths)) > 1 or not lengths[0]:
        raise RuntimeError(f"{op}: the lists must have the same length, of at least one tensor; got {lengths}")
    return [each if isinstance(each, list | tuple) else [each] * lengths[0] for each in arguments]


def _mapped(op: str) -> Callable[..., Any]:
    name = op.removeprefix("_foreach_")
    method = _METHODS.get(name, name)

    def apply(first: Any, *rest: Any, **options: Any) -> Any:
        if name == "pow" and not isinstance(first, Tensor):
            return first ** rest[0]
        tensor = as_tensor_operand(op, first)
        return (
            _SPECIAL[name](tensor, *rest, **options) if name in _SPECIAL else getattr(tensor, method)(*rest, **options)
        )

    def foreach(self: Any, *arguments: Any, **options: Any) -> Any:
        operands = [self, *arguments, *(options.pop(key) for key in _OPERANDS if key in options)]
        if name.startswith("addc") and len(operands) == 4 and isinstance(operands[3], Tensor):
            operands[3] = operands[3].tolist()
        results = tuple([apply(*row, **options) for row in zip(*_columns(op, operands), strict=True)])
        return self if name.endswith("_") else results

    foreach.__name__ = foreach.__qualname__ = op
    foreach.__doc__ = f"`{name}` of each tensor of a list. Any other argument is a list too, or one for all."
    return foreach


def __getattr__(name: str) -> Any:
    """The package lists the names."""
    if not name.startswith("_foreach_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, _mapped(name))
