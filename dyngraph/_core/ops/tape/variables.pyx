"""The arguments and results of a transform: where its own graph begins, and whether an outer one goes on from there."""

from libc.stdint cimport uint64_t

from ...tensor cimport Node, Scope, Tensor, alias, needs_grad, node_of, protect, recording
from .history cimport pass_through


def variable(Tensor tensor not None):
    """An alias with a node of its own, which tells it from the same tensor anywhere else.

    It is no leaf, so an outer backward that finds nothing behind it prunes the way there.
    """
    cdef Scope scope
    protect(&scope, tensor, None, None)
    return node_of("variable", pass_through, tensor if recording() else None).attach(alias(tensor))


def without_history(Tensor tensor not None):
    """The tensor if it requires no gradient, or else an alias that does not."""
    return alias(tensor) if needs_grad(tensor) else tensor


def reaches_outside(tensors, uint64_t start):
    """Whether the history of a tensor leads to a leaf, or to another node whose number is at most `start`."""
    cdef list pending = [(<Tensor>each).node for each in tensors if isinstance(each, Tensor) and needs_grad(each)]
    cdef set seen = set()
    cdef Node node, source
    while pending:
        node = pending.pop()
        if node.number <= start:
            return True
        for index in range(node.arity):
            source = node.input(index)
            if source is not None and source not in seen:
                seen.add(source)
                pending.append(source)
    return False
