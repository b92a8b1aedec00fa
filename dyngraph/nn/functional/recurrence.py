"""The arithmetic of recurrent cells, and the loop that runs one over a sequence."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from ..._core.ops.joining import cat
from ..._core.ops.pointwise import OPERATIONS
from ..._core.ops.products import linear
from ..._core.tensor import Tensor

# The hidden state and, in an LSTM, the cell state.
State: TypeAlias = tuple[Tensor, ...]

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
    new = _gated_sum(input_reset + hidden_reset, hidden_new, input_new).tanh()
    return (_gated_mix(input_keep + hidden_keep, new, state[0]),)


def _lstm_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    write, keep, new, read = (from_input + from_hidden).chunk(4, -1)
    cell = _gated_sum(keep, state[1], _gated_tanh(write, new))
    return _gated_tanh(read, cell), cell


class Cell(NamedTuple):
    """A kind of cell. Its step takes the products of the input and of the hidden state, and the old state."""

    step: Callable[[Tensor, Tensor, State], State]
    gates: int
    states: int
    adds_products: bool  # it reads only their sum, so one bias can serve both


CELLS = {
    "RNN_TANH": Cell(_tanh_step, 1, 1, True),
    "RNN_RELU": Cell(_relu_step, 1, 1, True),
    "GRU": Cell(_gru_step, 3, 1, False),
    "LSTM": Cell(_lstm_step, 4, 2, True),
}


def scan(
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
    """Run a cell over packed rows, `sizes[t]` of them at step t. Returns packed outputs and the last state."""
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
