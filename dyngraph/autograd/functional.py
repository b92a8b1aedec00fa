"""Derivatives of functions: Jacobians, Hessians, and their products with vectors.

A function takes tensors and returns a tensor or a tuple of them. `inputs` and `v` are a tensor or a tuple, and results
have the same form. With `create_graph` the results can be differentiated. A derivative that is missing because an
output does not depend on an input is zero, or with `strict` an error.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from .._core import Tensor, is_inexact, stack, zeros_like
from .batched import run_in_chunks, unit_vectors
from .grad_mode import enable_grad
from .gradients import grad

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

Tensors: TypeAlias = Tensor | tuple[Tensor, ...]
Func: TypeAlias = Callable[..., Any]


def _as_tuple(op: str, role: str, value: Any) -> tuple[Tensor, ...]:
    tensors = value if isinstance(value, tuple) else (value,)
    for each in tensors:
        if not isinstance(each, Tensor):
            raise TypeError(f"{op}: {role} must be a tensor or a tuple of tensors, got {type(each).__name__}")
    return tensors


def _like(model: Any, values: Sequence[Any]) -> Any:
    return tuple(values) if isinstance(model, tuple) else values[0]


class _Call:
    """One recorded call of a function, and the ways back and forth through it."""

    def __init__(self, op: str, func: Func, inputs: Tensors, create_graph: bool, strict: bool) -> None:
        self.op, self.create_graph, self.strict = op, create_graph, strict
        # Each input gets a node of its own, so that it stands apart from the others and from what `func` captures.
        self.inputs = tuple(
            each.view_as(each) if create_graph and each.requires_grad else each.detach().requires_grad_()
            for each in _as_tuple(op, "inputs", inputs)
        )
        self.result = func(*self.inputs)
        self.outputs = _as_tuple(op, "the function's result", self.result)

    def finished(self, model: Any, tensors: Sequence[Tensor]) -> Any:
        return _like(model, tensors if self.create_graph else [each.detach() for each in tensors])

    def vectors(self, v: Tensors | None, partners: Sequence[Tensor]) -> Sequence[Tensor]:
        shapes = [tuple(each.shape) for each in partners]
        if v is None:
            if len(partners) != 1 or partners[0].numel() != 1:
                raise RuntimeError(f"{self.op}: v can be left out only for one element, not for shapes {shapes}")
            return [partners[0].new_ones(shapes[0])]
        vectors = _as_tuple(self.op, "v", v)
        if (given := [tuple(each.shape) for each in vectors]) != shapes:
            raise RuntimeError(f"{self.op}: v must have shapes {shapes}, got {given}")
        return vectors

    def pull(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], vectors: Sequence[Tensor], record: bool
    ) -> list[Tensor]:
        live = [index for index, each in enumerate(outputs) if each.requires_grad]
        found: Sequence[Tensor | None] = [None] * len(inputs)
        if live:
            roots, seeds = [outputs[index] for index in live], [vectors[index] for index in live]
            found = grad(roots, inputs, seeds, retain_graph=True, create_graph=record, allow_unused=True)
        if self.strict and (len(live) < len(outputs) or any(each is None for each in found)):
            raise RuntimeError(
                f"{self.op}: the function or its gradient is independent of an input; strict=False gives zeros for that"
            )
        return [zeros_like(x) if each is None else each for x, each in zip(inputs, found, strict=True)]

    def push(self, outputs: Sequence[Tensor], vectors: Sequence[Tensor]) -> list[Tensor]:
        """`pull` is linear in its vectors, so its derivative by them is the Jacobian times a vector."""
        stand_ins = [each.new_zeros(each.shape).requires_grad_(is_inexact(each)) for each in outputs]
        pulled = self.pull(outputs, self.inputs, stand_ins, True)
        floats = [each for each in stand_ins if each.requires_grad]
        pushed = iter(self.pull(pulled, floats, vectors, self.create_graph))
        return [next(pushed) if each.requires_grad else each for each in stand_ins]

    def gradient(self) -> list[Tensor]:
        if not isinstance(self.result, Tensor) or self.result.numel() != 1:
            shapes = [tuple(each.shape) for each in self.outputs]
            raise RuntimeError(f"{self.op}: the function must return one tensor of one element, got shapes {shapes}")
        return self.pull(self.outputs, self.inputs, self.vectors(None, self.outputs), True)

    def jacobians(self, output: Tensor, vectorize: bool) -> list[Tensor]:
        if vectorize:
            units = unit_vectors(self.op, [output])
            found = run_in_chunks(
                self.op, lambda unit: self.pull([output], self.inputs, unit, self.create_graph), units
            )
            return [each.reshape(output.shape + x.shape) for each, x in zip(found, self.inputs, strict=True)]
        rows = []
        for index in range(output.numel()):
            unit = output.new_zeros(output.numel())
            unit[index] = 1
            rows.append(self.pull([output], self.inputs, [unit.view_as(output)], self.create_graph))
        return [
            stack([row[place] for row in rows]).reshape(output.shape + x.shape)
            if rows
            else x.new_zeros(output.shape + x.shape)
            for place, x in enumerate(self.inputs)
        ]


@enable_grad()
def vjp(func: Func, inputs: Tensors, v: Tensors | None = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The function's result, and `v` times its Jacobian."""
    call = _Call("vjp", func, inputs, create_graph, strict)
    products = call.pull(call.outputs, call.inputs, call.vectors(v, call.outputs), create_graph)
    return call.finished(call.result, call.outputs), call.finished(inputs, products)


