"""What a model says for the sake of PyTorch's symbolic tracer. There is no such tracer here."""

from typing import TypeVar

from ._missing import missing_class, missing_function
from .nn import Module

_T = TypeVar("_T")

GraphModule = missing_class("torch.fx.GraphModule", base=Module)
Proxy = missing_class("torch.fx.Proxy")
symbolic_trace = missing_function("torch.fx.symbolic_trace")


def wrap(fn_or_name: _T) -> _T:
    """The function, or its name, unchanged."""
    return fn_or_name
