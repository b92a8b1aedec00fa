"""Autograd's questions about a sparse tensor, passed on to its values."""

from collections.abc import Callable
from typing import Any

from .. import autograd
from .._core import Tensor
from .tensor import SparseTensor, as_gradient, getter, implements, setter, values_at, without_duplicates


@implements(Tensor.requires_grad_, setter("requires_grad"))
def _requires_grad_(x: SparseTensor, requires_grad: bool = True) -> SparseTensor:
    if requires_grad is True and not x.stored.requires_grad:
        x.set_entries(*without_duplicates(x))
    x.stored.requires_grad_(requires_grad)
    return x


@implements(Tensor.detach_)
def _detach_(x: SparseTensor) -> SparseTensor:
    x.stored = x.stored.detach()
    return x


def _of_values(x: Tensor, gradient: Tensor | None) -> Tensor | None:
    """A dense or sparse gradient of `x`, as the engine is to have it."""
    if not isinstance(x, SparseTensor):
        if isinstance(gradient, SparseTensor):
            raise NotImplementedError("the gradient of a dense tensor must be dense; call to_dense() on it")
        return gradient
    if gradient is not None and gradient.shape != x.shape:
        raise RuntimeError(f"a tensor of shape {tuple(x.shape)} got a gradient of shape {tuple(gradient.shape)}")
    return None if gradient is None else values_at(gradient, x.pattern)


def _of_tensor(x: Tensor, gradient: Tensor | None) -> Tensor | None:
    return as_gradient(x, gradient) if isinstance(x, SparseTensor) and gradient is not None else gradient


@implements(getter("grad"))
def _grad(x: SparseTensor) -> Tensor | None:
    return _of_tensor(x, x.stored.grad)


@implements(setter("grad"))
def _set_grad(x: SparseTensor, gradient: Tensor | None) -> None:
    x.stored.grad = _of_values(x, gradient)


@implements(Tensor.register_hook)
def _register_hook(x: SparseTensor, hook: Callable[[Any], Tensor | None]) -> Any:
    # The values keep the hook, so it must not keep them.
    model = x.like(x.stored.detach())
    return x.stored.register_hook(lambda gradient: _of_values(model, hook(_of_tensor(model, gradient))))


def _listed(tensors: Any) -> list[Any]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _stored(tensors: Any) -> Any:
    return (
        None
        if tensors is None
        else [each.stored if isinstance(each, SparseTensor) else each for each in _listed(tensors)]
    )


def _seeds(op: str, outputs: Any, gradients: Any) -> list[Tensor | None]:
    gradients = [None] * len(outputs) if gradients is None else _listed(gradients)
    if len(gradients) != len(outputs):
        raise RuntimeError(f"{op}: got {len(outputs)} outputs but {len(gradients)} gradients")
    for output, gradient in zip(outputs, gradients, strict=True):
        if gradient is None and output.numel() != 1:
            raise RuntimeError(f"{op}: an output of shape {tuple(output.shape)} is not a scalar; pass its gradient")
    return list(map(_of_values, outputs, gradients))


@implements(autograd.backward)
def _backward(tensors: Any, grad_tensors: Any = None, *, inputs: Any = None, **options: Any) -> None:
    autograd.backward(_stored(tensors), _seeds("backward", tensors, grad_tensors), inputs=_stored(inputs), **options)


@implements(Tensor.backward)
def _backward_from(
    x: Tensor, gradient: Any = None, retain_graph: Any = None, create_graph: bool = False, inputs: Any = None
) -> None:
    _backward([x], [gradient], retain_graph=retain_graph, create_graph=create_graph, inputs=inputs)


@implements(autograd.grad)
def _gradients(outputs: Any, inputs: Any, grad_outputs: Any, **options: Any) -> tuple[Tensor | None, ...]:
    if options["is_grads_batched"]:
        raise NotImplementedError("grad: is_grads_batched is not supported for sparse tensors")
    found = autograd.grad(_stored(outputs), _stored(inputs), _seeds("grad", outputs, grad_outputs), **options)
    return tuple(map(_of_tensor, inputs, found))
