"""Asking for gradients, and watching them pass."""

import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from .._core import (
    GradMode,
    Tensor,
    as_tensor_operand,
    handle_torch_function,
    has_torch_function,
    named,
    op,
    run_backward,
    zeros_like,
)
from .._diagnostics.watchers import runs_user_code
from .._hooks import RemovableHandle as RemovableHandle  # Older pickles name it here.
from .._hooks import add_hook

Tensors: TypeAlias = Tensor | Iterable[Tensor]
OptionalTensors: TypeAlias = Tensor | Iterable[Tensor | None] | None


def _listed(op: str, name: str, tensors: Any) -> list[Any]:
    if isinstance(tensors, Tensor):
        return [tensors]
    listed = list(tensors) if isinstance(tensors, (list, tuple, Iterable)) else [tensors]
    if not listed:
        raise RuntimeError(f"{op}: {name} is empty")
    return listed


def _run(
    op: str,
    roots: Sequence[Tensor],
    gradients: OptionalTensors,
    inputs: list[Tensor] | None,
    retain: bool | None,
    create: bool,
) -> Any:
    seeds = [None] * len(roots) if gradients is None else _listed(op, "the list of gradients", gradients)
    return run_backward(op, roots, seeds, inputs, create if retain is None else retain, create, op == "grad")


def _run_batch(
    op: str, roots: list[Tensor], gradients: OptionalTensors, inputs: list[Tensor], retain: bool | None, create: bool
) -> list[Tensor | None]:
    """One walk for all cases."""
    from .batched import run_in_chunks

    batches = _listed(op, "the list of gradients", gradients)
    sizes = {as_tensor_operand(op, batch).shape[:1] for batch in batches}
    if len(sizes) != 1 or () in sizes:
        raise RuntimeError(f"{op}: expected batches of one size, got {[tuple(b.shape) for b in batches]}")
    with GradMode(create):
        return run_in_chunks(op, lambda seeds: _run(op, roots, seeds, inputs, retain, create), batches)


@runs_user_code
@named
def backward(
    tensors: Tensors,
    grad_tensors: OptionalTensors = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradient of the tensors to `.grad` of every leaf, or of `inputs` only.

    `create_graph` records the computation, so that it can be differentiated in turn. `retain_graph`, which defaults
    to `create_graph`, keeps what the graph saved for another call.
    """
    targets = None if inputs is None else _listed("backward", "inputs", inputs)
    roots = tuple(_listed("backward", "the list of outputs", tensors))
    if has_torch_function(relevant := (*roots, *(targets or ()))):
        options = {"grad_tensors": grad_tensors, "retain_graph": retain_graph, "create_graph": create_graph}
        return handle_torch_function(backward, relevant, roots, **options, inputs=targets)  # type: ignore[no-any-return]
    _run("backward", roots, grad_tensors, targets, retain_graph, create_graph)


@runs_user_code
@named
def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: OptionalTensors = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradients of the outputs with respect to the inputs. No `.grad` changes.

    An input that the outputs do not depend on is an error; `allow_unused` gives None for it, and `materialize_grads`
    zeros. With `is_grads_batched`, the `grad_outputs` and the results have a first dimension of separate cases.
    """
    if not only_inputs:
        raise RuntimeError("grad: only_inputs=False is not supported; use backward() to fill .grad")
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: materialize_grads=True contradicts allow_unused=False")
    targets = _listed("grad", "inputs", inputs)
    outputs = _listed("grad", "the list of outputs", outputs)
    if has_torch_function(outputs + targets):
        return handle_torch_function(  # type: ignore[no-any-return]
            grad, outputs + targets, tuple(outputs), tuple(targets), grad_outputs=grad_outputs,
            retain_graph=retain_graph, create_graph=create_graph, allow_unused=allow_unused,
            is_grads_batched=is_grads_batched, materialize_grads=materialize_grads,
        )  # fmt: skip
    run = _run_batch if is_grads_batched else _run
    gradients = run("grad", outputs, grad_outputs, targets, retain_graph, create_graph)
    for index, gradient in enumerate(gradients):
        if gradient is None and materialize_grads:
            gradients[index] = zeros_like(targets[index], requires_grad=create_graph)
        elif gradient is None and not allow_unused:
            raise RuntimeError(f"grad: the outputs do not depend on input {index}; pass allow_unused=True to get None")
    return tuple(gradients)


@runs_user_code
@op(name="backward", at="Tensor", complex=True)
def _backward(
    self: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    """Add this tensor's gradient to `.grad` of every leaf. A tensor that is not a scalar needs `gradient`."""
    targets = None if inputs is None else _listed("backward", "inputs", inputs)
    retain = create_graph if retain_graph is None else retain_graph
    run_backward("backward", (self,), (gradient,), targets, retain, create_graph, False)


@op(at="Tensor", complex=True)
def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
    """Call `hook` with this tensor's gradient whenever it is complete. A tensor that it returns replaces it."""
    if not callable(hook):
        raise TypeError(f"register_hook: expected a function, got {hook!r}")
    return add_hook(self._hooks(), hook)


@op(at="Tensor", complex=True)
def register_post_accumulate_grad_hook(self: Tensor, hook: Callable[[Tensor], object]) -> RemovableHandle:
    """Call `hook` with this leaf whenever `backward` has added to its `.grad`."""
    op = "register_post_accumulate_grad_hook"
    if not callable(hook):
        raise TypeError(f"{op}: expected a function, got {hook!r}")
    if not (self.is_leaf and self.requires_grad):
        raise RuntimeError(f"{op}: expected a leaf that requires a gradient; use register_hook for other tensors")
    # The leaf's node holds the hook, so a strong reference would make a cycle.
    reference = weakref.ref(self)

    def call() -> None:
        leaf = reference()
        if leaf is not None and hook(leaf) is not None:
            raise RuntimeError(f"{op}: the hook must return None; it may change .grad itself")

    return add_hook(self._hooks(after=True), call)
