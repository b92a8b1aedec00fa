"""Recurrent layers and their cells."""

import math
import warnings
from typing import Any

from ..._core import DeviceLike, DTypeLike, Tensor, as_tensor_operand, autocast_dtype, cast_by_rule, cat, stack
from .. import functional as F
from .. import init
from ..functional.recurrence import CELLS, State, cell_step, scan
from ..packed_sequence import PackedSequence, step_sizes
from .weights import Fill, Weighted, as_depth, as_size

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]


def _plain_mode(op: str, nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"{op}: nonlinearity must be 'tanh' or 'relu', got {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


class _Recurrent(Weighted):
    """What layers and cells share: the weights of the gates, and the checks of an input and a state."""

    bias: Any  # whether there are biases
    mode: str

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        self.input_size = as_size(type(self).__name__, "input_size", input_size)
        self.hidden_size = as_size(type(self).__name__, "hidden_size", hidden_size)
        self.bias = bias

    def _add_gates(
        self, suffix: str, inputs: int, outputs: int, weight_init: Fill | None, bias_init: Fill | None, *where: Any
    ) -> None:
        rows, widths = CELLS[self.mode].gates * self.hidden_size, {"ih": inputs, "hh": outputs}
        for name, width in widths.items():
            self._add_weight(f"weight_{name}{suffix}", (rows, width), (width, self.hidden_size), weight_init, *where)
        for name, width in widths.items():
            shape = (rows,) if self.bias else None
            self._add_weight(f"bias_{name}{suffix}", shape, (width, self.hidden_size), bias_init, *where)

    def _fill_default(self, name: str, tensor: Tensor) -> None:
        bound = 1 / math.sqrt(self.hidden_size or 1)
        init.uniform_(tensor, -bound, bound)

    def _check_input(self, input: Tensor, *ranks: int) -> None:
        op = type(self).__name__
        if as_tensor_operand(op, input).ndim not in ranks:
            raise ValueError(
                f"{op}: expected {' or '.join(map(str, ranks))} dimensions, got shape {tuple(input.shape)}"
            )
        if input.size(-1) != self.input_size:
            raise RuntimeError(f"{op}: expected {self.input_size} features, got an input of shape {tuple(input.shape)}")

    def _state(self, hx: Any, input: Tensor, lead: tuple[int, ...], outputs: int) -> State:
        """The given state as a tuple, or zeros."""
        op, shapes = type(self).__name__, [(*lead, outputs), (*lead, self.hidden_size)][: CELLS[self.mode].states]
        if hx is None:
            return tuple(map(input.new_zeros, shapes))
        if len(shapes) == 2 and (not isinstance(hx, tuple | list) or len(hx) != 2):
            raise TypeError(f"{op}: the state must be a pair of tensors (h, c), got {type(hx).__name__}")
        state = tuple(hx) if len(shapes) == 2 else (hx,)
        for part, shape in zip(state, shapes, strict=True):
            if as_tensor_operand(op, part).shape != shape:
                raise RuntimeError(f"{op}: expected a state of shape {shape}, got {tuple(part.shape)}")
        return state


class RNNBase(_Recurrent):
    """Stacked recurrent layers of the kind `mode`: "RNN_TANH", "RNN_RELU", "GRU" or "LSTM".

    `dropout` acts between layers. `weight_init` and `bias_init` fill each weight and bias, all gates at once.
    """

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
        *,
        weight_init: Fill | None = None,
        bias_init: Fill | None = None,
    ) -> None:
        op = type(self).__name__
        if mode not in CELLS:
            raise ValueError(f"{op}: mode must be one of {list(CELLS)}, got {mode!r}")
        for name, size in ("input_size", input_size), ("hidden_size", hidden_size), ("num_layers", num_layers):
            if size <= 0:
                raise ValueError(f"{op}: {name} must be positive, got {size}")
        if isinstance(dropout, bool) or not 0 <= dropout <= 1:
            raise ValueError(f"{op}: dropout must be a number between 0 and 1, got {dropout}")
        if proj_size and (mode != "LSTM" or not 0 < proj_size < hidden_size):
            raise ValueError(f"{op}: proj_size needs an LSTM and 0 <= proj_size < {hidden_size}, got {proj_size}")
        if dropout and num_layers == 1:
            warnings.warn(f"{op}: dropout={dropout} acts between layers, so not with num_layers=1", stacklevel=3)
        super().__init__(input_size, hidden_size, bias)
        self.mode = mode
        self.num_layers = as_depth(op, num_layers)
        self.batch_first = batch_first
        self.dropout = float(dropout)
        self.bidirectional = bidirectional
        self.proj_size = as_size(op, "proj_size", proj_size)

        directions, outputs = ("", "_reverse") if bidirectional else ("",), proj_size or hidden_size
        kinds = ["weight_ih", "weight_hh", *["bias_ih", "bias_hh"] * bool(bias), *["weight_hr"] * bool(proj_size)]
        # For each layer and direction, the names of its parameters by kind.
        self._names: list[dict[str, str]] = []
        for layer in range(num_layers):
            for direction in directions:
                suffix, inputs = f"_l{layer}{direction}", outputs * len(directions) if layer else input_size
                self._add_gates(suffix, inputs, outputs, weight_init, bias_init, device, dtype)
                if proj_size:
                    fans = hidden_size, proj_size
                    self._add_weight(f"weight_hr{suffix}", fans[::-1], fans, weight_init, device, dtype)
                self._names.append({kind: kind + suffix for kind in kinds})
        self.reset_parameters()

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters of each layer and direction."""
        return [[getattr(self, name) for name in names.values()] for names in self._names]

    def flatten_parameters(self) -> None:
        """A hint that changes nothing: the weights are used where they lie."""

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's output at every step, in the form of `input`, and the last state, in the form of `hx`.

        `input` is (T, N, features), (N, T, features) with `batch_first`, (T, features), or packed. A state is
        (layers * directions, N, width), without N for a single sequence. It starts as zeros unless `hx` is given.
        """
        output, state = self._packed(input, hx) if isinstance(input, PackedSequence) else self._padded(input, hx)
        return output, state if len(state) == 2 else state[0]

    def _first_state(self, hx: Any, input: Tensor, *batch: int) -> State:
        return self._state(hx, input, (len(self._names), *batch), self.proj_size or self.hidden_size)

    def _padded(self, input: Tensor, hx: Any) -> tuple[Tensor, State]:
        self._check_input(input, 2, 3)
        if input.ndim == 2:
            state = tuple(part.unsqueeze(1) for part in self._first_state(hx, input))
            output, state = self._layers(input, [1] * len(input), state)
            return output, tuple(part.squeeze(1) for part in state)
        input = input.transpose(0, 1) if self.batch_first else input
        steps, batch = input.shape[:2]
        output, state = self._layers(input.flatten(0, 1), [batch] * steps, self._first_state(hx, input, batch))
        output = output.unflatten(0, (steps, batch))
        return output.transpose(0, 1) if self.batch_first else output, state

    def _packed(self, input: PackedSequence, hx: Any) -> tuple[PackedSequence, State]:
        self._check_input(input.data, 2)
        sizes = step_sizes(type(self).__name__, input)
        state = _reordered(self._first_state(hx, input.data, sizes[0]), input.sorted_indices)
        output, state = self._layers(input.data, sizes, state)
        return input._replace(data=output), _reordered(state, input.unsorted_indices)

    def _layers(self, rows: Tensor, sizes: list[int], initial: State) -> tuple[Tensor, State]:
        if not sizes:
            raise RuntimeError(f"{type(self).__name__}: expected a sequence of at least one step")
        cell, directions, finals = CELLS[self.mode], 2 if self.bidirectional else 1, []
        for layer in range(self.num_layers):
            if layer:
                rows = F.dropout(rows, self.dropout, self.training)
            outputs = []
            for direction in range(directions):
                index = layer * directions + direction
                weights = {kind: getattr(self, name) for kind, name in self._names[index].items()}
                start = tuple(part[index] for part in initial)
                output, final = scan(cell, rows, sizes, start, direction == 1, **weights)
                outputs.append(output)
                finals.append(final)
            rows = cat(outputs, 1) if self.bidirectional else outputs[0]
        return rows, tuple(map(stack, zip(*finals, strict=True)))

    def extra_repr(self) -> str:
        changed = self._repr_keywords(
            proj_size=0, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False
        )
        return f"{self.input_size}, {self.hidden_size}, {changed}".removesuffix(", ")


