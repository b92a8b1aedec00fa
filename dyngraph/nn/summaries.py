"""A table of a model's layers, their output shapes and their parameter counts."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._core import Tensor
from .._diagnostics.text import tabulated
from .._pytree import instances_in
from ..autograd.grad_mode import no_grad
from ..random.generators import Replay
from .modules.module import Module


class Layer(NamedTuple):
    """A row of a summary. `params` counts the layer's own and those of the layers inside it."""

    name: str
    type: str
    output_shapes: list[tuple[int, ...]]
    calls: int
    params: int


@dataclass(frozen=True, repr=False)
class Summary:
    """What `summary` found. It prints as a table. In the totals, a shared parameter counts once."""

    layers: list[Layer]
    total_params: int
    trainable_params: int
    param_bytes: int

    def __repr__(self) -> str:
        rows = [["Layer", "Type", "Output shape", "Calls", "Parameters"]]
        for layer in self.layers:
            shapes = ", ".join(map(str, layer.output_shapes)) or "-"
            rows.append([layer.name or "(model)", layer.type, shapes, str(layer.calls), f"{layer.params:,}"])
        return (
            f"{tabulated(rows, range(3, 5))}\n"
            f"Parameters: {self.total_params:,} ({self.trainable_params:,} trainable, "
            f"{self.total_params - self.trainable_params:,} frozen), {self.param_bytes:,} bytes"
        )


def _count(parameters: Iterable[Tensor]) -> int:
    return sum(parameter.numel() for parameter in parameters)


def summary(model: Module, input: Any, /, *inputs: Any, **keywords: Any) -> Summary:
    """Call `model(input, *inputs, **keywords)` once, and list every layer with the shapes of its first output.

    The call is in eval mode and records nothing. The modes and the default generators are put back afterwards.
    """
    if not isinstance(model, Module):
        raise TypeError(f"summary: expected a Module, got {type(model).__name__}")
    modules = list(model.named_modules())
    outputs: dict[int, list[list[tuple[int, ...]]]] = {id(module): [] for _, module in modules}

    def note(module: Module, args: object, output: object) -> None:
        outputs.get(id(module), []).append([tuple(tensor.shape) for tensor in instances_in(Tensor, output)])

    with ExitStack() as undo:
        for _, module in modules:
            undo.enter_context(module.register_forward_hook(note))
            undo.callback(setattr, module, "training", module.training)
            module.training = False
        with no_grad(), Replay():
            model(input, *inputs, **keywords)
    layers = []
    for name, module in modules:
        calls = outputs[id(module)]
        shapes = calls[0] if calls else []
        layers.append(Layer(name, type(module).__name__, shapes, len(calls), _count(module.parameters())))
    parameters = list(model.parameters())
    trainable = _count(each for each in parameters if each.requires_grad)
    return Summary(layers, _count(parameters), trainable, sum(each.nbytes for each in parameters))
