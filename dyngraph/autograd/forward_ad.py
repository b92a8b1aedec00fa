"""Forward mode on dual tensors, which carry a tangent through every operation inside a `dual_level`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from .._core import (
    Level,
    Switch,
    Tensor,
    TensorLayout,
    active_level,
    as_tensor_operand,
    tangent_of,
    with_tangent,
    without_tangent,
)

__all__ = ["UnpackedDualTensor", "dual_level", "enter_dual_level", "exit_dual_level", "make_dual", "unpack_dual"]


class UnpackedDualTensor(NamedTuple):
    """What `unpack_dual` returns."""

    primal: Tensor
    tangent: Tensor | None


def as_dense(op: str, value: object) -> Tensor:
    """A sparse tensor has its place in the graph, and its tangents, in its values."""
    tensor = as_tensor_operand(op, value)
    if type(tensor) is not Tensor and tensor.layout is not TensorLayout.strided:
        raise NotImplementedError(f"{op}: not supported for a sparse tensor; use its values(), or to_dense()")
    return tensor


def _levels() -> list[Level]:
    """This thread's, outermost first. A level's number is its place here."""
    levels, level = [], active_level()
    while level is not None:
        levels.append(level)
        level = level.outer
    return levels[::-1]


def _level(op: str, number: int | None) -> Level:
    levels = _levels()
    if not levels:
        raise RuntimeError(f"{op}: there is no dual level; enter one with dual_level()")
    if number is not None and not 0 <= number < len(levels):
        raise RuntimeError(f"{op}: there is no level {number}; the innermost is {len(levels) - 1}")
    return levels[-1 if number is None else number]


class dual_level(Switch):
    """Tangents live inside this block, or this decorated function. Blocks may be nested."""

    def _save(self) -> Level:
        return Level()

    def _apply(self, level: Level) -> None:
        level.open()

    def _restore(self, level: Level) -> None:
        level.close()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def in_a_level(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return in_a_level


def enter_dual_level() -> int:
    """Open a level without a block, and return its number."""
    Level().open()
    return len(_levels()) - 1


def exit_dual_level(*, level: int | None = None) -> None:
    """Close the innermost level, and free its tangents."""
    chosen = _level("exit_dual_level", level)
    if chosen is not active_level():
        raise RuntimeError(f"exit_dual_level: level {level} is not the innermost")
    chosen.close()


def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    """A tensor on the same memory that has this tangent, at the innermost level by default."""
    op = "make_dual"
    return with_tangent(op, as_dense(op, tensor), as_dense(op, tangent), _level(op, level))


def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    """The tensor without its tangent at a level, and that tangent or None. Neither is a copy."""
    if level is None and active_level() is None:
        return UnpackedDualTensor(as_tensor_operand("unpack_dual", tensor), None)
    chosen = _level("unpack_dual", level)
    tangent = tangent_of(as_dense("unpack_dual", tensor), chosen)
    return UnpackedDualTensor(tensor if tangent is None else without_tangent(tensor, chosen), tangent)
