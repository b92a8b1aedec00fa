"""Lets an operation that is written in Python bring its own gradient."""

from ..tensor cimport RESULT, Gradients, Node, Tensor, node_of, records

from ..symbols import argument_names


cdef int python_rule(Node node, Tensor grad, Gradients inputs) except -1:
    rule, names = node.constants
    saved = {name: node.saved(0 if name == "x" else RESULT) for name in names}
    return inputs.add(0, <Tensor?>rule(grad, **saved))


def with_gradient(str op, Tensor result not None, Tensor input not None, rule):
    """Record that `result` came from `input`. The gradient is `rule(g)`, which may ask for `x` and the result `y`."""
    if not records(input, None, None):
        return result
    cdef Node node = node_of(op, python_rule, input)
    names = argument_names(rule)[1:]
    node.constants = rule, names
    node.save(0, input if "x" in names else None)
    node.save(RESULT, result if "y" in names else None)
    return node.attach(result)
