"""Operations whose gradient the user writes."""

import functools
from collections.abc import Callable
from typing import Any

from .._core.ops.custom import record_function
from .._core.ops.factories import zeros
from .._core.tensor import Tensor, is_grad_enabled, set_grad_mode
from .grad_mode import no_grad


class FunctionCtx:
    """What `forward` tells `backward`. Any attribute may be set on it; tensors go through `save_for_backward`."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Any, ...] = ()
        self._changed: list[Tensor] = []
        self._constant: list[Tensor] = []
        self._materialize = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `saved_tensors`. A change to one before `backward` is an error there."""
        self.saved_tensors = tuple(_tensors("save_for_backward", tensors, optional=True))

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Name the inputs that `forward` changed in place. It has to return them."""
        self._changed = _tensors("mark_dirty", tensors)

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Name the outputs that have no gradient."""
        self._constant = _tensors("mark_non_differentiable", tensors)

    def set_materialize_grads(self, value: bool) -> None:
        """With False, `backward` gets None instead of zeros for an output that was not used."""
        self._materialize = value


def _tensors(op: str, values: tuple[Any, ...], optional: bool = False) -> list[Any]:
    for value in values:
        if not (isinstance(value, Tensor) or (optional and value is None)):
            raise TypeError(f"{op}: expected tensors, got {type(value).__name__}; keep other things as attributes")
    return list(values)


def _among(value: object, tensors: list[Any]) -> bool:
    return any(value is tensor for tensor in tensors)


class Function:
    """Subclass it with static methods `forward(ctx, *inputs)` and `backward(ctx, *gradients)`, and call `apply`.

    A subclass that defines `setup_context(ctx, inputs, output)` has a `forward` without `ctx`.
    """

    forward: Callable[..., Any]
    backward: Callable[..., Any]

    @classmethod
    def apply(cls, *inputs: Any) -> Any:
        """Run `forward` unrecorded, and put one step that calls `backward` on the tape."""
        ctx = FunctionCtx(tuple(isinstance(each, Tensor) and each.requires_grad for each in inputs))
        recording = set_grad_mode(False)
        try:
            if hasattr(cls, "setup_context"):
                result = cls.forward(*inputs)
                cls.setup_context(ctx, inputs, result)
            else:
                result = cls.forward(ctx, *inputs)
        finally:
            set_grad_mode(recording)
        if not (recording and any(ctx.needs_input_grad)):
            return result
        outputs = _record(cls, ctx, inputs, list(result) if isinstance(result, tuple) else [result])
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]


def _record(function: type[Function], ctx: FunctionCtx, inputs: tuple[Any, ...], results: list[Any]) -> list[Any]:
    name, changed = function.__name__, ctx._changed
    if not all(_among(tensor, results) for tensor in changed):
        raise RuntimeError(f"{name}: forward must return every tensor that it marks dirty")
    # A fresh alias, since a result may be an input, a view, or another of the results.
    outputs = [each.detach() if isinstance(each, Tensor) and not _among(each, changed) else each for each in results]
    differentiable = [
        output
        if isinstance(result, Tensor) and result.is_floating_point() and not _among(result, ctx._constant)
        else None
        for result, output in zip(results, outputs, strict=True)
    ]
    renamed = {id(result): output for result, output in zip(results, outputs, strict=True)}
    saved = [
        tensor if _among(tensor, list(inputs)) else renamed.get(id(tensor), tensor) for tensor in ctx.saved_tensors
    ]
    forms = [(each.shape, each.dtype, each.device) if isinstance(each, Tensor) else None for each in outputs]
    ctx.saved_tensors, ctx._changed, ctx._constant = (), [], []

    def backward(gradients: list[Tensor | None], tensors: list[Tensor | None]) -> tuple[Any, ...]:
        for index, form in enumerate(forms):
            if gradients[index] is None and form is not None and ctx._materialize:
                gradients[index] = zeros(form[0], dtype=form[1], device=form[2])
        outer, ctx.saved_tensors = ctx.saved_tensors, tuple(tensors)
        try:
            answer = function.backward(ctx, *gradients)
        finally:
            ctx.saved_tensors = outer
        answers = answer if isinstance(answer, tuple) else (answer,)
        expected = len(ctx.needs_input_grad)
        if len(answers) < expected or any(extra is not None for extra in answers[expected:]):
            raise RuntimeError(
                f"{name}.backward: expected {expected} gradients, one for each input, got {len(answers)}"
            )
        return answers

    record_function(name, inputs, differentiable, changed, saved, backward)
    return outputs


class _Final(Function):
    """Passes gradients on, and refuses to be differentiated. The tensors after them are what they came from."""

    @staticmethod
    def forward(ctx: Any, name: str, count: int, *tensors: Any) -> tuple[Any, ...]:
        ctx.name = name
        return tensors[:count]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> None:
        raise RuntimeError(f"{ctx.name} is marked once_differentiable, so it has no second derivative")


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a `backward` that does not use differentiable operations: a second derivative becomes an error."""

    @functools.wraps(backward)
    def guarded(ctx: FunctionCtx, *gradients: Tensor) -> Any:
        with no_grad():
            answer = backward(ctx, *gradients)
        if not is_grad_enabled():
            return answer
        answers = answer if isinstance(answer, tuple) else (answer,)
        return _Final.apply(backward.__qualname__, len(answers), *answers, *gradients, *ctx.saved_tensors)

    return guarded