@enable_grad()
def jvp(func: Func, inputs: Tensors, v: Tensors | None = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The function's result, and its Jacobian times `v`. This takes two backward passes."""
    call = _Call("jvp", func, inputs, create_graph, strict)
    products = call.push(call.outputs, call.vectors(v, call.inputs))
    return call.finished(call.result, call.outputs), call.finished(call.result, products)


@enable_grad()
def vhp(func: Func, inputs: Tensors, v: Tensors | None = None, create_graph: bool = False, strict: bool = False) -> Any:
    """A scalar function's result, and `v` times its Hessian."""
    call = _Call("vhp", func, inputs, create_graph, strict)
    products = call.pull(call.gradient(), call.inputs, call.vectors(v, call.inputs), create_graph)
    return call.finished(call.result, call.outputs), call.finished(inputs, products)


@enable_grad()
def hvp(func: Func, inputs: Tensors, v: Tensors | None = None, create_graph: bool = False, strict: bool = False) -> Any:
    """A scalar function's result, and its Hessian times `v`. For a smooth function `vhp` gives the same, faster."""
    call = _Call("hvp", func, inputs, create_graph, strict)
    products = call.push(call.gradient(), call.vectors(v, call.inputs))
    return call.finished(call.result, call.outputs), call.finished(inputs, products)


def _check_strategy(op: str, strategy: str) -> None:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(f"{op}: the strategy must be 'reverse-mode' or 'forward-mode', got {strategy!r}")


@enable_grad()
def jacobian(
    func: Func,
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The derivative of output `i` by input `j` at `[i][j]`, in the output's shape followed by the input's.

    It takes a backward pass for each element of the outputs or, with `vectorize`, one under `vmap` for each output.
    `strategy` is a hint; `func.jacfwd` works in forward mode.
    """
    _check_strategy("jacobian", strategy)
    call = _Call("jacobian", func, inputs, create_graph, strict)
    return _like(call.result, [call.finished(inputs, call.jacobians(output, vectorize)) for output in call.outputs])


@enable_grad()
def hessian(
    func: Func,
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The `jacobian` of a scalar function's gradient. `outer_jacobian_strategy` is a hint."""
    _check_strategy("hessian", outer_jacobian_strategy)
    call = _Call("hessian", func, inputs, create_graph, strict)
    return _like(inputs, [call.finished(inputs, call.jacobians(slope, vectorize)) for slope in call.gradient()])
