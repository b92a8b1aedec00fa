"""A module's backward hooks: one node on the tape before its `forward`, and one after."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ..._core.ops.factories import zeros
from ..._core.tensor import Tensor, is_grad_enabled
from ...autograd.function import Function

Gradients: TypeAlias = tuple[Tensor | None, ...]


class BackwardHookFunction(Function):
    """Passes tensors on, and sends all their gradients through one function."""

    @staticmethod
    def forward(ctx: Any, watch: Callable[[Gradients], Gradients], *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.set_materialize_grads(False)
        ctx.watch = watch
        return tensors

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Gradients:
        return None, *ctx.watch(gradients)


def _watched(values: Sequence[Any], watch: Callable[[Gradients], Gradients]) -> tuple[Any, ...] | None:
    """The values, with `watch` on their gradients: one for each value, or None. None if no value has a gradient."""
    places = [place for place, value in enumerate(values) if isinstance(value, Tensor) and value.requires_grad]
    if not places or not is_grad_enabled():
        return None
    count = len(values)

    def aligned(gradients: Gradients) -> Gradients:
        found = dict(zip(places, gradients, strict=True))
        result = watch(tuple(map(found.get, range(count))))
        return tuple(result[place] for place in places)

    passed = dict(zip(places, BackwardHookFunction.apply(aligned, *(values[place] for place in places)), strict=True))
    return tuple(passed.get(place, value) for place, value in enumerate(values))


class BackwardHooks:
    """The backward hooks of one call of a module."""

    def __init__(self, module: object, early: list[Callable[..., Any]], late: list[Callable[..., Any]]) -> None:
        self._module, self._early, self._late = module, early, late
        self._input_forms: list[Any] = []
        self._inputs_watched = False
        self._grad_output: Gradients | None = None

    def inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        watched = _watched(args, self._at_inputs) if self._late else None
        self._inputs_watched = watched is not None
        self._input_forms = [(x.shape, x.dtype, x.device) if watched and isinstance(x, Tensor) else None for x in args]
        return watched or args

    def outputs(self, output: Any) -> Any:
        if not isinstance(output, Tensor | tuple):
            warnings.warn(
                f"{type(self._module).__name__}: backward hooks need a tensor or a tuple as the output, "
                f"got {type(output).__name__}; they will not run",
                stacklevel=3,
            )
            return output
        watched = _watched(output if isinstance(output, tuple) else (output,), self._at_outputs)
        if watched is None:
            return output
        return watched[0] if isinstance(output, Tensor) else getattr(output, "_make", type(output))(watched)

    def _through(self, hooks: list[Callable[..., Any]], gradients: Gradients, *others: Gradients) -> Gradients:
        for hook in hooks:
            if (result := hook(self._module, gradients, *others)) is None:
                continue
            if not isinstance(result, tuple | list) or len(result) != len(gradients):
                raise RuntimeError(
                    f"{type(self._module).__name__}: a backward hook must return None or a tuple of {len(gradients)} "
                    f"gradients, got {len(result) if isinstance(result, tuple | list) else type(result).__name__}"
                )
            gradients = tuple(result)
        return gradients

    def _at_outputs(self, gradients: Gradients) -> Gradients:
        self._grad_output = gradients = self._through(self._early, gradients)
        nothing = (None,) * len(self._input_forms)
        if not self._inputs_watched and any(each is not None for each in self._at_inputs(nothing)):
            raise RuntimeError(f"{type(self._module).__name__}: a backward hook gave a gradient that no input needs")
        return gradients

    def _at_inputs(self, gradients: Gradients) -> Gradients:
        # A second derivative comes this way without passing the outputs.
        grad_output, self._grad_output = self._grad_output, None
        if grad_output is None:
            return gradients
        complete = tuple(
            zeros(form[0], dtype=form[1], device=form[2]) if grad is None and form else grad
            for grad, form in zip(gradients, self._input_forms, strict=True)
        )
        return self._through(self._late, complete, grad_output)