def _reordered(state: State, order: Tensor | None) -> State:
    return state if order is None else tuple(part.index_select(1, order) for part in state)


class RNN(RNNBase):
    """Elman's network: h = tanh(W_ih x + b_ih + W_hh h + b_hh), or the same with "relu". Options are `RNNBase`'s."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *arguments: Any,
        **options: Any,
    ) -> None:
        super().__init__(_plain_mode("RNN", nonlinearity), input_size, hidden_size, num_layers, *arguments, **options)
        self.nonlinearity = nonlinearity


class GRU(RNNBase):
    """Gated recurrent units, with gates in the order reset, update, new. Options are `RNNBase`'s."""

    def __init__(self, input_size: int, hidden_size: int, *arguments: Any, **options: Any) -> None:
        super().__init__("GRU", input_size, hidden_size, *arguments, **options)


class LSTM(RNNBase):
    """Long short-term memory, with gates in the order input, forget, cell, output. Options are `RNNBase`'s.

    The state is a pair (h, c). With `proj_size`, a further matrix narrows h to that width at every step.
    """

    def __init__(self, input_size: int, hidden_size: int, *arguments: Any, **options: Any) -> None:
        super().__init__("LSTM", input_size, hidden_size, *arguments, **options)


class RNNCellBase(_Recurrent):
    """One step of a recurrent layer. A subclass names its `mode`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
        *,
        weight_init: Fill | None = None,
        bias_init: Fill | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._add_gates("", input_size, hidden_size, weight_init, bias_init, device, dtype)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        """The next state, for an input of (N, features) or (features,). Without `hx` the old state is zeros."""
        self._check_input(input, 1, 2)
        state = self._state(hx, input, input.shape[:-1], self.hidden_size)
        if autocast_dtype("cuda") is not None:
            state = tuple(cast_by_rule("low on cuda", part) for part in state)
        state = cell_step(CELLS[self.mode], input, state, self.weight_ih, self.bias_ih, self.weight_hh, self.bias_hh)
        return state if len(state) == 2 else state[0]

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}" + ("" if self.bias else ", bias=False")


class RNNCell(RNNCellBase):
    """One step of `RNN`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        *arguments: Any,
        **options: Any,
    ) -> None:
        self.mode = _plain_mode("RNNCell", nonlinearity)
        super().__init__(input_size, hidden_size, bias, *arguments, **options)
        self.nonlinearity = nonlinearity

    def extra_repr(self) -> str:
        return super().extra_repr() + ("" if self.nonlinearity == "tanh" else f", nonlinearity={self.nonlinearity}")


class GRUCell(RNNCellBase):
    """One step of `GRU`."""

    mode = "GRU"


class LSTMCell(RNNCellBase):
    """One step of `LSTM`. The state is a pair (h, c)."""

    mode = "LSTM"
