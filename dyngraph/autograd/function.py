"""Operations whose gradient the user writes."""

import functools
import inspect
from collections import Counter
from collections.abc import Callable, Sequence
from threading import get_ident
from typing import Any

from .._core import (
    NOT_RECORDING,
    RECORDING,
    UPWARD,
    Tensor,
    TensorLayout,
    active_level,
    as_tensor_operand,
    is_batched,
    is_inexact,
    is_recording,
    is_tracked,
    opaque_view,
    open_batches,
    overrides_operations,
    record_function,
    zeros,
)
from .._diagnostics import watchers
from .._pytree import tree_leaves


class FunctionCtx:
    """What `forward` tells `backward`. Any attribute may be set on it; tensors go through `save_for_backward`."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._to_save: list[Any] = []
        self._for_forward: list[Any] | None = None
        # By thread, since several may go through a retained graph at once.
        self._restored: dict[int, tuple[Any, ...]] = {}
        self._changed: list[Tensor] = []
        self._constant: list[Tensor] = []
        self._materialize = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `saved_tensors`. A change to one before `backward` is an error there."""
        self._to_save = _tensors("save_for_backward", tensors, optional=True)

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `saved_tensors` inside `jvp`."""
        self._for_forward = _tensors("save_for_forward", tensors, optional=True)

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given; inside `jvp`, what `save_for_forward` was, if that was called."""
        saved = self._restored.get(get_ident())
        if saved is None:
            raise RuntimeError("saved_tensors: they can be read only while backward runs, or jvp")
        return saved

    saved_for_forward = saved_tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Name the inputs that `forward` changed in place. It has to return them."""
        self._changed = _tensors("mark_dirty", tensors)

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Name the outputs that have no gradient."""
        self._constant = _tensors("mark_non_differentiable", tensors)

    def set_materialize_grads(self, value: bool) -> None:
        """With False, `backward` gets None instead of zeros for an unused output, and `jvp` for a constant input."""
        self._materialize = value


def _tensors(op: str, values: tuple[Any, ...], optional: bool = False) -> list[Any]:
    for value in values:
        if not (isinstance(value, Tensor) or (optional and value is None)):
            raise TypeError(f"{op}: expected tensors, got {type(value).__name__}; keep other things as attributes")
    return list(values)


_signature = functools.lru_cache(256)(inspect.signature)


@functools.lru_cache(256)
def _fixed_arity(function: Callable[..., Any]) -> int | None:
    """So many positional arguments leave no default to fill in, which is slow."""
    kinds = [each.kind for each in _signature(function).parameters.values()]
    return len(kinds) if all(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds) else None


