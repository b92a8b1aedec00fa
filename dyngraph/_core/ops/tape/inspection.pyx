"""What the diagnostic tools need to know of a node."""

from ...dtypes cimport DTYPES
from ...layout cimport as_tuple
from ...tensor cimport Node


def result_form(Node node not None):
    """The shape and dtype of the node's result."""
    return as_tuple(&node.shape), DTYPES[node.dtype]


def gradient_hooks(Node node not None):
    """The dictionary of functions that see the node's whole gradient, in the order of their calls."""
    if node.hooks is None:
        node.hooks = {}
    return node.hooks
