"""The arguments and results of a transform: where its own graph begins, and whether an outer one goes on from there."""

from libc.stdint cimport uint64_t

from ...dtypes cimport is_complex, is_inexact
from ...layout cimport same_shape
from ...tensor cimport Node, Scope, Tensor, alias, check_devices, grad_mode, needs_grad, new_node, on_tape, protect
from .history cimport pass_through, stand_in_rule
from .tangents cimport Level, Tangent, add_tangent, tangent_at


cdef Tensor stand_in(Tensor tensor, bint on_new_tape=False, Level except_at=None):
    """An alias with a node of its own, which has the tensor's history and tangents."""
    cdef Scope scope
    protect(&scope, tensor, None, None)
    cdef Node node = new_node("variable", stand_in_rule if needs_grad(tensor) else pass_through)
    cdef Tangent tangent
    node.connect(tensor if grad_mode() and on_tape(tensor) else None)
    node.forward_only = not on_new_tape and node.first is None
    for tangent in tangents_of(tensor):
        if tangent.level is not except_at:
            add_tangent(node, tangent.level, tangent.value)
    return alias_with(node, tensor)


cdef list tangents_of(Tensor tensor):
    if not needs_grad(tensor) or tensor.node.tangents is None:
        return []
    return [each for each in tensor.node.tangents if (<Tangent>each).level.is_open]


cdef Tensor alias_with(Node node, Tensor tensor):
    """Unlike `attach`, this derives no tangents."""
    cdef Tensor result = alias(tensor)
    if node.forward_only and node.tangents is None:
        node.tangents = []
    node.set_metadata(&result.view)
    result.node, result.tracked = node, True
    return result


def variable(Tensor tensor not None):
    """An alias that requires a gradient, and that backward tells from the same tensor anywhere else.

    It is no leaf, so an outer backward that finds nothing behind it prunes the way there.
    """
    return stand_in(tensor, True)


def without_history(Tensor tensor not None):
    """A tensor with the same elements and tangents, none of which requires a gradient."""
    if not needs_grad(tensor):
        return tensor
    cdef list tangents = tangents_of(tensor)
    if not tangents:
        return alias(tensor)
    cdef Node node = new_node("variable", pass_through)
    cdef Tangent tangent
    node.forward_only = True
    for tangent in tangents:
        add_tangent(node, tangent.level, without_history(tangent.value))
    return alias_with(node, tensor)


def reaches_outside(tensors, uint64_t start):
    """Whether backward from a tensor or its tangents gets to a leaf, or to a node whose number is at most `start`."""
    cdef list pending = [(<Tensor>each).node for each in tensors if isinstance(each, Tensor) and needs_grad(each)]
    cdef set seen = set()
    cdef Node node
    cdef Tangent tangent
    while pending:
        node = pending.pop()
        if node is None or node in seen:
            continue
        if node.number <= start and not node.forward_only:
            return True
        seen.add(node)
        for index in range(node.arity):
            pending.append(node.input(index))
        for tangent in node.tangents or ():
            if isinstance(tangent.value, Tensor) and needs_grad(tangent.value):
                pending.append((<Tensor>tangent.value).node)
    return False


def tangent_of(Tensor tensor not None, Level level not None):
    """None if it has none at that level."""
    return tangent_at(tensor.node, level) if needs_grad(tensor) else None


def with_tangent(str op, Tensor primal not None, Tensor tangent not None, Level level not None):
    """A dual tensor on the primal's memory."""
    for each in primal, tangent:
        if not is_inexact((<Tensor>each).view.dtype):
            raise ValueError(f"{op}: expected a floating-point or complex primal and tangent, got {each.dtype.name}")
        if tangent_of(each, level) is not None:
            raise RuntimeError(f"{op}: the primal or the tangent already has a tangent at this level")
    if is_complex(tangent.view.dtype) and not is_complex(primal.view.dtype):
        raise RuntimeError(f"{op}: a {primal.dtype.name} primal cannot have a {tangent.dtype.name} tangent")
    if not same_shape(&primal.view.layout.shape, &tangent.view.layout.shape):
        raise RuntimeError(
            f"{op}: a primal of shape {tuple(primal.shape)} cannot have a tangent of shape {tuple(tangent.shape)}"
        )
    check_devices(op, primal, tangent)
    cdef Tensor dual = stand_in(primal)
    add_tangent(dual.node, level, tangent if tangent.view.dtype == primal.view.dtype else tangent.to(primal.dtype))
    return dual


def without_tangent(Tensor dual not None, Level level not None):
    """The primal, on the same memory."""
    return stand_in(dual, False, level)