class Function:
    """Subclass it with static methods `forward(ctx, *inputs)` and `backward(ctx, *gradients)`, and call `apply`.

    A subclass that defines `setup_context(ctx, inputs, output)` has a `forward` without `ctx`. Forward mode needs
    `jvp(ctx, *tangents)`, which gives a tangent for each output. Under `vmap` the methods run on examples, as
    `generate_vmap_rule` asks, unless there is a `vmap(info, in_dims, *inputs)` to compute on the whole batch.
    """

    forward: Callable[..., Any]
    backward: Any = None
    vjp: Any = None  # another name for `backward`
    jvp: Any = None
    setup_context: Any = None
    generate_vmap_rule = False

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward` unrecorded, and put one step that calls `backward` on the tape."""
        if not hasattr(cls, "forward"):
            raise NotImplementedError(f"{cls.__name__}: a Function needs a static method forward")
        setup_context = cls.setup_context
        if setup_context is not None and (kwargs or len(args) != _fixed_arity(cls.forward)):
            bound = _signature(cls.forward).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        elif kwargs:
            bound = _signature(cls.forward).bind(None, *args, **kwargs)
            args, kwargs = bound.args[1:], bound.kwargs
        inputs = (*args, *kwargs.values())
        ctx = FunctionCtx(tuple(map(_is_differentiated if UPWARD.interceptions else is_tracked, inputs)))
        forward = _watched(cls, "apply", cls.forward) if watchers.active else cls.forward
        if open_batches() and hasattr(cls, "vmap") and any(map(is_batched, tree_leaves(inputs))):
            from .vmap_rules import apply_rule, apply_rule_unrecorded, is_differentiated_inside

            if setup_context is None or cls.generate_vmap_rule:
                raise RuntimeError(f"{cls.__name__}: a vmap rule needs setup_context, and excludes generate_vmap_rule")
            if not is_differentiated_inside():
                return apply_rule(cls, *inputs)
            # Each example needs its own derivatives, so the rule only stands in for `forward`.
            forward, args, kwargs = functools.partial(apply_rule_unrecorded, cls), inputs, {}
        with NOT_RECORDING:
            if setup_context is None:
                result = forward(ctx, *args, **kwargs)
            else:
                result = forward(*args, **kwargs)
                setup_context(ctx, inputs, result)
        if not (is_recording() and any(ctx.needs_input_grad)):
            return result
        outputs = _record(cls, ctx, inputs, list(result) if isinstance(result, tuple) else [result])
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]


def _watched(function: type[Function], name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    """A user's method may compute by any means. Those of dyngraph's are watched in their steps."""
    if watchers.is_ours(function):
        return method
    return watchers.watched(f"{function.__name__}.{name}", method)


def _base(tensor: Tensor) -> Tensor:
    return tensor if tensor._base is None else tensor._base


def _outputs(ctx: FunctionCtx, inputs: tuple[Any, ...], results: list[Any]) -> dict[int, Tensor]:
    """A tensor object for the history of each differentiable result, by the result's id, and on its memory."""
    outputs = {id(tensor): tensor for tensor in ctx._changed}
    given = {id(_base(each)) for each in inputs if isinstance(each, Tensor)}
    constant = set(map(id, ctx._constant))
    new = {
        id(each): each
        for each in results
        if isinstance(each, Tensor) and is_inexact(each) and id(each) not in constant and id(each) not in outputs
    }
    # Memory has one owner, whose history a write changes. Any other result on it is a view.
    owners = {key: each.detach() for key, each in new.items() if each._base is None and key not in given}
    sharers = Counter([id(_base(each)) for each in new.values()]) if len(owners) < len(new) else {}
    for key, result in new.items():
        base = _base(result)
        if key in owners:
            outputs[key] = owners[key]
        elif id(base) in given or sharers[id(base)] > 1:
            outputs[key] = opaque_view(result, owners.get(id(base), base))
        else:
            outputs[key] = result.detach()
    return outputs


def _record(function: type[Function], ctx: FunctionCtx, inputs: tuple[Any, ...], results: list[Any]) -> list[Any]:
    name, changed, given = function.__name__, ctx._changed, set(map(id, inputs))
    if changed and not set(map(id, changed)) <= given.intersection(map(id, results)):
        raise RuntimeError(f"{name}: a tensor that forward marks dirty must be one of its inputs, and be returned")
    renamed, constant = _outputs(ctx, inputs, results), set(map(id, ctx._constant))
    outputs, differentiable = [], []
    for result in results:
        output = renamed.get(id(result))
        has_gradient = output is not None and is_inexact(output) and id(result) not in constant
        differentiable.append(output if has_gradient else None)
        outputs.append(output if output is not None else result.detach() if isinstance(result, Tensor) else result)
    in_level, for_backward = active_level() is not None, slice(len(ctx._to_save))
    for_forward = for_backward if ctx._for_forward is None else slice(len(ctx._to_save), None)
    kept = ctx._to_save + ctx._for_forward if in_level and ctx._for_forward else ctx._to_save
    saved = [tensor if id(tensor) in given else renamed.get(id(tensor), tensor) for tensor in kept]
    forms = _forms(outputs)
    others = [index for index, each in enumerate(inputs) if not isinstance(each, Tensor)]
    restorers = None
    if UPWARD.interceptions:
        if any(_is_sparse(each) and _is_differentiated(each) for each in inputs) or any(
            map(_is_sparse, differentiable)
        ):
            raise NotImplementedError(f"{name}: a Function has no gradient for a sparse tensor; use its values()")
        restorers = [_restorer(each) for each in saved]
    ctx._to_save, ctx._for_forward, ctx._changed, ctx._constant = [], None, [], []

    def answer(method: str, given: list[Any], forms: list[Any], tensors: list[Any], part: slice) -> tuple[Any, ...]:
        if restorers:
            tensors = [restore(tensor) for restore, tensor in zip(restorers, tensors, strict=True)]
        for index, form in enumerate(forms):
            if given[index] is None and form is not None and ctx._materialize:
                given[index] = zeros(form[0], dtype=form[1], device=form[2])
        return _answers(function, method, ctx, given, tensors[part])

    def backward(gradients: list[Tensor | None], tensors: list[Tensor | None]) -> tuple[Any, ...]:
        answers = answer("backward", gradients, forms, tensors, for_backward)
        expected = len(ctx.needs_input_grad)
        if len(answers) < expected or any(extra is not None for extra in answers[expected:]):
            raise RuntimeError(
                f"{name}.backward: expected {expected} gradients, one for each input, got {len(answers)}"
            )
        for index in others:
            if answers[index] is not None:
                raise RuntimeError(f"{name}.backward: input {index} is not a tensor, so its gradient must be None")
        return answers

    # Only of our own `backward`s is it known that they are linear and differentiable, so that they can be transposed.
    if not in_level or (watchers.is_ours(function) and function.jvp is None):
        record_function(name, inputs, differentiable, changed, saved, backward)
        return outputs
    input_forms, dual_forms = _forms(inputs), _forms(differentiable)

    def jvp(tangents: list[Tensor | None], tensors: list[Tensor | None]) -> tuple[Any, ...]:
        return _checked_tangents(name, answer("jvp", list(tangents), input_forms, tensors, for_forward), dual_forms)

    record_function(name, inputs, differentiable, changed, saved, backward, jvp)
    return outputs


def _forms(values: Sequence[Any]) -> list[Any]:
    return [(each.shape, each.dtype, each.device) if isinstance(each, Tensor) else None for each in values]


def _checked_tangents(name: str, tangents: tuple[Any, ...], forms: list[Any]) -> tuple[Any, ...]:
    if len(tangents) != len(forms):
        raise RuntimeError(f"{name}.jvp: expected {len(forms)} tangents, one for each output, got {len(tangents)}")
    for index, (tangent, form) in enumerate(zip(tangents, forms, strict=True)):
        if tangent is not None and form is not None and as_tensor_operand(f"{name}.jvp", tangent).shape != form[0]:
            raise RuntimeError(
                f"{name}.jvp: the tangent of output {index} has shape {tuple(tangent.shape)}, not {tuple(form[0])}"
            )
    return tangents


def _is_sparse(value: object) -> bool:
    return isinstance(value, Tensor) and type(value) is not Tensor and value.layout is not TensorLayout.strided


def _is_differentiated(value: Any) -> bool:
    """`is_tracked`, also of a sparse tensor, whose place in the graph is that of its stored values."""
    return is_tracked(value.stored if _is_sparse(value) else value)


def _restorer(saved: Tensor | None) -> Callable[[Any], Any]:
    """The tape keeps a tensor's elements and history, but not the object. This gives them its class again."""
    if _is_sparse(saved):
        return lambda tensor: saved
    kind, attributes = type(saved), getattr(saved, "__dict__", {})

    def restore(tensor: Any) -> Any:
        if type(tensor) is not kind and overrides_operations(kind):
            with RECORDING:
                tensor = tensor.as_subclass(kind)
            vars(tensor).update(attributes)
        return tensor

    return restore


def _answers(
    function: type[Function], method: str, ctx: FunctionCtx, given: list[Any], saved: list[Any]
) -> tuple[Any, ...]:
    rule = getattr(function, method) or (function.vjp if method == "backward" else None)
    if rule is None:
        purpose = "to have a gradient" if method == "backward" else "to work in forward mode"
        raise NotImplementedError(f"{function.__name__}: a Function needs a static method {method} {purpose}")
    if watchers.active:
        rule = _watched(function, method, rule)
    thread = get_ident()
    outer, ctx._restored[thread] = ctx._restored.get(thread), tuple(saved)
    try:
        answer = rule(ctx, *given)
    finally:
        del ctx._restored[thread]
        if outer is not None:
            ctx._restored[thread] = outer
    return answer if isinstance(answer, tuple) else (answer,)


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
        with NOT_RECORDING:
            answer = backward(ctx, *gradients)
        if not is_recording():
            return answer
        answers = answer if isinstance(answer, tuple) else (answer,)
        return _Final.apply(backward.__qualname__, len(answers), *answers, *gradients, *ctx.saved_tensors)

    return guarded
