"""The arithmetic of recurrent cells, and the loop that runs one over a sequence."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from ..._core import (
    OPERATIONS,
    UPWARD,
    Tensor,
    cast_by_rule,
    cat,
    empty_like,
    handle_torch_function,
    has_fused_kernels,
    has_torch_function,
    linear,
    mends_products,
    open_batches,
    recurrence_kernel,
    takes_halves,
)
from ...autograd.function import Function
from .fusion import fused_or_composed
from .masked_product import masked_product
from .operands import full_precision

# From here on, packing the recurrent weight pays.
FUSED_STEPS = 3

# The hidden state and, in an LSTM, the cell state.
State: TypeAlias = tuple[Tensor, ...]

# These kernels take real numbers only.
_gated_tanh = OPERATIONS["gated_tanh"].run  # sigmoid(a) * tanh(b)
_gated_sum = OPERATIONS["gated_sum"].run  # sigmoid(a) * b + c
_gated_mix = OPERATIONS["gated_mix"].run  # b + sigmoid(a) * (c - b)


def _tanh_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    return ((from_input + from_hidden).tanh(),)


def _relu_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    return ((from_input + from_hidden).relu(),)


def _gru_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    input_reset, input_keep, input_new = from_input.chunk(3, -1)
    hidden_reset, hidden_keep, hidden_new = from_hidden.chunk(3, -1)
    if from_input.is_complex():
        new = ((input_reset + hidden_reset).sigmoid() * hidden_new + input_new).tanh()
        return (new + (input_keep + hidden_keep).sigmoid() * (state[0] - new),)
    new = _gated_sum(input_reset + hidden_reset, hidden_new, input_new).tanh()
    return (_gated_mix(input_keep + hidden_keep, new, state[0]),)


def _lstm_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    write, keep, new, read = (from_input + from_hidden).chunk(4, -1)
    if from_input.is_complex():
        cell = keep.sigmoid() * state[1] + write.sigmoid() * new.tanh()
        return read.sigmoid() * cell.tanh(), cell
    cell = _gated_sum(keep, state[1], _gated_tanh(write, new))
    return _gated_tanh(read, cell), cell


class Cell(NamedTuple):
    """A kind of cell. Its step takes the products of the input and of the hidden state, and the old state."""

    kind: str
    step: Callable[[Tensor, Tensor, State], State]
    gates: int
    states: int
    adds_products: bool  # it reads only their sum, so one bias can serve both


CELLS = {
    "RNN_TANH": Cell("RNN_TANH", _tanh_step, 1, 1, True),
    "RNN_RELU": Cell("RNN_RELU", _relu_step, 1, 1, True),
    "GRU": Cell("GRU", _gru_step, 3, 1, False),
    "LSTM": Cell("LSTM", _lstm_step, 4, 2, True),
}


def cell_step(cell: Cell, input: Tensor, state: State, *weights: Any) -> State:
    """The next state. `weights` are the input's weight and bias, and then the hidden state's."""
    if UPWARD.interceptions and has_torch_function(tensors := (input, *state, *weights)):
        return handle_torch_function(cell_step, tensors, cell, input, state, *weights)  # type: ignore[no-any-return]
    return cell.step(linear(input, *weights[:2]), linear(state[0], *weights[2:]), state)


def _stepwise(
    cell: Cell,
    rows: Tensor,
    sizes: list[int],
    initial: State,
    reverse: bool,
    weight_ih: Tensor,
    weight_hh: Tensor,
    bias_ih: Tensor | None = None,
    bias_hh: Tensor | None = None,
    weight_hr: Tensor | None = None,
) -> tuple[Tensor, State]:
    if cell.adds_products and bias_ih is not None and bias_hh is not None:
        bias_ih, bias_hh = bias_ih + bias_hh, None
    steps = linear(rows, weight_ih, bias_ih).split(sizes)
    active = sizes[-1 if reverse else 0]
    state = tuple(part[:active] for part in initial)
    outputs, finished = [], []
    for from_input in reversed(steps) if reverse else steps:
        size = len(from_input)
        if size < active:
            finished.append([part[size:] for part in state])
            state = tuple(part[:size] for part in state)
        elif size > active:
            state = tuple(cat([part, start[active:size]]) for part, start in zip(state, initial, strict=True))
        active = size
        state = cell.step(from_input, linear(state[0], weight_hh, bias_hh), state)
        if weight_hr is not None:
            state = linear(state[0], weight_hr), state[1]
        outputs.append(state[0])
    if finished:
        state = tuple(map(cat, zip(state, *reversed(finished), strict=True)))
    return cat(outputs[::-1] if reverse else outputs), state


class FusedScan(Function):
    """`_stepwise` by the back end's kernel. Each weight's gradient is one product over all steps."""

    @staticmethod
    def forward(ctx: Any, plan: tuple[Cell, list[int], bool], *inputs: Any) -> tuple[Tensor, ...]:
        cell, sizes, reverse = ctx.plan = plan
        rows, weight_ih, weight_hh, bias_ih, bias_hh, *initial = inputs
        width, bias, late_bias = weight_hh.size(1), bias_ih, None
        if bias_hh is not None:
            bias = bias_ih + bias_hh
            if not cell.adds_products:
                late_bias = bias_hh[-width:].contiguous()
                bias[-width:] = bias_ih[-width:]
        gates = linear(rows, weight_ih, bias)
        previous, outputs = gates.new_empty(len(gates), width), gates.new_empty(len(gates), width)
        memory = empty_like(previous) if cell.gates > 1 else previous
        state = [part.clone() for part in initial]
        arrays = gates, previous, memory, outputs, state[0], state[-1]
        recurrence_kernel(cell.kind, sizes, reverse, weight_hh, late_bias, *arrays)
        ctx.save_for_backward(gates, previous, memory, *inputs)
        return outputs, *state

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        cell, sizes, reverse = ctx.plan
        gates, previous, memory, *inputs = ctx.saved_tensors
        needed = ctx.needs_input_grad[1:]

        def fused() -> list[Tensor | None]:
            rows, weight_ih, weight_hh = inputs[:3]
            d_state, d_gates = [part.clone() for part in gradients[1:]], empty_like(gates)
            d_memory = empty_like(memory)
            arrays = gates, previous, memory, gradients[0].contiguous(), d_state[0], d_state[-1], d_gates, d_memory
            recurrence_kernel(cell.kind, sizes, reverse, weight_hh, None, *arrays)
            d_hidden = d_gates if cell.adds_products else cat([d_gates[:, : -memory.size(1)], d_memory], 1)
            d_bias = d_gates.sum(0) if needed[3] or needed[4] else None
            # Where a spoilt result cannot be seen without a wait, the composition will not be asked to redo it.
            product = masked_product if mends_products(gates) else operator.matmul
            return [
                product(d_gates, weight_ih) if needed[0] else None,
                product(d_gates.T, rows) if needed[1] else None,
                product(d_hidden.T, previous) if needed[2] else None,
                d_bias,
                d_hidden.sum(0) if needed[4] and d_hidden is not d_gates else d_bias,
                *d_state,
            ]

        def composed(rows: Tensor, *others: Any) -> tuple[Tensor, ...]:
            outputs, state = _stepwise(cell, rows, sizes, others[4:], reverse, *others[:4])
            return outputs, *state

        return None, *fused_or_composed(fused, composed, inputs, needed, gradients)


def scan(
    cell: Cell, rows: Tensor, sizes: list[int], initial: State, reverse: bool, **weights: Any
) -> tuple[Tensor, State]:
    """Run a cell over packed rows, `sizes[t]` of them at step t. Returns packed outputs and the last state."""
    if UPWARD.interceptions and has_torch_function(tensors := (rows, *initial, *weights.values())):
        return handle_torch_function(scan, tensors, cell, rows, sizes, initial, reverse, **weights)  # type: ignore[no-any-return]
    names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    inputs: list[Any] = [cast_by_rule("low", each) for each in (rows, *map(weights.get, names), *initial)]
    rows, dtype = inputs[0], inputs[0].dtype
    if (
        not has_fused_kernels(rows)
        # The kernel would run for each example of a `vmap`, while the steps' products serve all at once.
        or open_batches()
        or len(sizes) < FUSED_STEPS
        or "weight_hr" in weights
        or not (rows.is_floating_point() and len(rows))
        or not _fit(cell, sizes, *inputs)
    ):
        return _stepwise(cell, rows, sizes, tuple(inputs[5:]), reverse, **weights)
    if rows.element_size() == 2 and not takes_halves(rows):
        inputs = [each if each is None else each.float() for each in inputs]
    with full_precision(rows):
        results = FusedScan.apply((cell, sizes, reverse), *inputs)
    return results[0].to(dtype), tuple(part.to(dtype) for part in results[1:])


def _fit(cell: Cell, sizes: list[int], rows: Tensor, weight_ih: Tensor, weight_hh: Tensor, *others: Any) -> bool:
    """Whether the kernel may trust the operands. A user can replace any of them; `_stepwise` then says what is off."""
    width = weight_hh.size(-1)
    gates, biases, state = cell.gates * width, others[:2], others[2:]
    return (
        weight_hh.shape == (gates, width)
        and weight_ih.shape[:-1] == (gates,)
        and (
            all(each is None for each in biases) or all(each is not None and each.shape == (gates,) for each in biases)
        )
        and all(part.shape == (max(sizes), width) for part in state)
        and all(each is None or each.dtype is rows.dtype for each in (weight_ih, weight_hh, *others))
        and width > 0
        and min(sizes) >= 0
        and sum(sizes) == len(rows)
    )
