"""Checking gradients against central differences. A complex element counts as two real ones."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core import Tensor, is_inexact, real_view
from .._core import make_tensor as tensor
from .forward_ad import dual_level, make_dual, unpack_dual
from .grad_mode import enable_grad
from .gradients import grad

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]

Func = Callable[..., Any]


class GradcheckError(RuntimeError):
    """A gradient differs from the function's finite differences."""


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, tuple | list) else [value]


def _variables(op: str, inputs: list[Any]) -> dict[int, Tensor]:
    found = {place: each for place, each in enumerate(inputs) if isinstance(each, Tensor) and each.requires_grad}
    if not found:
        raise ValueError(f"{op}: at least one input must require a gradient")
    return found


def _floats(result: Any) -> list[Tensor]:
    return [each for each in _listed(result) if isinstance(each, Tensor) and is_inexact(each)]


def _flat(tensors: Sequence[Tensor]) -> np.ndarray:
    arrays = (real_view(each.detach()).double().cpu().numpy() for each in tensors)
    return np.concatenate([np.zeros(0), *(each.reshape(-1) for each in arrays)])


def _differences(evaluate: Callable[[], np.ndarray], x: Tensor, rows: int, eps: float) -> np.ndarray:
    """The input itself is moved, since the function may reach it by other ways than its arguments."""
    memory = real_view(x.data)
    jacobian = np.zeros((rows, memory.numel()))
    for column, index in enumerate(np.ndindex(*memory.shape)):
        original = memory[index].clone()
        try:
            memory[index] = original + eps
            above = evaluate()
            memory[index] = original - eps
            jacobian[:, column] = (above - evaluate()) / (2 * eps)
        finally:
            memory[index] = original
    return jacobian


def _gradients(outputs: list[Tensor], variables: list[Tensor]) -> list[np.ndarray]:
    elements = [(output, index) for output in outputs for index in np.ndindex(*real_view(output).shape)]
    jacobians = [np.zeros((len(elements), real_view(x).numel())) for x in variables]
    for row, (output, index) in enumerate(elements):
        if output.requires_grad:
            unit = output.new_zeros(output.shape)
            real_view(unit)[index] = 1
            found = grad(output, variables, unit, retain_graph=True, materialize_grads=True)
            for jacobian, each in zip(jacobians, found, strict=True):
                jacobian[row] = _flat([each])
    return jacobians


def _batching_fault(func: Func, inputs: list[Any], backward: bool, forward: bool) -> str:
    """Whether derivatives under `vmap` are those of a loop, along two fixed directions."""
    from .batched import run_in_chunks

    variables = list(_variables("gradcheck", inputs).values())
    with enable_grad():
        roots = [each for each in _floats(func(*inputs)) if each.requires_grad]

    def pull(seeds: list[Tensor]) -> Sequence[Tensor]:
        return grad(roots, variables, seeds, retain_graph=True, materialize_grads=True)

    def push(tangents: list[Tensor]) -> list[Tensor]:
        with dual_level():
            duals = {id(x): make_dual(x.detach(), tangent) for x, tangent in zip(variables, tangents, strict=True)}
            pairs = map(unpack_dual, _floats(func(*[duals.get(id(each), each) for each in inputs])))
            return [y.new_zeros(y.shape) if found is None else found for y, found in pairs]

    for mode, wanted, derivative, likes in (
        ("backward", backward, pull, roots),
        ("forward mode", forward, push, variables),
    ):
        if wanted and likes:
            stacks = [_arbitrary(each, (2, *each.shape)) for each in likes]
            try:
                found = run_in_chunks("gradcheck", derivative, stacks)
            except RuntimeError as error:
                return f"{mode} fails under vmap: {error}"
            for case in range(2):
                expected = _flat(derivative([each[case] for each in stacks]))
                if not np.allclose(_flat([each[case] for each in found]), expected, equal_nan=True):
                    return f"{mode} gives other values under vmap than in a loop"
    return ""


def _arbitrary(like: Tensor, shape: Sequence[int], draw: Any = None) -> Tensor:
    """Fixed numbers, which do not disturb the random state."""
    result = like.new_empty(tuple(shape))
    parts = real_view(result)
    parts.copy_(tensor((draw or np.random.default_rng(0).uniform)(-1, 1, parts.shape), parts.dtype, parts.device))
    return result


def _tangents(outputs_of: Func, inputs: list[Any], x: Tensor, rows: int) -> np.ndarray:
    parts = real_view(x.detach())
    jacobian = np.zeros((rows, parts.numel()))
    for column, index in enumerate(np.ndindex(*parts.shape)):
        unit = x.new_zeros(x.shape)
        real_view(unit)[index] = 1
        with dual_level():
            dual = make_dual(x, unit)
            pairs = map(unpack_dual, outputs_of([dual if each is x else each for each in inputs]))
            jacobian[:, column] = _flat([y.new_zeros(y.shape) if found is None else found for y, found in pairs])
    return jacobian


