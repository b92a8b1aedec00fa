"""Lets a node give up what it saved, and take it from a twin that is computed when backward gets there."""

cimport cython

from ..layout cimport same_shape
from ..tensor cimport Gradients, Node, Rule, Tensor


@cython.final
@cython.internal
cdef class Forgotten:
    cdef Rule rule
    cdef list forms
    cdef object twin


cdef list saved_forms(Node node):
    forms = [
        None if kept is None else (kept.shape, kept.dtype, kept.device, (<Tensor>kept).seen_version)
        for kept in (node.saved_first, node.saved_second, node.saved_third, node.saved_result)
    ]
    # An operation written in Python keeps each tensor in a node of its own.
    if isinstance(node.context, list):
        forms += [saved_forms(held) for held in node.context if isinstance(held, Node)]
    return forms


cdef bint agree(Node a, Node b) noexcept:
    """Whether their results have one form. An input without a gradient has no node, and nothing is sent to it."""
    return a is None or b is None or (a.dtype == b.dtype and a.backend == b.backend and same_shape(&a.shape, &b.shape))


cdef bint is_twin(Node twin, Node node, Forgotten forgotten) except -1:
    return (
        twin.rule == forgotten.rule and twin.arity == node.arity and saved_forms(twin) == forgotten.forms
        and agree(twin, node) and all([agree(twin.input(index), node.input(index)) for index in range(node.arity)])
    )


cdef int recalling_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef Forgotten forgotten = <Forgotten?>node.saved_context()
    cdef Node twin = <Node?>forgotten.twin()
    if not is_twin(twin, node, forgotten):
        raise RuntimeError(
            f"checkpoint: {node.name} saved other tensors when the function ran again; "
            "what it reads must not be changed in place, or replaced, before backward"
        )
    node.saved_first, node.saved_second, node.saved_third = twin.saved_first, twin.saved_second, twin.saved_third
    node.saved_result, node.context, node.rule = twin.saved_result, twin.context, twin.rule
    twin.release()
    return node.rule(node, grad, inputs)


def has_saved(Node node not None):
    """Whether the node holds anything that backward would free."""
    return bool(node.context) if isinstance(node.context, list) else node.context is not None or any(saved_forms(node))


def forget_saved(Node node not None, twin):
    """Drop what the node saved. `twin()` returns the same node of a second run, which hands over its own."""
    cdef Forgotten forgotten = Forgotten.__new__(Forgotten)
    forgotten.rule, forgotten.forms, forgotten.twin = node.rule, saved_forms(node), twin
    node.saved_first = node.saved_second = node.saved_third = node.saved_result = None
    node.context, node.rule = forgotten, recalling_rule
