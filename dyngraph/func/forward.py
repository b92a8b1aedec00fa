"""Forward mode, as transforms."""

from typing import Any

from .._core import (
    GradMode,
    Tensor,
    active_level,
    is_grad_enabled,
    newest_node_number,
    push_along_tape,
    reaches_outside,
    tangent_of,
    with_tangent,
    zeros_like,
)
from ..autograd.forward_ad import dual_level
from .arguments import Func, flatten_like, flatten_tensors, split_aux
from .reverse import Recording


def _or_zeros(tangents: list[Tensor | None], outputs: list[Tensor]) -> list[Tensor]:
    return [zeros_like(output) if each is None else each for each, output in zip(tangents, outputs, strict=True)]


def jvp(func: Func, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False) -> Any:
    """`func(*primals)`, and its derivative in the direction of the `tangents`. Both are tuples of one structure.

    With `strict`, an output that depends on no primal is an error. With `has_aux`, `func` returns `(output, aux)`, and
    the aux comes third.
    """
    if not isinstance(primals, tuple):
        raise RuntimeError(f"jvp: the primals must be a tuple, got {type(primals).__name__}")
    inputs, input_spec = flatten_tensors("jvp", "primals", primals)
    directions = flatten_like("jvp", "tangents", tangents, input_spec, inputs)
    with dual_level():
        level: Any = active_level()
        duals = [with_tangent("jvp", *pair, level) for pair in zip(inputs, directions, strict=True)]
        output, aux = split_aux("jvp", func(*input_spec.unflatten(duals)), has_aux)
        outputs, output_spec = flatten_tensors("jvp", "function's output", output, differentiable=False)
        found = [tangent_of(each, level) for each in outputs]
    if strict and any(each is None for each in found):
        raise RuntimeError("jvp: an output is independent of the primals; strict=False gives zeros for that")
    derivative = output_spec.unflatten(_or_zeros(found, outputs))
    return (output, derivative, aux) if has_aux else (output, derivative)


def linearize(func: Func, *primals: Any) -> tuple[Any, Func]:
    """`func(*primals)`, and a function of their tangents that gives those of the output without running `func` again.

    It keeps the call's tape, so what `func` computes under `no_grad` is a constant.
    """
    # In a level, operations also keep what only forward mode reads.
    with dual_level():
        call = Recording("linearize", func, primals, False)

    def push(*tangents: Any) -> Any:
        directions = flatten_like("linearize", "tangents", tangents, call.input_spec, call.inputs)
        with GradMode(is_grad_enabled() and (call.is_followed or reaches_outside(directions, newest_node_number()))):
            found = push_along_tape(call.sources, directions, call.roots, call.start)
        return call.output_spec.unflatten(_or_zeros(found, call.outputs))

    return call.export(call.output), push