@enable_grad()
def _fault(
    op: str,
    func: Func,
    inputs: list[Any],
    eps: float,
    atol: float,
    rtol: float,
    nondet_tol: float,
    backward: bool,
    forward: bool,
) -> str:
    """What is wrong with the function's gradient; empty if nothing is."""
    if not (backward or forward):
        raise AssertionError(f"{op}: expected at least one of the two modes to be checked")
    variables = _variables(op, inputs)
    for place, x in variables.items():
        if x.dtype.to_real().name != "float64":
            warnings.warn(f"{op}: input {place} is {x.dtype.name}; differences need float64", stacklevel=4)
        if any(size > 1 and stride == 0 for size, stride in zip(x.shape, x.stride(), strict=True)):
            raise RuntimeError(f"{op}: input {place} is expanded, so its elements cannot move apart; clone it")
    outputs = _floats(func(*inputs))
    # An output outside the graph is meant to have no gradient. If all are, the function must be constant.
    checked = [index for index, each in enumerate(outputs) if each.requires_grad] or range(len(outputs))
    roots = [outputs[index] for index in checked]
    rows = sum(real_view(each).numel() for each in roots)
    first, second = (_gradients(roots, list(variables.values())) if backward else [] for _ in range(2))

    def outputs_of(arguments: list[Any]) -> list[Tensor]:
        values = _floats(func(*arguments))
        return [values[index] for index in checked]

    for at, (place, x) in enumerate(variables.items()):
        expected = _differences(lambda: _flat(outputs_of(inputs)), x, rows, eps)
        jacobians = {"backward": first[at]} if backward else {}
        if forward:
            jacobians["forward mode"] = _tangents(outputs_of, inputs, x, rows)
        for mode, found in jacobians.items():
            wrong = np.argwhere(~np.isclose(found, expected, rtol, atol))
            if len(wrong):
                row, column = wrong[0]
                return (
                    f"Jacobian mismatch for input {place} in {len(wrong)} of {found.size} entries; for its element "
                    f"{column} and element {row} of the outputs, {mode} gives {found[row, column]:.8g} and finite "
                    f"differences give {expected[row, column]:.8g}"
                )
        if backward and not np.allclose(first[at], second[at], 0, nondet_tol):
            return f"a second backward gave another gradient for input {place}, beyond nondet_tol={nondet_tol}"
    return ""


def _verdict(op: str, fault: str, raise_exception: bool) -> bool:
    if fault and raise_exception:
        raise GradcheckError(f"{op}: {fault}")
    return not fault


# PyTorch's choices of how much to check. Every entry of the Jacobian is checked here, whatever they say.
HINTS = {"fast_mode", "check_undefined_grad", "check_grad_dtypes", "gen_non_contig_grad_outputs"}
# Checks that do not exist here, so they can only be switched off.
ABSENT = {"masked"}


def _check_options(op: str, options: dict[str, bool]) -> None:
    for name, value in options.items():
        if name in ABSENT and value:
            raise NotImplementedError(f"{op}: {name}={value} is not supported")
        if name not in HINTS | ABSENT:
            raise TypeError(f"{op}: unexpected keyword argument {name!r}")


def gradcheck(
    func: Func,
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    **options: bool,
) -> bool:
    """Whether the gradients of `func(*inputs)` match its finite differences, for each input that requires one.

    Use float64 or complex128 inputs, away from kinks. Two backward passes may differ by `nondet_tol`.
    `check_forward_ad` checks forward mode too, and the `check_batched` options that each mode works under `vmap`.
    """
    _check_options("gradcheck", options)
    fault = _fault("gradcheck", func, _listed(inputs), eps, atol, rtol, nondet_tol, check_backward_ad, check_forward_ad)
    if not fault and (check_batched_grad or check_batched_forward_grad):
        fault = _batching_fault(func, _listed(inputs), check_batched_grad, check_batched_forward_grad)
    return _verdict("gradcheck", fault, raise_exception)


def gradgradcheck(
    func: Func,
    inputs: Any,
    grad_outputs: Tensor | Sequence[Tensor] | None = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    check_batched_grad: bool = False,
    **options: bool,
) -> bool:
    """`gradcheck` of the gradient, as a function of `inputs` and `grad_outputs`.

    By default those are fixed, arbitrary numbers, which do not disturb the random state.
    """
    _check_options("gradgradcheck", options)
    arguments = _listed(inputs)
    places = list(_variables("gradgradcheck", arguments))

    @enable_grad()
    def outputs(given: Sequence[Any]) -> list[Tensor]:
        return [each for each in _floats(func(*given)) if each.requires_grad]

    if grad_outputs is None:
        draw = np.random.default_rng(0).uniform
        grad_outputs = [_arbitrary(each, each.shape, draw).requires_grad_() for each in outputs(arguments)]
    seeds = _listed(grad_outputs)

    def gradient(*both: Any) -> tuple[Tensor, ...]:
        given, weights = both[: len(arguments)], both[len(arguments) :]
        variables = [given[place] for place in places]
        return grad(outputs(given), variables, weights, create_graph=True, allow_unused=True) if weights else ()

    modes = check_rev_over_rev, check_fwd_over_rev
    fault = _fault("gradgradcheck", gradient, arguments + seeds, eps, atol, rtol, nondet_tol, *modes)
    if not fault and check_batched_grad:
        fault = _batching_fault(gradient, arguments + seeds, True, False)
    return _verdict("gradgradcheck", fault, raise_exception)
