"""Reverse mode, as transforms."""

import functools
from collections.abc import Sequence
from typing import Any

from .._core import (
    RECORDING,
    Tensor,
    is_grad_enabled,
    newest_node_number,
    open_batches,
    reaches_outside,
    run_backward,
    variable,
    without_history,
    zeros_like,
)
from .._pytree import PyTree, tree_map
from .arguments import Argnums, Func, choose_arguments, flatten_like, flatten_tensors, split_aux


class Recording:
    """One call of a function on the tape. A result keeps its history only if someone outside can differentiate it."""

    def __init__(self, op: str, func: Func, primals: tuple[Any, ...], has_aux: bool) -> None:
        self.op, self.start, self.grad_enabled = op, newest_node_number(), is_grad_enabled()
        self.inputs, self.input_spec = flatten_tensors(op, "arguments to differentiate by", primals)
        variables = list(map(variable, self.inputs))
        # Nodes, since a change in place gives a tensor another.
        self.sources: list[Any] = [each.grad_fn for each in variables]
        batches = open_batches()
        for batch in batches:
            batch.derivatives += 1
        try:
            with RECORDING:
                self.output, self.aux = split_aux(op, func(*self.input_spec.unflatten(variables)), has_aux)
        finally:
            for batch in batches:
                batch.derivatives -= 1
        self.outputs, self.output_spec = flatten_tensors(op, "function's output", self.output, differentiable=False)
        self.roots: list[Any] = [each.grad_fn for each in self.outputs]
        self.is_followed = self.grad_enabled and reaches_outside(self.outputs, self.start)

    def export(self, tree: PyTree) -> PyTree:
        """The output or the aux, for the caller."""
        return tree_map(self._export, tree)

    def _export(self, leaf: Any) -> Any:
        if not isinstance(leaf, Tensor) or (self.grad_enabled and reaches_outside([leaf], self.start)):
            return leaf
        return without_history(leaf)

    def pull(
        self, cotangents: Sequence[Tensor | None], retain_graph: bool = True, create_graph: bool | None = None
    ) -> list[Tensor]:
        """The gradient of each input, from that of each output. None stands for the gradient 1 of a scalar."""
        if create_graph is None:
            create_graph = is_grad_enabled() and (self.is_followed or reaches_outside(cotangents, newest_node_number()))
        roots = [root for root in self.roots if root is not None]
        seeds = [seed for root, seed in zip(self.roots, cotangents, strict=True) if root is not None]
        found = run_backward(self.op, roots, seeds, self.sources, retain_graph or create_graph, create_graph, True)
        return [zeros_like(x) if each is None else each for x, each in zip(self.inputs, found, strict=True)]


def _gradient(op: str, func: Func, argnums: Argnums, has_aux: bool, args: Any, kwargs: Any) -> tuple[Any, Recording]:
    of_chosen, primals = choose_arguments(op, func, argnums, args, kwargs)
    call = Recording(op, of_chosen, primals, has_aux)
    if not isinstance(call.output, Tensor):
        raise RuntimeError(f"{op}: the function must return a scalar tensor, got {type(call.output).__name__}")
    if call.output.ndim:
        raise RuntimeError(
            f"{op}: the function must return a scalar tensor, got shape {tuple(call.output.shape)}; use vjp or jacrev"
        )
    gradients = call.input_spec.unflatten(call.pull([None], False, call.is_followed))
    return gradients if isinstance(argnums, tuple) else gradients[0], call


def grad(func: Func, argnums: Argnums = 0, has_aux: bool = False) -> Func:
    """The function that gives the gradient of a scalar function by the arguments at `argnums`.

    With `has_aux`, `func` returns `(output, aux)` and the new function `(gradient, aux)`.
    """

    @functools.wraps(func)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        gradients, call = _gradient("grad", func, argnums, has_aux, args, kwargs)
        return (gradients, call.export(call.aux)) if has_aux else gradients

    return gradient


def grad_and_value(func: Func, argnums: Argnums = 0, has_aux: bool = False) -> Func:
    """Like `grad`, but the new function returns `(gradient, output)` or `(gradient, (output, aux))`."""

    @functools.wraps(func)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        gradients, call = _gradient("grad_and_value", func, argnums, has_aux, args, kwargs)
        return gradients, call.export((call.output, call.aux) if has_aux else call.output)

    return gradient


def vjp(func: Func, *primals: Any, has_aux: bool = False) -> Any:
    """`func(*primals)`, and a function from cotangents of that output to a tuple with the gradient of each primal.

    With `has_aux`, `func` returns `(output, aux)`, and the aux comes third.
    """
    call = Recording("vjp", func, primals, has_aux)

    def pull(cotangents: PyTree, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        seeds = flatten_like("vjp", "cotangents", cotangents, call.output_spec, call.outputs)
        return call.input_spec.unflatten(call.pull(seeds, retain_graph, create_graph))

    output = call.export(call.output)
    return (output, pull, call.export(call.aux)) if has_aux else (output, pull)
