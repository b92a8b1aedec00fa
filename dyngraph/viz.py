"""Draws the tape with Graphviz."""

import gc
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress

from ._core import Node, Tensor, result_form
from ._diagnostics.text import printable
from .nn.modules.module import Module

__all__ = ["Graph", "graph"]

_LEAF, _STEP, _OUTPUT = "lightblue", "gray95", "palegreen"
# `dot` refuses a quoted string of more than 16 KiB, but joins several.
_PIECE = 1000


class Graph:
    """A drawing, as DOT text in `source`. A notebook shows it inline."""

    def __init__(self, source: str) -> None:
        self.source = source

    def __str__(self) -> str:
        return self.source

    def pipe(self, format: str = "svg") -> bytes:
        """The picture in one of Graphviz's formats, such as "svg", "png" or "pdf"."""
        program = shutil.which("dot")
        if program is None:
            raise RuntimeError("viz: drawing needs Graphviz's `dot` on the PATH; install Graphviz, or save a .dot file")
        done = subprocess.run([program, f"-T{format}"], input=self.source.encode(), capture_output=True, check=False)
        if done.returncode:
            raise RuntimeError(f"viz: dot could not draw {format!r}: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the format that the name ends in. `.dot` and `.gv` are the source, and need no Graphviz."""
        format = os.path.splitext(path)[1][1:].lower()
        if not format:
            raise ValueError(f"viz: the name {os.fspath(path)!r} needs an ending such as .svg, .png, .pdf or .dot")
        data = self.source.encode() if format in ("dot", "gv") else self.pipe(format)
        with open(path, "wb") as file:
            file.write(data)

    def _repr_svg_(self) -> str:
        return self.pipe("svg").decode()


def _quoted(*lines: str) -> str:
    """A label that Graphviz shows letter for letter: it would read backslashes and entities."""
    text = "\n".join(map(printable, lines))
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n"})
    return " + ".join(f'"{text[at : at + _PIECE].translate(escapes)}"' for at in range(0, len(text), _PIECE))


def _box(key: str, color: str, name: str, shape: Iterable[int], dtype: object) -> str:
    label = _quoted(name, f"{tuple(shape)} {str(dtype).rpartition('.')[2]}")
    return f"  {key} [label={label}, fillcolor={color}];"


def _found_names(variables: Mapping[str, object]) -> dict[int, str]:
    """A parameter has its name in the largest module that holds it. Other tensors have their variables' names."""
    names = {id(value): name for name, value in variables.items() if not name.startswith("_")}
    gc.collect()
    held = []
    for module in [each for each in gc.get_objects() if issubclass(type(each), Module)]:
        # A module may be half built, and the method of a subclass may do anything.
        with suppress(AttributeError):
            held.append(list(Module.named_parameters(module)))
    for parameters in sorted(held, key=lambda pairs: (len(pairs), sum(len(name) for name, _ in pairs))):
        names |= {id(parameter): name for name, parameter in parameters}
    return names


def _given_names(params: object) -> dict[int, str]:
    named = params.named_parameters() if isinstance(params, Module) else params
    pairs = dict(named) if isinstance(named, Iterable) and not isinstance(named, Tensor | str) else {"": named}
    for value in pairs.values():
        if not isinstance(value, Tensor):
            raise TypeError(f"graph: params must be a module or tensors by name, got {type(value).__name__}")
    return {id(tensor): str(name) for name, tensor in pairs.items()}


def graph(
    outputs: Tensor | Iterable[Tensor],
    params: Module | Mapping[str, Tensor] | Iterable[tuple[str, Tensor]] | None = None,
) -> Graph:
    """The recorded operations that led to one or more tensors, with the shape and dtype of each result.

    Leaves take their names from `params`; without that, from the modules that hold them and the caller's variables.
    """
    tensors = list(outputs) if isinstance(outputs, Iterable) and not isinstance(outputs, Tensor) else [outputs]
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"graph: expected a tensor or several, got {type(tensor).__name__}")
    if not any(tensor.requires_grad for tensor in tensors):
        raise RuntimeError("graph: no output requires a gradient, so nothing was recorded; was it made under no_grad?")
    caller = sys._getframe(1)
    names = _found_names({**caller.f_globals, **caller.f_locals}) if params is None else _given_names(params)
    lines = ["digraph tape {", '  node [shape=box, style="filled,rounded", fontname="Helvetica", fontsize=11];']
    keys: dict[Node, str] = {}
    pending: list[Node] = []

    def key_of(node: Node) -> str:
        if node not in keys:
            keys[node] = f"n{len(keys)}"
            pending.append(node)
        return keys[node]

    for index, tensor in enumerate(tensors):
        lines.append(_box(f"out{index}", _OUTPUT, names.get(id(tensor), "output"), tensor.shape, tensor.dtype))
        if tensor.grad_fn is not None:
            lines.append(f"  {key_of(tensor.grad_fn)} -> out{index};")
    while pending:
        node = pending.pop()
        if hasattr(node, "variable"):
            name = "leaf" if node.variable is None else names.get(id(node.variable), "leaf")
            lines.append(_box(keys[node], _LEAF, name, *result_form(node)))
        else:
            lines.append(_box(keys[node], _STEP, node.name(), *result_form(node)))
            lines += [f"  {key_of(below)} -> {keys[node]};" for below in _inputs(node)]
    return Graph("\n".join([*lines, "}", ""]))


def _inputs(node: Node) -> list[Node]:
    """A `Function` is a node for each output, on a hub that has no result of its own. The hub is left out."""
    inputs = [below for below, _ in node.next_functions if below is not None]
    if (
        len(inputs) == 1
        and inputs[0].name() == node.name()
        and result_form(inputs[0])[0] == (0,) != result_form(node)[0]
    ):
        return _inputs(inputs[0])
    return inputs
